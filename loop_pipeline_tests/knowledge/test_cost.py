"""Eight times the input may cost about eight times as much, where a quadratic step would cost 64 times."""

import gc
import json
import random
import time

import pytest

from loop_pipeline.text.masking import mask
from loop_pipeline_tests.knowledge.conversations import claims, feedback, retrieval, tool

PIECES = [
    *"?？!.っ。、あ1a A-_:#[<`'\"\n",
    "no, ",
    "my ",
    "I ",
    "a1",
    "ok, ",
    "<memories>",
    "です",
    "your ",
    "1.",
    "から",
]


def word(rng):
    return "".join(rng.choices("bcdfghklmnprstv", k=7))


def long_conversation(rng, size):
    steps = []
    for number in range(size):
        name = word(rng)
        lookup = tool("get_service", {"name": name}, {"port": number})
        steps += [
            f"Which port does {name} use?",
            retrieval(name),
            lookup,
            f"{name} uses port {number}.",
            feedback("positive"),
        ]
        steps += [f"No, it is {number + 1}. I own a {name}.", "Noted."]
    assert sum("correction" in claim.tags for claim in claims(*steps, user_id="ann")) == size


def long_list_of_people(rng, size):
    people = [{"first_name": word(rng).title(), "last_name": word(rng).title()} for _ in range(size)]
    found = claims("Who is there?", tool("list_people", {}, people), f"{people[-1]['last_name']} must sign the form.")
    assert found and not any(people[-1]["last_name"] in claim.text for claim in found)


def growth(work, size):
    """In this process's CPU time, so other load does not count. The caches never see one input twice."""
    rng, costs = random.Random(size), []
    gc.disable()
    try:
        for each in (size, 8 * size):
            start = time.process_time()
            work(rng, each)
            costs.append(time.process_time() - start)
    finally:
        gc.enable()
    return costs[1] / max(costs[0], 0.005)


@pytest.mark.parametrize(("work", "size"), [(long_conversation, 100), (long_list_of_people, 500)])
def test_cost_is_linear_in_turns_and_records(work, size):
    assert growth(work, size) < 20


@pytest.mark.parametrize("seed", range(3))
def test_cost_is_linear_in_a_run_of_anything(seed):
    rng = random.Random(seed)
    for piece in PIECES[seed::3] + ["".join(rng.sample(PIECES, 2)) for _ in range(4)]:

        def read(rng, size, piece=piece):
            text = f"{word(rng)} {piece * (size // len(piece))}x"
            mask(json.dumps({"address": text[8:]}))
            claims(text, tool("find", {"q": text}, {"address": text[8:]}), text, f"No, {text}", text, user_id="ann")

        assert growth(read, 700) < 20, piece
