"""Compares two models, versions, segments or periods on the same mix of tasks."""

from datetime import timedelta

from loop_client.results.outcomes import OutcomeComparison
from loop_pipeline.errors import InvalidInput
from loop_pipeline.outcomes.differences import kind_differences, outcome_difference
from loop_pipeline.outcomes.rates import checked, kind_names
from loop_pipeline.outcomes.totals import RunSelection, read_totals
from loop_pipeline.store import Store


def compare(
    store: Store, by: str, a: str, b: str, selection: RunSelection, *, sequential: bool = False
) -> OutcomeComparison:
    """By day, a side is one day or a range such as `2025-03-01..2025-03-08`, whose end is excluded."""
    if checked(by) == "task":
        raise InvalidInput(
            "Two kinds of task have no mix of tasks in common. Compare by model, version, segment or day."
        )
    if a == b:
        raise InvalidInput(f"Both sides are {a!r}. Give two different ones.")
    sides = []
    for value in (a, b):
        narrowed = _period(selection, value) if by == "day" else selection.narrowed(**{by: value})
        if not (totals := read_totals(store, narrowed, "task")):
            raise InvalidInput(f"No run has the {by} {value!r}. `loop outcomes --by {by}` lists those that have runs.")
        sides.append({each.key[0]: each.moments for each in totals})
    old, new = sides
    strata = {kind: (old[kind], new[kind]) for kind in old if kind in new}
    overall = outcome_difference(list(strata.values()), sequential=sequential)
    known = sum(moments["success"].count for side in sides for moments in side.values())
    return OutcomeComparison(
        **dict(overall),
        kinds=kind_differences(strata, kind_names(store), sequential=sequential),
        runs_left_out=known - overall.runs_a - overall.runs_b,
    )


def latest_versions(store: Store) -> list[str]:
    """The two versions of the agent whose first runs are the latest, older first. Fewer if there are fewer."""
    versions = sorted((each.first_at, each.key[0]) for each in read_totals(store, RunSelection(), "version"))
    return [version for _, version in versions if version][-2:]


def _period(selection: RunSelection, text: str) -> RunSelection:
    first, is_range, end = text.partition("..")
    period = RunSelection.of(since=first, until=end if is_range else None)
    assert period.since
    until = period.until or period.since + timedelta(days=1)
    return selection.narrowed(
        since=max(period.since, selection.since or period.since), until=min(until, selection.until or until)
    )
