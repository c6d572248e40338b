"""Supervised training of a LoRA adapter with TRL, which goes on from its last checkpoint."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel
from transformers import PrinterCallback, TrainerCallback, set_seed
from trl import SFTConfig, SFTTrainer

from loop_pipeline.datasets.examples import Row
from loop_pipeline.datasets.training.model import TrainableModel
from loop_pipeline.settings import Settings

_NO_LOSS = -100
_WHOLE = "whole"  # a file that is put in a checkpoint once all the others are there


def train_adapter(
    model: TrainableModel, lines: list[Row], folder: Path, settings: Settings, progress: Callable[[str], object]
) -> None:
    """Leaves `model` with the adapter on, and saves that to `folder/adapter` unless it is there already."""
    adapter, checkpoints = folder / "adapter", folder / "checkpoints"
    if adapter.exists():
        model.network = PeftModel.from_pretrained(model.network, adapter)
    else:
        _train(model, lines, checkpoints, settings, progress).rename(adapter)
    if checkpoints.exists():  # also after a kill just past the rename
        shutil.rmtree(checkpoints)


def _train(
    model: TrainableModel, lines: list[Row], checkpoints: Path, settings: Settings, progress: Callable[[str], object]
) -> Path:
    on_cpu, rank = model.network.device.type == "cpu", settings.training_lora_rank
    config = SFTConfig(
        str(checkpoints),
        num_train_epochs=settings.training_epochs,
        learning_rate=settings.training_learning_rate,
        per_device_train_batch_size=settings.training_batch_size,
        warmup_steps=0.05,
        max_length=None,  # the answer is at the end, which is the part that a limit would cut
        use_cpu=on_cpu,
        bf16=model.network.dtype == torch.bfloat16,
        activation_checkpointing=not on_cpu,
        save_steps=settings.training_checkpoint_steps,
        save_total_limit=2,
        logging_steps=10,
        disable_tqdm=True,
        report_to="none",
    )
    set_seed(config.seed)  # the adapter starts from random weights
    trainer = SFTTrainer(
        model.network,
        config,
        train_dataset=Dataset.from_list([_row(model, line) for line in lines]),
        processing_class=model.tokenizer,
        peft_config=LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"),
        callbacks=[_Watcher(progress)],
    )
    trainer.remove_callback(PrinterCallback)
    last = max((mark.parent for mark in checkpoints.glob(f"*/{_WHOLE}")), key=_step, default=None)
    if last:
        progress(f"Resuming from step {_step(last):,}")
    trainer.train(resume_from_checkpoint=last and str(last))
    trainer.save_model(str(checkpoints / "last"))
    model.network = trainer.model
    return checkpoints / "last"


def _row(model: TrainableModel, line: Row) -> dict[str, list[int]]:
    """Only the answer counts in the loss."""
    ids, start = model.answered(line, line["completion"][0])
    return {"input_ids": ids, "labels": [_NO_LOSS] * start + ids[start:]}


def _step(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])


class _Watcher(TrainerCallback):
    def __init__(self, progress: Callable[[str], object]) -> None:
        self.progress = progress

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        Path(args.output_dir, f"checkpoint-{state.global_step}", _WHOLE).touch()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            self.progress(f"Step {state.global_step:,} of {state.max_steps:,}: loss {logs['loss']:.3f}")
