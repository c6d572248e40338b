"""Watches an automatic change, and takes it back if a drop follows."""

from dataclasses import asdict, replace
from datetime import timedelta
from math import inf

import orjson

from loop_pipeline.experiments.drops import BASELINE, Drop, drops
from loop_pipeline.experiments.evidence import read_sample
from loop_pipeline.experiments.tuning.history import ConfigHistory, is_from_replay, read_histories
from loop_pipeline.search.config.versions import ConfigDecision, record
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

WATCH = timedelta(days=14)
SUSPECT, SURE = 1.3, 3.0  # standard deviations. Going back is cheap, so it takes less than an alert does.


def suspected_drops(store: Store, history: ConfigHistory, settings: Settings) -> list[Drop]:
    """What looks worse since the last automatic change, clearest first."""
    head = history.head
    if head.baseline_since is None or history.now - head.since > WATCH:
        return []
    # A replay means to change how much is found. So hits are no sign of harm, and only the searches that pass both
    # thresholds can be compared.
    meant = {"mean_hits"} if is_from_replay(history.active) else set()
    best_from = band[1] if (band := history.replayed_band(head.active)) else -inf
    after = read_sample(store, replace(history.searches(head.since, version=head.active), best_from=best_from))
    # The searches that led to the change say whether things got worse. They may be few, so the weeks before can
    # supply the certainty.
    just_before, weeks_before = (
        read_sample(store, replace(history.searches(since, head.since, other_than=head.active), best_from=best_from))
        for since in (head.baseline_since, head.since - BASELINE)
    )
    suspected = [drop for drop in drops(just_before, after, settings) if drop.z > SUSPECT and drop.measure not in meant]
    measures = {drop.measure for drop in suspected}
    confirmed = [drop for drop in drops(weeks_before, after, settings) if drop.measure in measures]
    return sorted(suspected + confirmed, key=lambda drop: -drop.z)


def revert_harmful_changes(store: Store, settings: Settings) -> list[ConfigDecision]:
    reverted = []
    for history in read_histories(store).values():
        if (found := suspected_drops(store, history, settings)) and found[0].z > SURE:
            parent, evidence = history.active.parent, orjson.dumps(asdict(found[0])).decode()
            reason = f"Rolled back from {history.head.active} to {parent}: after that change, {found[0]}."
            reverted.append(
                record(store, history.head.then("revert", reason, history.now, active=parent, evidence=evidence))
            )
    return reverted
