"""A segment's config versions and the decisions about them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from math import inf

import orjson

from loop_client.results.search import RagConfig
from loop_pipeline.experiments.evidence import SearchFilter, read_sample
from loop_pipeline.experiments.trials import TrialResult, compare
from loop_pipeline.experiments.tuning.choice import COST_ABOVE_START, COST_BELOW_START
from loop_pipeline.experiments.tuning.rules import FailedConfigs, Proposal
from loop_pipeline.search.config.versions import (
    THRESHOLD_START,
    ConfigDecision,
    new_version,
    read_decisions,
    read_versions,
)
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

CLOCK_SKEW = timedelta(minutes=5)  # how far ahead of the server's clock a client may stamp its events


@dataclass(frozen=True)
class ConfigHistory:
    decisions: list[ConfigDecision]
    versions: dict[str, RagConfig]
    other_segments: list[str]
    """Those with a history of their own."""
    now: datetime
    default_decisions: list[ConfigDecision]
    """The default config's. Values that failed there are not proposed for a segment either."""

    @property
    def head(self) -> ConfigDecision:
        return self.decisions[-1]

    @property
    def active(self) -> RagConfig:
        return self.versions[self.head.active]

    def searches(
        self, since: datetime, until: datetime | None = None, version: str = "", other_than: str = ""
    ) -> SearchFilter:
        only = [self.head.segment] if self.head.segment else []
        return SearchFilter(since, until or self.now + CLOCK_SKEW, only, self.other_segments, version, other_than)

    def activations(self) -> list[ConfigDecision]:
        """The decisions after which searches got other values."""
        first = [self.decisions[0]] if self.decisions[0].action in ("change", "set") else []
        return first + [decision for earlier, decision in pairwise(self.decisions) if decision.active != earlier.active]

    def replayed_band(self, version: str) -> tuple[float, float] | None:
        """Where a replay made this version by moving the threshold: the lower and the higher of the two."""
        config = self.versions[version]
        if not is_from_replay(config):
            return None
        low, high = sorted(each.similarity_threshold for each in (config, self.versions[config.parent]))
        return (low, high) if low < high else None

    def _ancestors(self, config: RagConfig, down_to: RagConfig) -> Iterator[RagConfig]:
        """The version and those that it was made from, as far as they are later than `down_to`."""
        while config.number > down_to.number:
            yield config
            config = self.versions[config.parent]

    def memory(self, days: float) -> FailedConfigs:
        failed, starved_at = set(), inf
        for earlier, decision in (*pairwise(self.default_decisions), *pairwise(self.decisions)):
            refused = orjson.loads(decision.evidence).get("refused")
            left, taken = self.versions[refused or earlier.candidate or earlier.active], self.versions[decision.active]
            if self.now - decision.decided_at > timedelta(days) or left.embedding_model != self.active.embedding_model:
                continue
            if decision.action in ("drop", "revert", "rollback"):
                failed.add(Proposal.of(left))
            if decision.action in ("rollback", "pin"):  # which may go back several versions
                failed.update(map(Proposal.of, self._ancestors(left, down_to=taken)))
            if decision.action in ("change", "promote") and not is_from_replay(taken):
                threshold = self.versions[earlier.active].similarity_threshold
                if taken.similarity_threshold < threshold:
                    starved_at = min(starved_at, threshold)
        return FailedConfigs(failed, starved_at)


def is_from_replay(config: RagConfig) -> bool:
    return "replayed" in orjson.loads(config.evidence)


def read_histories(store: Store) -> dict[str, ConfigHistory]:
    """By segment. The default history is under `""`."""
    now, decisions, versions = store.now(), read_decisions(store), read_versions(store)
    return {
        segment: ConfigHistory(
            made, versions, [other for other in decisions if other not in ("", segment)], now, decisions[""]
        )
        for segment, made in decisions.items()
    }


def branch(store: Store, default: ConfigHistory, segment: str, reason: str, created_by: str) -> ConfigHistory:
    """A new history that starts with a copy of the default's active version. The caller records that copy."""
    now = default.now
    copy = new_version(
        store, default.active, 1, segment=segment, description=reason, created_by=created_by, created_at=now
    )
    start = ConfigDecision(
        segment=segment,
        step=1,
        action="start",
        reason=reason,
        decided_by=created_by,
        decided_at=now,
        active=copy.version,
        since=default.head.since,
    )
    return ConfigHistory([start], {**default.versions, copy.version: copy}, [], now, default.decisions)


def trial_result(store: Store, history: ConfigHistory, settings: Settings) -> TrialResult:
    """How the version on trial compares with the active one, on the searches since the trial began."""
    head, searches, cost = history.head, history.searches(history.head.since), 0.0
    if band := history.replayed_band(head.candidate):
        # Above both thresholds the versions find the same best hit, and those searches would only add noise.
        searches, start = replace(searches, best_below=band[1]), THRESHOLD_START
        cost = COST_BELOW_START if band[1] <= start else COST_ABOVE_START if band[0] >= start else 1
    arms = (read_sample(store, replace(searches, version=version)) for version in (head.active, head.candidate))
    return compare(next(arms), next(arms), settings.experiment_alpha, cost)
