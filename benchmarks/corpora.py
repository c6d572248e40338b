"""The public data sets as documents and questions, and a throwaway home to load them into."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from loop_pipeline.defs.location import stages_by_asset
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.experiments.tuning.tuner import tune
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.embedded.engine import Engine

DATA = Path(__file__).parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Corpus:
    documents: dict[str, str]
    questions: list[tuple[str, set[str]]]
    """Each with the ids of the documents that answer it."""
    previous: Sequence[str] = ()
    """The user's message before each question, where there are conversations."""


def jsquad(data: Path) -> Corpus:
    """All paragraphs, and every fourth question."""
    articles = json.loads((data / "jsquad" / "valid-v1.3.json").read_bytes())["data"]
    paragraphs = {f"p{n}": p for n, p in enumerate(p for article in articles for p in article["paragraphs"])}
    questions = [(qa["question"], {key}) for key, paragraph in paragraphs.items() for qa in paragraph["qas"]]
    return Corpus({key: paragraph["context"] for key, paragraph in paragraphs.items()}, questions[::4])


def mtrag(data: Path) -> Corpus:
    """All passages, and the last user message of each task that has some."""
    tasks = [task for task in _mtrag_tasks(data) if task["contexts"]]
    return Corpus(
        {passage["document_id"]: passage["text"] for task in tasks for passage in task["contexts"]},
        [(task["input"][-1]["text"], {passage["document_id"] for passage in task["contexts"]}) for task in tasks],
        [["", *(said["text"] for said in task["input"] if said["speaker"] == "user")][-2] for task in tasks],
    )


def mtrag_replies(data: Path) -> Corpus:
    """Short chat turns: the agent's reply to each answerable question is the one document that answers it."""
    tasks = [task for task in _mtrag_tasks(data) if task["answerability"] == ["ANSWERABLE"]]
    return Corpus(
        {task["task_id"]: task["targets"][0]["text"] for task in tasks},
        [(task["input"][-1]["text"], {task["task_id"]}) for task in tasks],
    )


def _mtrag_tasks(data: Path) -> list[dict]:
    return [json.loads(line) for line in (data / "mtrag-un" / "reference.jsonl").read_bytes().splitlines()]


def clinc(data: Path) -> dict[str, list[list[str]]]:
    """Pairs of query and intent, by split."""
    return json.loads((data / "clinc150" / "data_full.json").read_bytes())


@contextmanager
def temporary_home() -> Iterator[Settings]:
    """A new home with an embedded engine, which the environment names for `Loop()` and for child processes."""
    with TemporaryDirectory() as home, patch.dict(os.environ, LOOP_HOME=home, LOOP_CLICKHOUSE_URL=""):
        try:
            yield Settings()
        finally:
            Engine(Path(home)).stop()


def run_assets(store: Store) -> None:
    """What the assets do, without the seconds that a Dagster run takes to start."""
    for stage in [stage for stages in stages_by_asset(store).values() for stage in stages]:
        run_stage(store, stage)
    tune(store, store.settings)
