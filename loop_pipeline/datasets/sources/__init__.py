"""Where examples come from. A source is a module here, and a line in this list."""

from difflib import get_close_matches

from loop_pipeline.datasets.sources import (
    corrections,
    feedback,
    outcome_pairs,
    outcomes,
    regenerated,
    step_labels,
    task_pairs,
)
from loop_pipeline.datasets.sources.source import Source
from loop_pipeline.errors import InvalidInput
from loop_pipeline.settings import Settings

SOURCES = [
    corrections.SOURCE,
    regenerated.SOURCE,
    outcomes.SOURCE,
    outcome_pairs.SOURCE,
    task_pairs.SOURCE,
    feedback.SOURCE,
    step_labels.SOURCE,
]


def chosen_sources(settings: Settings) -> list[Source]:
    known = list(dict.fromkeys(source.name for source in SOURCES))
    wanted = {name.lower().replace("-", "_").replace(" ", "_") for name in settings.datasets_sources}
    for name in sorted(wanted.difference(known)):
        close = " or ".join(map(repr, get_close_matches(name, known, n=1) or known))
        raise InvalidInput(f"LOOP_DATASETS_SOURCES: no source is called {name!r}. Use {close}.")
    wanted |= {source.needs for source in SOURCES if source.name in wanted}
    return [source for source in SOURCES if source.name in wanted]
