import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from loop_pipeline.errors import InvalidInput
from loop_pipeline.search.searcher import Searcher

MODES = ("keyword", "vector", "hybrid")


def test_every_mode_answers_in_english_and_japanese(library, facts):
    library.add(facts)
    for mode in MODES:
        assert library.ids("Which port does the staging database use?", mode=mode) == ["port"]
        assert library.ids("ＶＰＮに接続できません", mode=mode)[0] == "vpn"
    (hit,) = library.search("staging port")
    assert (hit.text, hit.source_type, hit.source_event_ids) == (facts["port"], "document", ["e-port"])


def test_hybrid_finds_a_question_asked_in_the_other_language(library, facts):
    library.add(facts)
    assert library.ids("エコノミーの乗客が預けられる荷物は何キロまで？")[0] == "bags"


@pytest.mark.parametrize("size", [1, 3, 5])
def test_an_unrelated_question_returns_nothing_however_small_the_store(library, facts, size):
    library.add(dict(list(facts.items())[:size]))
    for mode in MODES:
        assert library.ids("What do penguins eat in the winter?", mode=mode) == []
        assert library.ids("ペンギンは冬に何を食べますか", mode=mode) == []
    assert library.ids("what port is staging on?") == ["port"]


def test_one_shared_word_with_another_meaning_is_no_hit(library, facts):
    library.add(facts)
    stray = "port wine"
    assert library.scores(stray)["port"] > 0.3
    assert library.ids(stray) == []
    assert library.ids("port") == library.ids("Postgres port") == ["port"]


def test_keyword_scores_are_those_of_an_independent_bm25(library, no_model):
    import bm25s

    no_model()
    texts = ["red fox red den", "red sun", "fox cub fox cub fox kit den", "blue moon"]
    reference = bm25s.BM25(k1=1.2, b=0.75, method="lucene")
    reference.index([text.split() for text in texts], show_progress=False)
    library.put({"gone": "red fox"})
    library.put({"gone": "red fox"}, status="replaced")
    library.put(dict(zip("abcd", texts, strict=True)))
    expected = dict(zip("abc", reference.get_scores(["red", "fox"]) * 2.2, strict=False))  # it leaves out k1 + 1
    assert library.scores("Red foxes", mode="keyword") == pytest.approx(expected, abs=1e-5)


def test_an_identifier_is_found_whatever_the_cosine_and_outranks_its_lookalikes(library, facts):
    story = "Our bakery sells sourdough, rye and seeded loaves, baked each morning from stone-ground flour. " * 6
    library.add(facts | {"code": story + "ECONNREFUSED", "new": "Fixed in v2.3.1", "old": "Fixed in v2.1.3"})
    question = "my laptop keeps printing ECONNREFUSED whenever the nightly worker starts up after an upgrade"
    assert "code" not in library.ids(question, mode="vector")
    assert library.ids(question) == library.ids("econnrefused") == ["code"]
    assert library.ids("v2.3.1")[0] == library.ids("v2.3.1", mode="keyword")[0] == "new"


def test_the_threshold_cuts_hybrid_and_vector_scores(library, facts):
    library.add(facts)
    for mode in ("vector", "hybrid"):
        scores = library.scores("how long until my card is refunded for a bag", mode=mode)
        assert len(scores) >= 3
        for threshold in (0.2, 0.5, 0.7, 1):
            found = library.ids("how long until my card is refunded for a bag", mode=mode, threshold=threshold)
            assert found == [entry for entry, score in scores.items() if score >= threshold]


def test_tags_and_visibility_apply_before_the_cut(library):
    library.put({f"other{n}": f"Reset the password, step {n}." for n in range(80)}, tags=["web"])
    library.put({f"private{n}": f"Reset the password {n}." for n in range(80)}, tags=["it"], owner="u2")
    library.put({"tagged": "To reset a forgotten password on a laptop, call the help desk."}, tags=["it", "desk"])
    library.add({"own": "You reset your password for the payroll system on Monday."}, tags=["it"], owner="u1")
    for mode in MODES:
        assert library.ids("reset the password", mode=mode, tags=["it"]) == ["tagged"]
        found = library.ids("reset the password", mode=mode, top_k=2, tags=["it", "none"], user_id="u1")
        assert sorted(found) == ["own", "tagged"]
        assert len(library.ids("reset the password", mode=mode, top_k=200)) == 81


@pytest.mark.parametrize("fate", ["replaced", "withdrawn", "private", "erased"])
def test_entries_that_are_gone_neither_show_nor_use_up_top_k_even_before_the_next_run(library, fate):
    gone = {f"gone{n}": f"Reset the password {n}." for n in range(70)}
    library.add(gone | {"kept": "To reset a forgotten password on a laptop, call the help desk."})
    assert library.ids("reset the password", top_k=1) != ["kept"]
    if fate == "erased":
        library.store.execute("ALTER TABLE knowledge_entries DELETE WHERE knowledge_id != 'kept'")
    else:
        library.put(gone, **{"owner": "u1"} if fate == "private" else {"status": fate})
    for _ in range(2):
        assert [library.ids("reset the password", top_k=1, threshold=0.3, mode=mode) for mode in MODES] == [
            ["kept"]
        ] * 3
        library.run()


def test_an_entry_is_found_before_it_has_an_embedding(library, facts, no_model):
    library.add({"refund": facts["refund"]})
    library.put({"port": facts["port"]})
    assert library.ids("Which port does staging use?") == ["port"]
    no_model()
    assert library.ids("Which port does staging use?", mode="keyword") == ["port"]


def test_an_empty_store_loads_no_model(library, no_model):
    no_model()
    assert [library.search("anything", mode=mode) for mode in MODES] == [[], [], []]


def test_a_long_document_is_one_hit_with_the_passage_that_matched(library, facts):
    filler = "".join(f"Section {n} describes how the quarterly budget is reviewed and approved. " for n in range(60))
    answer = "The office cat is fed salmon at noon by the receptionist."
    library.add(facts | {"manual": f"{filler}{answer} {filler}"})
    for mode in MODES:
        hit, *others = library.search("Who feeds the office cat salmon?", mode=mode, threshold=0.2)
        assert "manual" not in [other.knowledge_id for other in others]
        assert answer in hit.text
        assert len(hit.text) <= 1500
        assert library.ids("quarterly budget review", mode=mode) == ["manual"]


def test_an_open_searcher_follows_changes_as_a_new_one_sees_them(library, facts):
    library.add(facts)
    assert library.ids("staging port") == ["port"]
    library.add({"port": "The cafeteria serves curry on Fridays.", "new": "Staging moved to port 7000."}, tags=["x"])
    fresh = Searcher(library.store, library.settings)
    for mode in MODES:
        assert library.ids("staging port", mode=mode) == ["new"]
        hits = library.search("curry in the cafeteria", mode=mode, tags=["x"])
        assert hits == fresh.search("curry in the cafeteria", mode=mode, tags=["x"]).hits
        assert [hit.knowledge_id for hit in hits] == ["port"]


def test_threads_share_a_searcher_while_the_pipeline_writes(library, facts):
    library.add(facts)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda _: library.ids("staging database port"), range(40))
        for number in range(3):
            library.add({f"poem{number}": f"Roses are red, violets are blue, verse {number}."})
        assert list(found) == [["port"]] * 40
    assert len(library.ids("roses and violets", mode="vector")) == 3


def test_awkward_queries_are_just_text(library, facts):
    library.add(facts)
    for noise in ("'", '"', "\\", "{terms:String}", "%s", "🎉", "'); DROP TABLE events; --", "\x00\n\t"):
        for mode in MODES:
            assert library.ids(f"staging database port {noise}", mode=mode, user_id=noise)[0] == "port"
            assert library.ids("staging database port", mode=mode, tags=[noise]) == []
            assert all(math.isfinite(hit.score) for hit in library.search(f"{noise}?", mode=mode))
    varied = "".join(map(chr, range(0x4E00, 0x4E00 + 9900)))
    assert library.ids(varied + " staging", mode="keyword", top_k=1000).count("port") == 1


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        (" \n", {}, "empty"),
        ("x" * 10_001, {}, "LOOP_MAX_QUERY_CHARS"),
        ("x\ud83d", {}, "surrogate"),
        ("x", {"top_k": 0}, "top_k"),
        ("x", {"mode": "fuzzy"}, "keyword, vector or hybrid"),
        ("x", {"tags": "billing"}, "list of strings"),
    ],
    ids=range(6),
)
def test_a_bad_search_is_refused_with_its_cause(library, query, options, message):
    with pytest.raises(InvalidInput, match=message):
        library.search(query, **options)


def test_the_command_prints_hits_as_text_or_json(library, facts, cli):
    library.put({"port": facts["port"] + "\x1b[2J"}, tags=["db"])
    found = json.loads(cli("search", "staging port", "--mode", "keyword", "--tag", "db", "--json").stdout)
    assert (found["config_version"], [hit["knowledge_id"] for hit in found["hits"]]) == ("v1.0.0", ["port"])
    shown = cli("search", "Which port?", "--previous", "I use staging.", "--why").stdout
    assert facts["port"] in shown
    assert all(part in shown for part in ("2025-03-01", "previous ", "terms: port"))
    assert "\x1b" not in shown
