"""The settings that decide what a version holds."""

from dataclasses import dataclass
from typing import Any

from loop_pipeline.datasets.sources import chosen_sources
from loop_pipeline.datasets.sources.source import Source
from loop_pipeline.datasets.writers import WRITERS
from loop_pipeline.settings import Settings

MANIFEST, LINEAGE, CARD = "manifest.json", "lineage.jsonl", "README.md"
CORRECTIONS, POTATO_SFT, POTATO_DPO = "trajectory_corrections.json", "trajectory_sft.jsonl", "trajectory_dpo.jsonl"
SPLITS = ("train", "validation")
_NAMED_IF_SET = ("segments", "tags", "tools", "since", "until", "max_tokens", "tokenizer")


@dataclass(frozen=True)
class DatasetOptions:
    settings: Settings
    sources: list[Source]

    @classmethod
    def of(cls, settings: Settings) -> "DatasetOptions":
        return cls(settings, chosen_sources(settings))

    @property
    def splits_by_task(self) -> bool:
        """A dataset of corrections alone keeps the split by text that its first version had."""
        return any(source.name not in ("corrections", "regenerated") for source in self.sources)

    @property
    def files(self) -> list[str]:
        kinds = {"sft", "dpo"}.union(*(source.kinds for source in self.sources))
        examples = (f"{folder}/{kind}" for folder, formats in WRITERS.items() for kind in formats if kind in kinds)
        splits = (f"{name}_{split}.jsonl" for name in examples for split in SPLITS)
        return [CORRECTIONS, POTATO_SFT, POTATO_DPO, *splits, LINEAGE]

    def describe(self) -> dict[str, Any]:
        """For the manifest."""
        given = self.settings.model_dump(mode="json", include={f"datasets_{name}" for name in _NAMED_IF_SET})
        names = list(dict.fromkeys(source.name for source in self.sources))
        return {
            "validation_share": self.settings.datasets_validation_share,
            "sources": names,
            **{name.removeprefix("datasets_"): value for name, value in given.items() if value},
        }
