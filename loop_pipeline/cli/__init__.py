"""The `loop` command. A command imports what it needs as it runs, so `loop --help` loads neither torch nor Dagster."""

import gc
import io
import sys
from importlib import import_module
from pkgutil import iter_modules

from loop_pipeline.cli.app import app
from loop_pipeline.errors import LoopError

GC_THRESHOLD = 500_000  # imports and rows leave few cycles, and looking for them can take a quarter of the time

for module in iter_modules(__path__):  # each adds its commands to the app
    if module.name != "__main__":
        import_module(f"{__name__}.{module.name}")


def main() -> None:
    gc.set_threshold(GC_THRESHOLD)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's encoding may have no Japanese
    try:
        app(prog_name="loop")
    except (LoopError, OSError) as error:
        sys.exit(f"loop: {error}")
