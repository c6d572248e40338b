"""Config versions, and the log of decisions that makes and activates them."""

import random
import time
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import count
from typing import Any, Literal

from loop_client.results.search import RagConfig
from loop_pipeline.hashing import content_id
from loop_pipeline.store import Store

TUNER = "tuner"
THRESHOLD_START, THRESHOLD_FLOOR = 0.5, 0.3
"""The first `similarity_threshold`, and the lowest that tuning sets. Scores are calibrated, so both suit any model."""
TUNABLE = ("top_k", "similarity_threshold", "keyword_weight", "tag_filter", "prompt_template", "embedding_model")

Action = Literal["start", "change", "trial", "promote", "drop", "revert", "set", "rollback", "pin", "unpin"]


def for_model(config: RagConfig, model: str) -> RagConfig:
    """A threshold was tuned for its own model, so with another it starts again."""
    restarted = {"embedding_model": model, "similarity_threshold": THRESHOLD_START}
    return config if model == config.embedding_model else config.model_copy(update=restarted)


def differences(old: RagConfig, new: RagConfig) -> dict[str, tuple[Any, Any]]:
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in TUNABLE}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


@dataclass(frozen=True, kw_only=True)
class ConfigDecision:
    """A row of `config_log`: the state of one segment's config, and how it came about."""

    segment: str
    step: int
    action: Action
    reason: str
    evidence: str = "{}"
    decided_by: str = TUNER
    manual: bool = False
    decided_at: datetime
    active: str
    pinned: bool = False
    candidate: str = ""
    share: float = 0
    since: datetime
    baseline_since: datetime | None = None

    def then(self, action: Action, reason: str, now: datetime, **state: Any) -> "ConfigDecision":
        """The next decision. Unless `state` says otherwise, it ends any trial or watch and uses up the evidence."""
        fresh: dict[str, Any] = {"evidence": "{}", "decided_by": TUNER, "manual": False, "candidate": "", "share": 0}
        fresh |= {"since": now, "baseline_since": None}
        return replace(self, step=self.step + 1, action=action, reason=reason, decided_at=now, **(fresh | state))


def read_versions(store: Store) -> dict[str, RagConfig]:
    """All versions by name, oldest first."""
    configs = sorted(store.rows(RagConfig, "SELECT * FROM rag_config"), key=lambda config: config.number)
    return {config.version: config for config in configs}


def read_decisions(store: Store) -> dict[str, list[ConfigDecision]]:
    """Each segment's decisions, of which the last is in force. Read the versions after these, never before."""
    sql = """
    SELECT * EXCEPT (created, keyword_weights) FROM config_log
    ORDER BY segment, step, manual DESC, decided_at DESC LIMIT 1 BY segment, step
    """
    histories: dict[str, list[ConfigDecision]] = {}
    for decision in store.rows(ConfigDecision, sql):
        histories.setdefault(decision.segment, []).append(decision)
    return histories


def new_version(store: Store, base: RagConfig, step: int, **fields: Any) -> RagConfig:
    """Name a child of `base`, for the decision at `step`. It exists once that decision is recorded."""
    config = base.model_copy(update={"parent": base.version, "evidence": "{}", "created_by": TUNER} | fields)
    content = config.model_dump(include={*TUNABLE, "segment", "parent", "description", "evidence", "created_by"})
    config_id = content_id(step, content)
    return config.model_copy(update={"config_id": config_id, "version": f"v1.0.{_claim_number(store, config_id)}"})


def record(store: Store, decision: ConfigDecision, *created: RagConfig) -> ConfigDecision:
    apart = {"segment", "is_active", "is_pinned", "experiment_share", "keyword_weight"}
    versions = {
        "created": [config.model_dump(exclude=apart) for config in created],
        "keyword_weights": [config.keyword_weight for config in created],
    }
    store.insert("config_log", [asdict(decision) | versions])
    return decision


def _claim_number(store: Store, config_id: str) -> int:
    """A number that no other config has or will get, with no lock.

    Each writer claims and then looks, so of two rivals at least one sees the other, and moves on. The same config
    claimed again, by a second worker or after a crash, gets the same number.
    """
    sql = "SELECT number, groupUniqArray(config_id) AS claims FROM version_claims GROUP BY number ORDER BY number"
    for attempt in count():
        if attempt > 1:
            time.sleep(random.uniform(0, 0.1))  # or rivals would collide on the next number too
        claims = {row["number"]: row["claims"] for row in store.query(sql)}
        if won := [number for number, ids in claims.items() if ids == [config_id]]:
            break
        store.insert("version_claims", [{"number": max(claims, default=-1) + 1, "config_id": config_id}])
    return won[0]
