"""The `rag_config` asset's work: at most one decision for each line of versions, from evidence not yet used."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from datetime import timedelta

import orjson

from loop_pipeline.experiments.evaluation.scheduled import failed_set
from loop_pipeline.experiments.evidence import read_by_segment, read_sample
from loop_pipeline.experiments.tuning.guard import revert_harmful_changes, suspected_drops
from loop_pipeline.experiments.tuning.lines import Line, branch, read_lines, trial_standing
from loop_pipeline.experiments.tuning.replay import propose_by_replay
from loop_pipeline.experiments.tuning.rules import propose
from loop_pipeline.search.config.model import serving_model
from loop_pipeline.search.config.serving import ensure_first_version
from loop_pipeline.search.config.thresholds import thresholds
from loop_pipeline.search.config.versions import TUNER, Decision, RagConfig, new_version, record
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

WEEK = timedelta(days=7)

Step = tuple[Decision, list[RagConfig]]
"""A decision, and the versions that it makes."""


@dataclass(frozen=True)
class Tuned:
    counts: Counter[str]
    decisions: list[Decision]


def tune(store: Store, settings: Settings) -> Tuned:
    """With no new evidence, nothing is written."""
    ensure_first_version(store, settings)
    decisions = revert_harmful_changes(store, settings)
    model = serving_model(store, settings)
    steps = _branch_busy_segments(store, read_lines(store)[""], model, settings)
    branched = {decision.segment for decision, _ in steps}
    for segment, line in read_lines(store).items():
        if segment not in branched and (step := _decide(store, line, model, settings)):
            record(store, step[0], *step[1])
            steps.append(step)
    decisions += [decision for decision, _ in steps]
    counts = Counter(decisions=len(decisions), new_versions=sum(len(created) for _, created in steps))
    return Tuned(counts, decisions)


def _branch_busy_segments(store: Store, default: Line, model: str, settings: Settings) -> list[Step]:
    """Give a line to each segment that has earned one. It takes along its share of the default's unused evidence."""
    if default.head.pinned or default.head.candidate or default.active.embedding_model != model:
        return []
    steps = []
    week = default.searches(default.now - WEEK)
    for segment, sample in sorted(read_by_segment(store, week).items()):
        if segment and (turns := sample.totals().turns) >= settings.segment_min_turns:
            reason = f"A copy of {default.head.active}: {turns:,} turns in 7 days give the segment its own line."
            line = branch(store, default, segment, reason, TUNER)
            decision, created = _try_change(store, line, default.head.active, settings) or (line.head, [])
            record(store, replace(decision, step=1), line.active, *created)
            steps.append((decision, [line.active, *created]))
    return steps


def _decide(store: Store, line: Line, model: str, settings: Settings) -> Step | None:
    if line.head.pinned:
        return None
    if line.active.embedding_model != model:
        return _follow_model(store, line, model)
    if line.head.candidate:
        return _judge_trial(store, line, settings)
    if suspected_drops(store, line, settings):
        return None  # another change now would bury the one in doubt
    return _try_change(store, line, line.head.active, settings)


def _follow_model(store: Store, line: Line, model: str) -> Step:
    start = thresholds(model).start
    reason = f"Search now uses {model}, whose similarity_threshold starts at {start:g}."
    values = {"embedding_model": model, "similarity_threshold": start}
    config = new_version(store, line.active, line.head.step + 1, **values, description=reason, created_at=line.now)
    return line.head.then("change", reason, line.now, active=config.version), [config]


def _judge_trial(store: Store, line: Line, settings: Settings) -> Step | None:
    head, standing = line.head, trial_standing(store, line, settings)
    evidence = orjson.dumps(asdict(standing)).decode()
    if standing.outcome == "promote":
        if failure := failed_set(store, settings, line.active, line.versions[head.candidate], line.other_segments):
            reason = f"{head.candidate} won its trial, but {failure}."
            return head.then("drop", reason, line.now, evidence=evidence), []
        reason = f"{head.candidate} beat {head.active}: {standing}."
        watched = {"active": head.candidate, "baseline_since": head.since}
        return head.then("promote", reason, line.now, evidence=evidence, **watched), []
    if standing.outcome == "drop":
        reason = f"{head.candidate} lost to {head.active}: {standing}."
    elif line.now - head.since > timedelta(settings.experiment_max_days):
        reason = f"{head.candidate} did not beat {head.active} in {settings.experiment_max_days:g} days: {standing}."
    else:
        return None
    return head.then("drop", reason, line.now, evidence=evidence), []


def _try_change(store: Store, line: Line, served_by: str, settings: Settings) -> Step | None:
    """What a replay proposes or else the rules do, on trial if there is the traffic for one."""
    head, now = line.head, line.now
    since = max(head.since, now - timedelta(settings.tuning_window_days))
    if not (proposal := propose_by_replay(store, line, served_by, settings)):
        seen = read_sample(store, line.searches(since, version=served_by)).bounded().totals()
        if not (proposal := propose(line.active, seen, line.memory(settings.tuning_memory_days), settings)):
            return None
    evidence = orjson.dumps({"version": served_by, **proposal.evidence}).decode()
    config = new_version(
        store,
        line.active,
        head.step + 1,
        top_k=proposal.top_k,
        similarity_threshold=proposal.similarity_threshold,
        keyword_weight=proposal.keyword_weight,
        description=proposal.reason,
        evidence=evidence,
        created_at=now,
    )
    if failure := failed_set(store, settings, line.active, config, line.other_segments):
        reason, refusal = f"{config.version} was not tried: {failure}.", orjson.dumps({"refused": config.version})
        unchanged = {"since": head.since, "baseline_since": head.baseline_since}
        return head.then("drop", reason, now, evidence=refusal.decode(), **unchanged), [config]
    if (read_sample(store, line.searches(now - WEEK)).rated > 0).sum() >= settings.experiment_min_units:
        trial = {"candidate": config.version, "share": settings.experiment_share}
        return head.then("trial", proposal.reason, now, evidence=evidence, **trial), [config]
    watched = {"active": config.version, "baseline_since": since}
    return head.then("change", proposal.reason, now, evidence=evidence, **watched), [config]
