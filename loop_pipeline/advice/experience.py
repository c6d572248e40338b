"""What the latest runs of each kind teach. The asset `procedures` writes it down, and `advise` holds it in memory."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from loop_client.results.advice import Example
from loop_pipeline.advice.alignment import values_in
from loop_pipeline.advice.examples import own_example, shared_example
from loop_pipeline.advice.fixes import Fix, fixes_by_tool
from loop_pipeline.advice.lessons.rules import Lesson, lessons_in
from loop_pipeline.advice.pitfalls import Pitfall, find_pitfalls
from loop_pipeline.advice.procedures import CleanRun, LearnedProcedure, procedures_of
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.visibility import Viewer
from loop_pipeline.outcomes.daily import TASK_SUMS
from loop_pipeline.outcomes.kinds.origins import fold
from loop_pipeline.outcomes.kinds.samples import Sample, latest_samples
from loop_pipeline.outcomes.kinds.words import SharedWords
from loop_pipeline.store import Store

MOST_SAMPLES = 3_000
"""This bounds the cost of learning and of advice, however many runs there are."""

_COUNTS = f"SELECT ((kind_id, goal_id, outcome), sum(task_count)) FROM {TASK_SUMS} AND has_calls GROUP BY ALL"


@dataclass(eq=False)
class Experience:
    samples: list[Sample]
    share_after_users: int
    counts: Counter[tuple[str, str, str]]
    """Of all runs, by kind, goal id and outcome. So a failure counts against only the procedure that it followed."""
    _in_kind: dict[str, SharedWords] = field(default_factory=dict)

    @classmethod
    def load(cls, store: Store) -> "Experience":
        counts = Counter(dict(store.column(_COUNTS)))
        return cls(latest_samples(store, MOST_SAMPLES, with_calls=True), store.settings.share_after_users, counts)

    @cached_property
    def by_kind(self) -> dict[str, list[Sample]]:
        kinds = defaultdict(list)
        for sample in self.samples:
            kinds[sample.kind_id].append(sample)
        return dict(sorted(kinds.items()))

    @cached_property
    def procedures(self) -> list[LearnedProcedure]:
        return [each for kind_id, samples in self.by_kind.items() for each in procedures_of(kind_id, samples)]

    @cached_property
    def unsolved(self) -> Counter[str]:
        """How many runs failed, of each kind that has no procedure."""
        solved = {each.kind_id for each in self.procedures}
        return Counter(s.kind_id for s in self.samples if s.task.outcome == "failure" and s.kind_id not in solved)

    @cached_property
    def fixes(self) -> dict[str, list[Fix]]:
        return fixes_by_tool(self.samples)

    def runs_by_outcome(self, procedure: LearnedProcedure) -> dict[str, int]:
        names = {"successes": "success", "failures": "failure", "unknown": "unknown"}
        goal_id = content_id(procedure.goal)
        return {name: self.counts[procedure.kind_id, goal_id, outcome] for name, outcome in names.items()}

    def may_show(self, run: CleanRun, viewer: Viewer) -> bool:
        """Another user's run needs tools that enough users met. With no outcome, they must also have done the same."""
        if viewer.may_see(run.sample.owner):
            return True
        task = run.sample.task
        alike = (each.witness for each in self.by_kind[run.sample.kind_id] if each.task.goal == task.goal)
        names = (name for call in run.calls for name in (call.action, call.tool))
        return all(map(self._shared.has_action, names)) and (task.outcome != "unknown" or self._shared.is_met_by(alike))

    def example(self, run: CleanRun, viewer: Viewer) -> Example:
        if viewer.may_see(run.sample.owner):
            example = own_example(run)
        else:
            kind_id = run.sample.kind_id
            in_kind = self._in_kind[kind_id] = self._in_kind.get(kind_id) or self._words_of(self.by_kind[kind_id])
            example = shared_example(run, self._shared, lambda text: in_kind.shared_words(text, phrases=self._shared))
        example.judged = run.sample.task.outcome_source == "judge"
        return example

    def pitfalls(self, procedure: LearnedProcedure, viewer: Viewer) -> dict[str, Pitfall]:
        """By the id of each one's entry."""
        found = find_pitfalls(procedure, self._worked, self.words_for(procedure.kind_id, viewer))
        return {content_id("pitfall", procedure.knowledge_id, each.tool, each.argument): each for each in found}

    def lessons(self, kind_id: str, viewer: Viewer) -> list[Lesson]:
        """They are the viewer's own if all the kind's runs are, and else for all users."""
        words = self.words_for(kind_id, viewer)
        return lessons_in(self.by_kind[kind_id], words, "" if words is self._shared else viewer.owner)

    def values_in(self, request: str, runs: list[CleanRun], viewer: Viewer) -> dict[tuple[str, str], str]:
        """None for a request that another user sent word for word, since advice never holds another's values."""
        is_anothers = not all(map(viewer.may_see, self._owners.get(fold(request), ())))
        return {} if is_anothers else values_in(request, (run.sample.task for run in runs))

    def words_for(self, kind_id: str, viewer: Viewer) -> SharedWords:
        """What the viewer may be told of this kind's runs."""
        return self._all_words if all(viewer.may_see(each.owner) for each in self.by_kind[kind_id]) else self._shared

    @cached_property
    def _owners(self) -> dict[str, set[str]]:
        """By folded request."""
        owners = defaultdict(set)
        for sample in self.samples:
            owners[fold(sample.task.request)].add(sample.owner)
        return owners

    @cached_property
    def _shared(self) -> SharedWords:
        return self._words_of(self.samples)

    @cached_property
    def _all_words(self) -> SharedWords:
        return self._shared.with_least(1)

    @cached_property
    def _worked(self) -> dict[tuple[str, str], set[str]]:
        values = defaultdict(set)
        for call in (call for each in self.samples if each.task.outcome == "success" for call in each.task.done):
            for name, value in call.arguments.items():
                values[call.tool, name].add(str(value))
        return values

    def _words_of(self, samples: list[Sample]) -> SharedWords:
        return SharedWords(((sample.witness, sample.vocabulary) for sample in samples), self.share_after_users)
