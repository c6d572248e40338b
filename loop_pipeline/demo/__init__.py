"""The whole loop on the bundled sample: real assets, real searches, and simulated users."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import orjson

from loop_client.results.outcomes import GroupOutcomes, OutcomeComparison
from loop_client.results.search import RagConfig
from loop_pipeline.defs.launch import run_pending
from loop_pipeline.demo.agent import play_tasks
from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.service import Service
from loop_pipeline.settings import Settings
from loop_pipeline.store.embedded.engine import Engine

SAMPLE = Path(__file__).parent / "sample"
QUERIES = ["Which port does the staging database use?", "アップロードの上限は？"]
NEW_TASK = "We are about to run out of disk on the orders database."
ASKED_BY_USERS = ["When does phone support close?", "What discount is on the enterprise contract?"]
_SETTINGS = """\
default_user = "team"
advice_holdout = 0.3
prices = { simulated = { input = 1, output = 4 } }
"""


@dataclass(frozen=True)
class BeforeAndAfter:
    query: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Sharing:
    query: str
    for_its_user: str | None
    for_another: str | None


@dataclass(frozen=True)
class Demo:
    home: Path
    events: int
    knowledge: list[dict[str, str]]
    comparisons: list[BeforeAndAfter]
    task: BeforeAndAfter
    """The advice for a task that is not in the logs, before and after the logs of others like it."""
    searches: int
    accepted: int
    config_before: RagConfig
    config_after: RagConfig
    dataset_files: list[str]
    sharing: list[Sharing]
    outcomes: list[GroupOutcomes]
    lift: OutcomeComparison


def run_demo(home: Path) -> Demo:
    settings = _fresh_home(home)
    service = Service(settings)

    def learn_from(*names: str) -> None:
        for name in names:
            ingest_file(service.store, settings, SAMPLE / name)
        run_pending(settings)

    def top_hit(query: str, trace_id: str = "", user_id: str = "") -> str | None:
        hits = service.search(query, trace_id=trace_id, turn_id="1" if trace_id else "", user_id=user_id).hits
        return hits[0].text if hits else None

    advice_before = service.advise(NEW_TASK).text
    learn_from("conversations.jsonl", "users.jsonl", "tasks.jsonl")
    advice = service.advise(NEW_TASK).text
    config_before, before = service.config(), list(map(top_hit, QUERIES))

    thumbs = []
    for number, line in enumerate((SAMPLE / "questions.jsonl").read_bytes().splitlines()):
        user, trace_id = orjson.loads(line), f"search-{number}"
        thumbs.append(user["answer_has"] in (top_hit(user["question"], trace_id) or ""))
        service.feedback(trace_id, "1", "positive" if thumbs[-1] else "negative")
    play_tasks(service, SAMPLE / "tasks.jsonl")
    learn_from("later_conversations.jsonl", "corrections.jsonl")
    for item in service.knowledge.review().items:  # one user's correction waits for an operator
        if item.kind == "correction":
            service.knowledge.approve(item.entry.knowledge_id, by="demo", reason="The port has indeed changed.")

    latest = settings.home / "datasets" / "latest"
    return Demo(
        home=settings.home,
        events=service.store.value("SELECT count() FROM events"),
        knowledge=service.store.query("SELECT source_type, text FROM knowledge ORDER BY created_at, text"),
        comparisons=[BeforeAndAfter(query, old, top_hit(query)) for query, old in zip(QUERIES, before, strict=True)],
        task=BeforeAndAfter(NEW_TASK, advice_before or None, advice or None),
        searches=len(thumbs),
        accepted=sum(thumbs),
        config_before=config_before,
        config_after=service.config(),
        dataset_files=sorted(str(path.relative_to(latest)) for path in latest.rglob("*.json*")),
        sharing=[Sharing(q, top_hit(q, user_id="user-1"), top_hit(q, user_id="user-9")) for q in ASKED_BY_USERS],
        outcomes=service.outcomes(),
        lift=service.lift(),
    )


def _fresh_home(home: Path) -> Settings:
    """Empty the demo's home, and point this process at it alone: the sample must not reach the user's own store."""
    marker = home / "made-by-loop-demo"
    if marker.exists():
        Engine(home).stop()
        shutil.rmtree(home)
    elif home.exists() and any(home.iterdir()):
        raise InvalidInput(f"{home} holds files that the demo did not make. Move them, or run it in another folder.")
    home.mkdir(exist_ok=True)
    marker.touch()
    (home / "loop.toml").write_text(_SETTINGS)
    for name in [name for name in os.environ if name.upper().startswith("LOOP_") or name == "DAGSTER_HOME"]:
        if not name.startswith("LOOP_EMBEDDING_"):
            del os.environ[name]
    os.environ["LOOP_HOME"] = str(home)
    return Settings()
