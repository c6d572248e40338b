"""Why each hit scored as it did."""

from pydantic import BaseModel

from loop_client.results.search import Hit, RagConfig
from loop_pipeline.search.ranking.hits import Ranking
from loop_pipeline.text.terms import terms

PARTS = {
    "meaning": "How close the text is to the query in meaning, from 0 for chance to 1 for the same text.",
    "keywords": "The query's terms that the text holds, more so if they are rare or stand together.",
    "previous": "How much better or worse the text fits the user's message before this one.",
    "neighbours": "A gain for resembling the best matches, less a loss for resembling all candidates.",
    "calibration": "The same for all candidates: less in a large store, and more if both messages lead to one place.",
    "exact": "The text holds an identifier of the query, or every one of its words.",
    "newer": "It passes an older entry that says much the same and matches hardly better.",
    "feedback": "What users made of this entry in searches like this one.",
    "memory": "Of the user's own entries, statements come before questions and pasted text, and the newer first.",
    "lift": "A little toward the best hit, so that what is nearly as good is returned with it.",
}
_NEAR_MISSES = 3


class ExplainedHit(Hit):
    returned: bool
    """False for a near miss, which is under the threshold or past `top_k`."""
    terms: list[str]
    """Those of the query that the text holds, as stems."""
    parts: dict[str, float]
    """Named as in `PARTS`. The score is their sum, or in hybrid mode its tanh."""


class Explanation(BaseModel):
    config: RagConfig
    hits: list[ExplainedHit]


def explain(ranking: Ranking, config: RagConfig, query: str) -> Explanation:
    hits, asked = [], dict.fromkeys(terms(query))
    for rank in range(min(ranking.returned + _NEAR_MISSES, len(ranking.places))):
        hit = ranking.hit(rank)
        held = set(terms(hit.text))
        parts = {name: values.item(rank) for name, values in ranking.parts.items()}
        shared = [term for term in asked if term in held]
        hits.append(ExplainedHit(**dict(hit), returned=rank < ranking.returned, terms=shared, parts=parts))
    return Explanation(config=config, hits=hits)
