"""What some stages have left to do, as the asset checks and `loop status` report it."""

import random
from dataclasses import dataclass
from datetime import datetime

from loop_pipeline.engine import ledger
from loop_pipeline.engine.ledger import EPOCH, Backlog, Scan
from loop_pipeline.engine.stage import Scope, Stage
from loop_pipeline.store.client import Store

_SAMPLED = 200


@dataclass(frozen=True)
class StageHealth:
    pending: int
    waiting_since: datetime | None
    stale: int
    set_aside: int
    reasons: dict[str, str]


def live_scans(store: Store, stages: list[Stage]) -> list[Scan]:
    positions = ledger.checkpoints(store)
    return [Scan(store, each, Scope(), positions.get(each.name, EPOCH)) for each in stages]


def backlog(store: Store, stages: list[Stage]) -> Backlog:
    return sum((scan.backlog() for scan in live_scans(store, stages)), Backlog())


def health(store: Store, stages: list[Stage]) -> StageHealth:
    waiting, left = backlog(store, stages), [ledger.unfinished(store, stage) for stage in stages]
    return StageHealth(
        pending=waiting.units,
        waiting_since=waiting.waiting_since,
        stale=sum(stage.stale for stage in left),
        set_aside=sum(stage.set_aside for stage in left),
        reasons={unit_id: reason for stage in left for unit_id, reason in stage.reasons.items()},
    )


def llm_tokens(store: Store, stage: Stage, scope: Scope) -> int:
    """What a backfill of the stage would send to the LLM, estimated from a sample of each range of its units."""
    if not (tokens_of := stage.llm_tokens):
        return 0
    ranges = ([unit.unit_id for unit in units] for units in Scan(store, stage, scope, EPOCH).pending())
    samples = ((ids, random.Random(0).sample(ids, min(len(ids), _SAMPLED))) for ids in ranges)
    return sum(tokens_of(set(sample)) * len(ids) // len(sample) for ids, sample in samples)
