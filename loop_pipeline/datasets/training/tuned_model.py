"""Tunes the base model on a dataset version, scores both on its validation split, and records what was done."""

import logging
from collections import Counter
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel

from loop_pipeline.datasets.examples import Row
from loop_pipeline.datasets.training.scores import Score, compare, is_better
from loop_pipeline.datasets.versions import LATEST, Destination
from loop_pipeline.datasets.writers.manifest import Manifest
from loop_pipeline.datasets.writers.options import LINEAGE
from loop_pipeline.errors import InvalidInput, Outage
from loop_pipeline.hashing import content_id
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

RECORD, BETTER = "lineage.json", "better"
_LIBRARIES = ("trl", "peft", "datasets", "transformers", "torch")
_RECIPE = ("base_model", "epochs", "learning_rate", "batch_size", "lora_rank")
logger = logging.getLogger(__name__)


class TunedModel(BaseModel):
    model_id: str
    """A hash of the dataset version and the recipe."""
    dataset_version: str
    recipe: dict[str, Any]
    base_revision: str | None
    """The base model's commit on the hub."""
    chat_template: str
    device: str
    libraries: dict[str, str]
    examples: dict[str, int]
    scores: dict[str, Score]
    better: bool
    adapter: Path

    def as_metadata(self) -> dict[str, str | float | bool]:
        flat = self.model_dump(mode="json", include={"model_id", "dataset_version", "better", "device", "adapter"})
        for name, score in self.scores.items():
            flat |= {f"{name}_base": score.base.value, f"{name}_tuned": score.tuned.value}
            flat[f"{name}_gain"] = f"{score.gain:+.3f}"
        return flat | self.recipe | self.examples


def tune_model(
    store: Store,
    settings: Settings,
    destination: Destination | None = None,
    version: str = LATEST,
    progress: Callable[[str], object] = logger.info,
) -> TunedModel:
    """Called again, it goes on from the last checkpoint, or returns the finished model."""
    if not settings.training_base_model:
        raise InvalidInput("Training is off. Set LOOP_TRAINING_BASE_MODEL to a chat model's hub name or folder.")
    destination = destination or Destination(settings)
    manifest = destination.find(version)
    recipe = {name: getattr(settings, f"training_{name}") for name in _RECIPE}
    folder = settings.folder / "tuned" / content_id(manifest["version"], recipe)[:16]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / ".lock"):  # one training has the device at a time
        if (folder / RECORD).exists():
            tuned = TunedModel.model_validate_json((folder / RECORD).read_bytes())
        else:
            tuned = _tune(settings, destination, manifest, recipe, folder, progress)
            draft = folder / ".draft"
            if tuned.better:
                draft.unlink(missing_ok=True)
                draft.symlink_to(folder.name, target_is_directory=True)
                draft.replace(folder.parent / BETTER)
            draft.unlink(missing_ok=True)
            draft.write_text(tuned.model_dump_json(indent=2), "utf-8")
            draft.replace(folder / RECORD)
    if not store.value("SELECT count() FROM tuned_models WHERE model_id = {id:String}", id=tuned.model_id):
        row = tuned.model_dump(include={"model_id", "dataset_version", "better"})
        row |= {"base_model": recipe["base_model"], "record": tuned.model_dump_json(), "trained_at": store.now()}
        store.insert("tuned_model_rows", [row])
    return tuned


def _tune(
    settings: Settings,
    destination: Destination,
    manifest: Manifest,
    recipe: dict[str, Any],
    folder: Path,
    progress: Callable[[str], object],
) -> TunedModel:
    splits = read_examples(destination, manifest)
    if not splits["sft_train"]:
        raise InvalidInput(f"Dataset version {manifest['version']} has no supervised examples to train on.")
    try:
        libraries = {name: metadata.version(name) for name in _LIBRARIES}
    except metadata.PackageNotFoundError as error:
        raise Outage(f"Training needs {error.name}. In the project's folder, run `pip install '.[train]'`.") from None
    from loop_pipeline.datasets.training.lora import train_adapter
    from loop_pipeline.datasets.training.measures import measure
    from loop_pipeline.datasets.training.model import TrainableModel

    model = TrainableModel.load(recipe["base_model"])
    fitting = {name: list(filter(model.fits, lines)) for name, lines in splits.items()}
    counts = Counter({name: len(lines) for name, lines in fitting.items()})
    if not fitting["sft_train"]:
        raise InvalidInput(f"Every training example is longer than the context of {recipe['base_model']}.")
    train_adapter(model, fitting["sft_train"], folder, settings, progress)

    progress(f"Scoring on {counts['sft_validation']:,} examples and {counts['dpo_validation']:,} pairs")
    held_out = fitting["sft_validation"], fitting["dpo_validation"], settings.training_batch_size
    after = measure(model, *held_out)
    with model.network.disable_adapter():
        scores = compare(measure(model, *held_out), after)
    return TunedModel(
        model_id=folder.name,
        dataset_version=manifest["version"],
        recipe=recipe,
        base_revision=model.revision,
        chat_template=model.template,
        device=model.network.device.type,
        libraries=libraries,
        examples=counts | Counter(longer_than_context=sum(map(len, splits.values())) - counts.total()),
        scores=scores,
        better=is_better(scores),
        adapter=folder / "adapter",
    )


def read_examples(destination: Destination, manifest: Manifest) -> dict[str, list[Row]]:
    """By the name of their file, each with its `task`."""
    folders = destination.folders(manifest)
    tasks = {row["trace_id"]: row.get("task", row["trace_id"]) for row in destination.lines(folders, LINEAGE)}
    return {
        name: [line | {"task": tasks[line["trace_id"]]} for line in destination.lines(folders, f"trl/{name}.jsonl")]
        for name in ("sft_train", "sft_validation", "dpo_validation")
    }
