from datetime import UTC, datetime

import pytest

from loop_client.results.search import RagConfig
from loop_pipeline.experiments.evidence import Totals
from loop_pipeline.experiments.tuning.rules import FailedConfigs, Proposal, propose
from loop_pipeline.settings import Settings


def step(top_k=5, threshold=0.7, accepted=90, regenerated=0, hits=300, failed=(), **settings):
    """The next values, after 100 rated turns."""
    values = {"top_k": top_k, "similarity_threshold": threshold, "prompt_template": "", "embedding_model": "any"}
    config = RagConfig(**values, created_at=datetime.now(UTC))
    seen = Totals(turns=100, rated=100, accepted=accepted, regenerated=regenerated, searched=100, hits=hits)
    proposal = propose(
        config, seen, FailedConfigs(set(failed)), Settings.model_construct(threshold_floor=0.5, **settings)
    )
    return proposal and (proposal.top_k, proposal.similarity_threshold)


CASES = {
    "all is well": ({}, None),
    "few accepted": ({"accepted": 50}, (6, 0.7)),
    "top_k at its most": ({"accepted": 50, "top_k": 10}, None),
    "top_k set higher by hand": ({"accepted": 50, "top_k": 20}, None),
    "past the limit, but within chance": ({"accepted": 58}, None),
    "the same, taken as it is": ({"accepted": 58, "tuning_confidence": 0.5}, (6, 0.7)),
    "many regenerations": ({"regenerated": 30}, (5, 0.75)),
    "threshold at its ceiling": ({"regenerated": 30, "threshold": 0.95}, None),
    "few hits": ({"hits": 50}, (5, 0.65)),
    "few hits, near the floor": ({"hits": 50, "threshold": 0.52}, (5, 0.5)),
    "few hits, set below the floor by hand": ({"hits": 50, "threshold": 0.3}, None),
    "few hits outrank regenerations": ({"hits": 50, "regenerated": 30}, (5, 0.65)),
    "no rise while hits are in doubt": ({"hits": 95, "regenerated": 30}, None),
    "two rules at once": ({"accepted": 50, "regenerated": 30}, (6, 0.75)),
    "one of two, after both failed": ({"accepted": 50, "regenerated": 30, "failed": [Proposal(6, 0.75)]}, (5, 0.75)),
}


@pytest.mark.parametrize(("given", "expected"), CASES.values(), ids=CASES)
def test_the_rules_move_in_small_steps_within_bounds(given, expected):
    assert step(**given) == expected
