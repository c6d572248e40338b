"""Which runs are shown for a request, and the lines that carry them over to it."""

from dataclasses import dataclass

from loop_client.results.advice import Example
from loop_pipeline.advice import texts
from loop_pipeline.advice.choice import SAME_KIND, Chooser
from loop_pipeline.advice.experience import Experience
from loop_pipeline.advice.procedures import CleanRun, LearnedProcedure
from loop_pipeline.advice.texts import Templates
from loop_pipeline.knowledge.visibility import Viewer

_GUESS_PENALTY, _RELIABILITY_WEIGHT, _CLEARLY_NEARER = 0.5, 2, 0.2  # on the scale of cosines
_MOST_ALIGNED = 12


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
    nearer: CleanRun | None
    """A run that rightly changed nothing, and whose request is clearly nearer than that of any of `ways`' runs."""

    @classmethod
    def of(cls, request: str, experience: Experience, chooser: Chooser, viewer: Viewer) -> "Selection":
        def best(near: dict[CleanRun, float]) -> CleanRun | None:
            ranked = sorted(
                near, key=lambda r: _GUESS_PENALTY * r.guesses - _RELIABILITY_WEIGHT * r.reliability - near[r]
            )
            return next((run for run in ranked if experience.may_show(run, viewer)), None)

        ways, least = [], SAME_KIND
        for choice in chooser.rank(request):
            if run := best({run: choice.similarities[run.sample.task.request] for run in choice.procedure.typical}):
                ways.append(ShownProcedure(choice.procedure, run, choice.score))
                least = max(least, max(choice.similarities.values()) + _CLEARLY_NEARER)
        kind_id = chooser.nearest_kind(request)
        idle = chooser.similarity_to(request, [run for run in experience.idle.get(kind_id, []) if not run.guesses])
        nearer = best({run: similarity for run, similarity in idle.items() if similarity >= least})
        return cls(request, experience, viewer, ways[0].procedure.kind_id if ways else kind_id, ways, nearer)

    def idle_examples(self) -> list[Example]:
        """At most one, of rightly doing nothing."""
        others = (run for way in self.ways[:1] for run in way.procedure.idle if not run.guesses)
        run = self.nearer or next((run for run in others if self.experience.may_show(run, self.viewer)), None)
        return [self.experience.example(run, self.viewer)] if run else []

    def idle_lines(self, say: Templates) -> list[str]:
        if not self.nearer:
            return []
        [example], values = self.idle_examples(), self.experience.values_in(self.request, [self.nearer], self.viewer)
        return [*texts.idle_example_lines(self.nearer, example, say), *texts.value_lines(example, values, say)]

    def lines(self, way: ShownProcedure, example: Example, say: Templates) -> list[str]:
        """Where a nearer run shows the lookups, the first procedure shows only how a change is made."""
        if self.nearer and way is self.ways[0] and way.procedure.changes:
            return [*self.idle_lines(say), *texts.borrowed_lines(way.run, example, say)]
        heading = say.judged if example.judged else say.example if way.procedure.is_proven else say.unproven
        note = say.invented if example.invented else say.own
        return [heading.format(example.request), *texts.step_lines(way.procedure, way.run, example, say, note)]

    def closing_lines(self, example: Example, say: Templates) -> list[str]:
        """What a small model heeds most comes last: the request's own values, and where to start."""
        way, [shown, *_] = self.ways[0], [*(self.idle_examples() if self.nearer else []), example]
        runs = [way.run, *way.procedure.typical[:_MOST_ALIGNED]]
        values = {} if self.nearer else self.experience.values_in(self.request, runs, self.viewer)
        starts = shown.calls[:1] if any(call.sources for call in example.calls) else []
        return [*texts.value_lines(example, values, say), *(say.start.format(call.name) for call in starts)]
