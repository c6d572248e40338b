import json
import random

import pytest

from loop_pipeline.experiments import metrics
from loop_pipeline.forget import forget
from loop_pipeline.search.feedback.votes import learning_stages
from loop_pipeline.search.searcher import Searcher
from loop_pipeline.service import Service
from loop_pipeline_tests.search.conftest import DAY, Library

QUESTION, REWORDED = "my screen stays black", "the screen is still black"
THREE = ["u1", "u2", "u3"]
RESET = "How do I reset my password?"
PARAPHRASES = [
    "I forgot my password",
    "can't log in, need a new password",
    "password change steps",
    "who helps with a lost password?",
    "locked out of my account",
]
TWINS = {"web": "Reset your password on the sign-in page.", "desk": "The help desk can reset your password."}


@pytest.fixture
def library(library, facts):
    library.add(facts | TWINS | {"dock": "Unplug the docking station and hold the power button for ten seconds."})
    return library


def test_an_entry_that_answered_several_users_query_is_found_for_similar_ones(library):
    assert library.ids(REWORDED) == []
    others = library.scores("How many days does a refund take?", top_k=2)
    library.vote(QUESTION, "dock", True, users=["u1"])
    assert library.ids(QUESTION) == []  # one voter cannot give everyone a hit
    library.vote(QUESTION, "dock", True, users=["u2", "u3"])
    assert library.ids(REWORDED) == library.ids(REWORDED, mode="vector") == ["dock"]
    assert library.scores("How many days does a refund take?", top_k=1).items() <= others.items()
    unlearned = Searcher(library.store, library.settings.model_copy(update={"learn_from_feedback": False}))
    assert unlearned.search(REWORDED).hits == []


def test_a_rejected_entry_gives_way_but_keeps_its_other_uses(library):
    first, second = library.ids(RESET)
    own = library.scores(TWINS[first])[first]
    library.vote(RESET, first, False, users=["u1", "u2"])
    assert library.ids("how can I reset my password")[0] == second
    assert library.scores(TWINS[first])[first] == pytest.approx(own, abs=0.005)


def test_changed_feedback_replaces_the_earlier_vote(library, no_model):
    def lead():
        return library.scores(RESET)["desk"] - library.scores(RESET)["web"]

    before = lead()
    library.vote(RESET, "desk", True, trace="t")
    assert lead() > before
    assert library.vote(RESET, "desk", False, trace="t")["queries_embedded"] == 0
    assert lead() <= before
    library.vote(RESET, "desk", None, trace="t")
    assert lead() == before
    no_model()
    assert not library.run(learning_stages)


def test_the_vote_goes_to_the_entries_that_the_answer_used(library):
    library.vote(QUESTION, "port", True, users=THREE, retrieved_ids=["port", "dock"], used_ids=["dock"])
    assert library.ids(QUESTION) == ["dock"]


@pytest.mark.parametrize("user", ["u1", ""])
def test_a_repeated_vote_counts_once(library, user):
    library.vote(RESET, "desk", True, users=[user])
    once = library.scores(RESET)
    library.vote(RESET, "desk", True, users=[user] * 50)
    assert library.scores(RESET) == pytest.approx(once)


def test_one_user_cannot_outvote_three_by_rewording(library):
    first, second = library.ids(RESET)
    library.vote(RESET, first, True, users=["u1", "u2", "u3"])
    for number in range(6):
        library.vote(RESET + "?" * number, second, True, users=["loud"] * 5)
        library.vote(RESET + "?" * number, first, False, users=["loud"] * 5)
    assert library.ids(RESET) == [first, second]


def flood(library, queries, up, down, user="", trace=""):
    thumbs = [(query, entry, entry == up) for query in queries for entry in (up, down)]
    rows = [
        {"metric_id": str(n), "trace_id": trace or f"flood{n}", "user_id": user, "query": query, "created_at": DAY}
        | {"retrieved_ids": [entry], "accepted": liked}
        for n, (query, entry, liked) in enumerate(thumbs)
    ]
    library.store.insert("metric_rows", rows)
    library.run(learning_stages)


@pytest.mark.parametrize("user", ["loud", ""])
def test_neither_one_user_nor_all_anonymous_ones_can_bury_or_promote_an_entry(library, user):
    first, second = library.ids(RESET)
    library.vote("When is my refund paid?", "refund", True, users=["u1", "u2"])
    flood(library, [RESET, *PARAPHRASES], up=second, down=first, user=user)
    assert library.ids(RESET) == [first, second]


def test_where_nobody_is_named_rewordings_are_one_voter_and_other_questions_are_several(library):
    first, second = library.ids(RESET)
    flood(library, [f"{RESET}{'?' * number} {number}" for number in range(6)], up=second, down=first)
    assert library.ids(RESET) == [first, second]
    library.store.execute("TRUNCATE TABLE query_votes")
    flood(library, PARAPHRASES, up=second, down=first, trace="one conversation")
    assert library.ids(RESET) == [first, second]
    flood(library, PARAPHRASES, up=second, down=first)
    assert library.ids("I lost my password and can't log in")[0] == second


def test_a_new_entry_beats_a_popular_neighbour_on_its_own_subject(library):
    for number, query in enumerate(PARAPHRASES):
        library.vote(query, "web", True, users=[f"u{number}"])
    library.add({"wifi": "To reset the guest wifi password, ask reception."})
    assert library.ids("I need to reset the wifi password")[0] == "wifi"


def test_a_new_version_keeps_the_votes_that_still_apply(library):
    library.vote(QUESTION, "dock", True, users=THREE)
    library.put({"dock2": "Unplug the docking station and hold the power button for twenty seconds."})
    library.add({"dock": library.search(QUESTION)[0].text}, status="replaced", replaced_by="dock2")
    assert library.ids(REWORDED) == ["dock2"]
    library.put({"dock3": "Docking stations are no longer sold."})
    library.add({"dock2": "Unplug it."}, status="replaced", replaced_by="dock3")
    assert library.ids(REWORDED) == []


def test_votes_in_traces_that_number_their_events_alike_are_kept_apart(library):
    first, second = library.ids(RESET)
    library.vote(RESET, first, False, users=["u1", "u2"], metric_id="3")
    assert library.ids(RESET)[0] == second


def test_the_default_users_thumbs_teach_their_own_search_and_no_one_elses(library):
    library.add({"mine": "Your spare monitor is in locker 12."}, owner="me")
    library.searcher = Searcher(library.store, library.settings.model_copy(update={"default_user": "me"}))
    others = library.scores(QUESTION, user_id="u2")
    for query in (QUESTION, "the display shows nothing", "my monitor is dark and will not wake", "no picture at all"):
        library.vote(query, "mine", True, users=["me"])
    assert library.ids(QUESTION) == ["mine"]
    assert library.ids(QUESTION, tags=["x"]) == []
    assert library.scores(QUESTION, user_id="u2") == others


def test_what_thumbs_teach_does_not_depend_on_other_users_entries(library):
    library.vote(QUESTION, "dock", True, users=THREE)
    library.vote("the display shows nothing", "port", False, users=["u4"])
    before = library.scores(REWORDED)
    library.add({f"p{n}": f"My screen stays black, and the display shows nothing ({n})." for n in range(9)}, owner="u9")
    library.vote(QUESTION, "p0", True, users=["u9"])
    assert library.scores(REWORDED) == pytest.approx(before, abs=1e-5)


@pytest.mark.parametrize(("kind", "target"), [("trace", "t"), ("user", "u1"), ("knowledge", "dock")])
def test_an_open_searcher_unlearns_what_is_forgotten(library, kind, target):
    library.vote(QUESTION, "dock", True, users=["u1"], trace="t")
    library.vote(QUESTION, "dock", True, users=["u2"])
    assert library.ids(QUESTION) == ["dock"]
    forget(library.store, library.settings, kind, target)
    assert library.ids(QUESTION) == []


def test_a_thumb_that_comes_after_its_search_was_processed_teaches_the_masked_query(library, store, settings):
    service = Service(settings)
    for trace, address in enumerate(["ann@example.com", "bob@example.org"]):
        turn = {"trace_id": f"t{trace}", "turn_id": "1", "user_id": f"u{trace}"}
        _, second = service.search(f"reset the password of {address}", **turn).hits
    service.query("SELECT 1", {})  # waits for the searches to be logged
    assert not library.run(metrics.stages, learning_stages)["votes_against"]
    for trace in ("t0", "t1"):
        service.feedback(trace, "1", "negative")
    counts = library.run(metrics.stages, learning_stages)
    assert (counts["votes_against"], counts["queries_embedded"]) == (2, 1)  # masked, the two queries are one
    assert service.search("reset the password of eve@example.net").hits[0].knowledge_id == second.knowledge_id


def test_thumbs_on_other_users_conversations_count_as_those_of_who_gave_them(library, settings):
    service, before = Service(settings), library.ids(RESET)
    for user in THREE:
        service.search(RESET, trace_id=user, turn_id="1", user_id=user)
        service.feedback(user, "1", "negative", user_id="loud")
    service.query("SELECT 1", {})
    assert library.run(metrics.stages, learning_stages)["votes_against"] == 3
    assert library.ids(RESET) == before


def test_thumbs_on_real_queries_raise_accuracy_on_unseen_ones_and_invent_no_hits(store, public_data):
    splits, rng = json.loads((public_data / "clinc150" / "data_full.json").read_bytes()), random.Random(0)
    intents = rng.sample(sorted({intent for _, intent in splits["train"]}), 20)
    train, test = ([pair for pair in splits[name] if pair[1] in intents] for name in ("train", "val"))
    train, test, library = rng.sample(train, len(train)), rng.sample(test, 100), Library(store)
    library.add({intent: text for text, intent in train})

    strays = [text for text, _ in splits["oos_val"][:60]]

    def after(thumbs, user=""):
        rows = [
            {"metric_id": str(n), "trace_id": str(n), "user_id": user or str(n), "query": text}
            | {"retrieved_ids": [entry], "accepted": liked}
            for n, (text, entry, liked) in enumerate(thumbs)
        ]
        store.insert("metric_rows", rows)
        library.run(learning_stages)
        right = sum(library.ids(text, top_k=1) == [intent] for text, intent in test)
        return right, sum(bool(library.ids(text)) for text in strays)

    shown = [(text, intent, library.ids(text, top_k=1, threshold=0)[0]) for text, intent in train[:150]]
    right, invented = after([])
    misled = after(((text, rng.choice(intents), True) for text in [*strays, *dict(test)][:150]), "one account")
    assert misled == (pytest.approx(right, abs=2), invented)
    taught = after((text, entry, entry == intent) for text, intent, entry in shown)
    assert taught[0] >= right + 10
    assert taught[1] <= invented + 1
