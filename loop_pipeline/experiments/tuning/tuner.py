"""The `rag_config` asset's work: at most one decision for each config history, from evidence not yet used."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from datetime import timedelta

import orjson

from loop_client.results.search import RagConfig
from loop_pipeline.experiments.evaluation.scheduled import failed_set
from loop_pipeline.experiments.evidence import read_by_segment, read_sample
from loop_pipeline.experiments.tuning.guard import revert_harmful_changes, suspected_drops
from loop_pipeline.experiments.tuning.history import ConfigHistory, branch, read_histories, trial_result
from loop_pipeline.experiments.tuning.replay import propose_by_replay
from loop_pipeline.experiments.tuning.rules import propose
from loop_pipeline.search.config.model import serving_model
from loop_pipeline.search.config.serving import ensure_first_version
from loop_pipeline.search.config.versions import THRESHOLD_START, TUNER, ConfigDecision, for_model, new_version, record
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

WEEK = timedelta(days=7)

Change = tuple[ConfigDecision, list[RagConfig]]
"""A decision, and the versions that it makes."""


@dataclass(frozen=True)
class Tuned:
    counts: Counter[str]
    decisions: list[ConfigDecision]


def tune(store: Store, settings: Settings) -> Tuned:
    """With no new evidence, nothing is written."""
    ensure_first_version(store, settings)
    decisions = revert_harmful_changes(store, settings)
    model = serving_model(store, settings)
    steps = _branch_busy_segments(store, read_histories(store)[""], model, settings)
    branched = {decision.segment for decision, _ in steps}
    for segment, history in read_histories(store).items():
        if segment not in branched and (step := _decide(store, history, model, settings)):
            record(store, step[0], *step[1])
            steps.append(step)
    decisions += [decision for decision, _ in steps]
    counts = Counter(decisions=len(decisions), new_versions=sum(len(created) for _, created in steps))
    return Tuned(counts, decisions)


def _branch_busy_segments(store: Store, default: ConfigHistory, model: str, settings: Settings) -> list[Change]:
    """Gives each busy segment a config of its own, with its share of the default's unused evidence."""
    if default.head.pinned or default.head.candidate or default.active.embedding_model != model:
        return []
    steps = []
    week = default.searches(default.now - WEEK)
    for segment, sample in sorted(read_by_segment(store, week).items()):
        if segment and (turns := sample.totals().turns) >= settings.segment_min_turns:
            reason = f"A copy of {default.head.active}: {turns:,} turns in 7 days give the segment its own config."
            history = branch(store, default, segment, reason, TUNER)
            decision, created = _try_change(store, history, default.head.active, settings) or (history.head, [])
            record(store, replace(decision, step=1), history.active, *created)
            steps.append((decision, [history.active, *created]))
    return steps


def _decide(store: Store, history: ConfigHistory, model: str, settings: Settings) -> Change | None:
    if history.head.pinned:
        return None
    if history.active.embedding_model != model:
        return _follow_model(store, history, model)
    if history.head.candidate:
        return _judge_trial(store, history, settings)
    if suspected_drops(store, history, settings):
        return None  # another change now would bury the one in doubt
    return _try_change(store, history, history.head.active, settings)


def _follow_model(store: Store, history: ConfigHistory, model: str) -> Change:
    reason = f"Search now uses {model}, whose similarity_threshold starts at {THRESHOLD_START:g}."
    config = new_version(
        store, for_model(history.active, model), history.head.step + 1, description=reason, created_at=history.now
    )
    return history.head.then("change", reason, history.now, active=config.version), [config]


def _judge_trial(store: Store, history: ConfigHistory, settings: Settings) -> Change | None:
    head, result = history.head, trial_result(store, history, settings)
    evidence = orjson.dumps(asdict(result)).decode()
    if result.outcome == "promote":
        if failure := failed_set(
            store, settings, history.active, history.versions[head.candidate], history.other_segments
        ):
            reason = f"{head.candidate} won its trial, but {failure}."
            return head.then("drop", reason, history.now, evidence=evidence), []
        reason = f"{head.candidate} beat {head.active}: {result}."
        watched = {"active": head.candidate, "baseline_since": head.since}
        return head.then("promote", reason, history.now, evidence=evidence, **watched), []
    if result.outcome == "drop":
        reason = f"{head.candidate} lost to {head.active}: {result}."
    elif history.now - head.since > timedelta(settings.experiment_max_days):
        reason = f"{head.candidate} did not beat {head.active} in {settings.experiment_max_days:g} days: {result}."
    else:
        return None
    return head.then("drop", reason, history.now, evidence=evidence), []


def _try_change(store: Store, history: ConfigHistory, served_by: str, settings: Settings) -> Change | None:
    """What a replay proposes or else the rules do, on trial if there is the traffic for one."""
    head, now = history.head, history.now
    since = max(head.since, now - timedelta(settings.tuning_window_days))
    if not (proposal := propose_by_replay(store, history, served_by, settings)):
        seen = read_sample(store, history.searches(since, version=served_by)).bounded().totals()
        if not (proposal := propose(history.active, seen, history.memory(settings.tuning_memory_days), settings)):
            return None
    evidence = orjson.dumps({"version": served_by, **proposal.evidence}).decode()
    config = new_version(
        store,
        history.active,
        head.step + 1,
        top_k=proposal.top_k,
        similarity_threshold=proposal.similarity_threshold,
        keyword_weight=proposal.keyword_weight,
        description=proposal.reason,
        evidence=evidence,
        created_at=now,
    )
    if failure := failed_set(store, settings, history.active, config, history.other_segments):
        reason, refusal = f"{config.version} was not tried: {failure}.", orjson.dumps({"refused": config.version})
        unchanged = {"since": head.since, "baseline_since": head.baseline_since}
        return head.then("drop", reason, now, evidence=refusal.decode(), **unchanged), [config]
    if (read_sample(store, history.searches(now - WEEK)).rated > 0).sum() >= settings.experiment_min_units:
        trial = {"candidate": config.version, "share": settings.experiment_share}
        return head.then("trial", proposal.reason, now, evidence=evidence, **trial), [config]
    watched = {"active": config.version, "baseline_since": since}
    return head.then("change", proposal.reason, now, evidence=evidence, **watched), [config]
