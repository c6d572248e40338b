"""The stages of `judged_outcomes`: judge each run, and let the verdicts count that known outcomes bear out."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import groupby

from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.errors import Outage
from loop_pipeline.models.chat.base import Chat
from loop_pipeline.models.chat.budget import by_failures
from loop_pipeline.outcomes.judge.classifier import FEWEST_LABELS, MOST_LABELS, Classifier
from loop_pipeline.outcomes.judge.llm import LLMJudge
from loop_pipeline.outcomes.judge.verdicts import BANDS, Confusion, JudgeVerdict
from loop_pipeline.outcomes.kinds.model import Task
from loop_pipeline.outcomes.kinds.samples import read_samples
from loop_pipeline.outcomes.kinds.stages import kind_stages
from loop_pipeline.outcomes.totals import latest_labelled
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.tables.procedures import IS_LATEST_SUM

VERSION = "1"
"""Raise it when runs are judged in another way, so that earlier verdicts show as stale."""
_BATCH = 10_000

_INPUT = """
SELECT unit_id, digest AS item, toDate(occurred_at) AS day, stored_at FROM run_tasks FINAL
UNION ALL SELECT trace_id, cityHash64(fingerprint, outcome), toDate(started_at), stored_at FROM run_rows FINAL
"""
# One unit for each doubling of the known outcomes. It is pending once, when they reach it.
_DOUBLINGS = f"""
SELECT toString({FEWEST_LABELS} * exp2(floor(log2(least(sum(run_count), {MOST_LABELS}) / {FEWEST_LABELS})))) AS unit_id,
    toUInt64(1) AS item, max(day) AS day, max(revision) AS stored_at
FROM (SELECT * FROM daily_outcomes WHERE {IS_LATEST_SUM} AND outcome IN ('success', 'failure') AND task_kind != '')
HAVING sum(run_count) >= {FEWEST_LABELS}
"""
_JUDGED_WITH_FEWER = """
SELECT unit_id FROM run_tasks WHERE unit_id > {after:String}
    AND unit_id NOT IN (SELECT trace_id FROM verdict_rows WHERE labels >= {labels:UInt32})
GROUP BY unit_id ORDER BY unit_id LIMIT {most:UInt32}
"""
_RUNS = """
SELECT trace_id, outcome AS known, started_at, ingested_at AS renewed_at FROM run_rows FINAL
WHERE trace_id IN units AND steps > 0
"""
_BANDS = "SELECT (trace_id, band) FROM verdict_rows FINAL WHERE trace_id IN units"
_IS_MISCOUNTED = "counts != (known = 'unknown' AND has({trusted:Array(UInt8)}, band))"
_RECOUNTED = f"""
SELECT * REPLACE (NOT counts AS counts, now64(6) AS revision) FROM (
    SELECT * FROM verdict_rows FINAL
    WHERE {_IS_MISCOUNTED} AND trace_id IN (SELECT trace_id FROM verdict_rows WHERE {_IS_MISCOUNTED})
)
"""


def judge_stages(store: Store, settings: Settings, chat: Chat | None = None) -> list[Stage]:
    """After the verdicts come the stages of `task_kinds` again, which take up those that count."""
    llm = LLMJudge(store, settings, chat) if settings.judge == "llm" else None
    judge = _Judge(store, settings, llm)
    recipe = f"{VERSION}/{llm.recipe if llm else settings.judge}/{settings.judge_agreement}"
    by_llm = {"order": partial(by_failures, store), "llm_tokens": judge.llm_tokens} if llm else {}
    stages = [Stage("verdicts", _INPUT, judge.judge_batch, recipe, 20 if llm else _BATCH, derived=True, **by_llm)]  # type: ignore[arg-type]
    if settings.judge == "classifier":
        stages.append(Stage("verdicts_refitted", _DOUBLINGS, judge.judge_again, VERSION, derived=True))
    return stages + kind_stages(store, settings)[1:]


@dataclass(frozen=True)
class _Judge:
    store: Store
    settings: Settings
    llm: LLMJudge | None

    def judge_batch(self, batch: Batch) -> Report:
        return self._judge(batch.unit_ids, batch.revision)

    def judge_again(self, batch: Batch) -> Report:
        """The runs that were judged from fewer known outcomes than there now are."""
        report, labels, ids = Report(), max(map(int, batch.unit_ids)), [""]
        while ids := self.store.column(_JUDGED_WITH_FEWER, after=ids[-1], labels=labels, most=_BATCH):
            report.add(self._judge(set(ids), self.store.now()))
        return report

    def llm_tokens(self, unit_ids: set[str]) -> int:
        assert self.llm
        runs = (run for run in load_runs(self.store, unit_ids, imported=True) if run.steps)
        return self.llm.caller.tokens_needed(map(self.llm.request, runs))

    def _judge(self, unit_ids: set[str], revision: datetime) -> Report:
        store, labelled = self.store, latest_labelled(self.store, MOST_LABELS)
        if not (self.llm or len(labelled) >= FEWEST_LABELS or store.value("SELECT 1 FROM verdict_rows LIMIT 1")):
            return Report()
        runs = {row["trace_id"]: row for row in store.query(_RUNS, units=unit_ids)}
        verdicts = self._by_llm(set(runs)) if self.llm else self._by_classifier(set(runs), labelled)
        bands = {trace_id: verdict.band if (verdict := verdicts.get(trace_id)) else 0 for trace_id in runs}
        trusted = self._trusted(labelled, dict(store.column(_BANDS, units=set(labelled))) | bands)
        name = self.llm.caller.model if self.llm else self.settings.judge
        for trace_id, row in runs.items():
            row |= vars(verdicts.get(trace_id) or JudgeVerdict(0.5, "")) | {"band": bands[trace_id], "judge": name}
            row |= {"counts": row["known"] == "unknown" and bands[trace_id] in trusted, "labels": len(labelled)}
        store.insert("verdict_rows", (row | {"revision": revision} for row in runs.values()))
        if not labelled.keys().isdisjoint(runs):
            store.insert("verdict_rows", store.query(_RECOUNTED, trusted=trusted))
        counts = Counter(verdicts=sum(map(bool, bands.values())), counted=sum(row["counts"] for row in runs.values()))
        if not self.llm:
            return Report(counts)
        return Report(counts + self.llm.caller.take_counts(), over_budget={k for k in verdicts if not verdicts[k]})

    def _trusted(self, labelled: dict[str, bool], bands: dict[str, int]) -> list[int]:
        seen = Counter((bands.get(trace_id), succeeded) for trace_id, succeeded in labelled.items())
        confusion = Confusion(*([seen[band, succeeded] for band in BANDS] for succeeded in (True, False)))
        return confusion.trusted_bands(self.settings.judge_agreement)

    def _by_llm(self, unit_ids: set[str]) -> dict[str, JudgeVerdict | None]:
        assert self.llm
        if not self.llm.caller.model:
            raise Outage("LOOP_JUDGE=llm needs an LLM. Set LOOP_OLLAMA_MODEL or LOOP_OPENAI_MODEL.")
        runs = {run.unit_id: run for run in load_runs(self.store, unit_ids, imported=True)}
        ids = by_failures(self.store, set(runs))
        return dict(zip(ids, self.llm.verdicts([runs[each] for each in ids]), strict=True))

    def _by_classifier(self, unit_ids: set[str], labelled: dict[str, bool]) -> Mapping[str, JudgeVerdict | None]:
        if self.settings.judge == "off" or len(labelled) < FEWEST_LABELS:
            return {}
        samples = read_samples(self.store, unit_ids | labelled.keys(), {})
        tasks: dict[str, list[Task]] = {
            unit_id: logged
            for unit_id, group in groupby(samples, lambda sample: sample.unit_id)
            if (logged := [each.task for each in group if each.task.outcome_source != "correction"])
        }
        labels, ids = {each: labelled[each] for each in sorted(labelled) if each in tasks}, unit_ids & tasks.keys()
        return Classifier(tasks, labels).verdicts(sorted(ids)) if labels and ids else {}
