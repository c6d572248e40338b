"""Which backend embeds: the rule of docs/models.md, decided without importing torch where there is no GPU."""

import os
import platform
from pathlib import Path

from loop_pipeline.errors import Outage
from loop_pipeline.models.local.files import ModelFiles
from loop_pipeline.settings.models import Backend

_GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA, AMD, and either under WSL


def choose_backend(wanted: Backend, files: ModelFiles, *, queries: bool) -> Backend:
    obstacle = files.int8_obstacle
    if wanted == "int8" and obstacle:
        raise Outage(f"{files.name} cannot run in int8: {obstacle}. Unset LOOP_EMBEDDING_BACKEND.")
    if wanted == "gpu" and not has_gpu():
        raise Outage("PyTorch finds no GPU. Install a build of it for your GPU, or unset LOOP_EMBEDDING_BACKEND.")
    if wanted != "auto":
        return wanted
    if queries and not obstacle:  # one short text is done long before a GPU has started
        return "int8"
    if has_gpu():
        return "gpu"
    if not obstacle:
        return "int8"
    return "bfloat16" if has_bfloat16() else "float32"


def has_gpu() -> bool:
    apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if not apple and not any(map(os.path.exists, _GPU_DEVICES)):
        return False
    import torch

    return bool(torch.cuda.is_available() or torch.backends.mps.is_available())


def has_bfloat16() -> bool:
    """Whether the processor has bfloat16 instructions. Emulated, it is slower than float32."""
    return bool(processor_flags() & {"avx512_bf16", "amx_bf16", "bf16"})


def has_int8_dot_product() -> bool:
    return platform.machine() in ("arm64", "aarch64") or bool(processor_flags() & {"avx512_vnni", "avx_vnni"})


def processor_flags() -> set[str]:
    """Linux lists them. Elsewhere none is assumed."""
    cpuinfo = Path("/proc/cpuinfo")
    return set(cpuinfo.read_text("latin-1").split()) if cpuinfo.exists() else set()


def processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
