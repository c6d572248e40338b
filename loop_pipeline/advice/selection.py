"""Which runs are shown for a request, and the lines that carry them over to it."""

from dataclasses import dataclass

from loop_client.results.advice import Example
from loop_pipeline.advice import texts
from loop_pipeline.advice.choice import SAME_KIND, Chooser
from loop_pipeline.advice.experience import Experience
from loop_pipeline.advice.procedures import CleanRun, LearnedProcedure, idle_runs
from loop_pipeline.advice.texts import Templates
from loop_pipeline.knowledge.visibility import Viewer

_GUESS_PENALTY, _RELIABILITY_WEIGHT = 0.5, 2  # on the scale of cosines
_MOST_ALIGNED, _FEWEST_FAILURES = 12, 3


@dataclass(frozen=True)
class ShownProcedure:
    procedure: LearnedProcedure
    run: CleanRun
    score: float


@dataclass(frozen=True)
class Selection:
    request: str
    experience: Experience
    viewer: Viewer
    kind_id: str
    ways: list[ShownProcedure]
    """The likeliest first."""
    failures: int
    """Of the request's kind, if none of its runs has made a change that was right. Else 0."""
    lookups: CleanRun | None
    """Of such a kind, a run that rightly changed nothing."""

    @classmethod
    def of(cls, request: str, experience: Experience, chooser: Chooser, viewer: Viewer) -> "Selection":
        def best(near: dict[CleanRun, float]) -> CleanRun | None:
            ranked = sorted(near, key=lambda run: _demerit(run) - near[run])
            return next((run for run in ranked if experience.may_show(run, viewer)), None)

        ways = [
            ShownProcedure(choice.procedure, run, choice.score)
            for choice in chooser.rank(request)
            if (run := best({run: choice.similarities[run.sample.task.request] for run in choice.procedure.typical}))
        ]
        kind_id = chooser.nearest_kind(request)
        if (failures := experience.unsolved[kind_id]) < _FEWEST_FAILURES:
            return cls(request, experience, viewer, ways[0].procedure.kind_id if ways else kind_id, ways, 0, None)
        idle = [run for run in idle_runs(experience.by_kind[kind_id]) if not run.guesses]
        near = {run: cosine for run, cosine in chooser.similarity_to(request, idle).items() if cosine >= SAME_KIND}
        return cls(request, experience, viewer, kind_id, ways, failures, best(near))

    def idle_examples(self) -> list[Example]:
        """At most one, of rightly doing nothing."""
        others = (run for way in self.ways[:1] for run in way.procedure.idle if not (run.guesses or self.failures))
        run = self.lookups or next((run for run in others if self.experience.may_show(run, self.viewer)), None)
        return [self.experience.example(run, self.viewer)] if run else []

    def unsolved_lines(self, say: Templates) -> list[str]:
        """Another kind's example is never shown here: an agent follows it, and makes a wrong change."""
        lines = [say.unsolved.format(self.failures)] if self.ways or self.lookups else []
        if not self.lookups:
            return lines
        [example], values = self.idle_examples(), self.experience.values_in(self.request, [self.lookups], self.viewer)
        return [*texts.idle_example_lines(self.lookups, example, say), *texts.value_lines(example, values, say), *lines]

    def closing_lines(self, way: ShownProcedure, example: Example, say: Templates) -> list[str]:
        """What a small model heeds most comes last: the request's own values, and where to start."""
        runs = [way.run, *way.procedure.typical[:_MOST_ALIGNED]]
        values = self.experience.values_in(self.request, runs, self.viewer)
        starts = example.calls[:1] if any(call.sources for call in example.calls) else []
        return [*texts.value_lines(example, values, say), *(say.start.format(call.name) for call in starts)]


def _demerit(run: CleanRun) -> float:
    return _GUESS_PENALTY * run.guesses - _RELIABILITY_WEIGHT * run.reliability
