import random

import numpy as np
import pytest

from loop_pipeline.search.audience import Audience
from loop_pipeline.search.indexes import saved
from loop_pipeline.search.indexes import updater as updating
from loop_pipeline.search.indexes.arrays import id_array
from loop_pipeline.search.indexes.index import Index
from loop_pipeline.search.indexes.live import LiveSegment
from loop_pipeline.search.indexes.records import EmbeddedEntry, IndexedEntry
from loop_pipeline.search.indexes.revisions import Revisions
from loop_pipeline.search.indexes.saved import SavedSegments, erase_saved
from loop_pipeline.search.indexes.vectors import CODED_FROM
from loop_pipeline.search.searcher import Searcher
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store, database, open_store
from loop_pipeline.store.forgotten import record_forgotten
from loop_pipeline_tests.search.conftest import Library, finish_merging

SECRET = "The vault opens to the word xylophone."


def segments(settings):
    return sorted((settings.home / "indexes").glob("*/*"))


def on_disk(settings):
    return b"".join(path.read_bytes() for path in (settings.home / "indexes").rglob("*") if path.is_file())


def found(searcher, query, **options):
    return [(hit.knowledge_id, pytest.approx(hit.score, abs=1e-4)) for hit in searcher.search(query, **options).hits]


def test_after_any_changes_an_open_searcher_agrees_with_one_that_starts_from_nothing(library, store, tmp_path):
    chance, words = random.Random(7), ["red", "fox", "den", "sun", "cub", "kit", "blue", "moon", "owl", "oak"]
    for step in range(24):
        texts = {f"k{chance.randrange(25)}é": " ".join(chance.choices(words, k=5)) for _ in range(4)}
        match chance.choice(["put", "put", "add", "add", "retire", "delete", "merge"]):
            case "put":
                library.put(texts, owner=chance.choice(["", "u1", "u2"]))
            case "add":
                library.add(texts)
            case "retire":
                library.put(texts, status="withdrawn")
            case "delete":
                store.execute("DELETE FROM knowledge_entries WHERE knowledge_id IN {ids:Array(String)}", ids=[*texts])
            case "merge":
                store.execute("OPTIMIZE TABLE knowledge_entries FINAL")
        visible = store.column("SELECT knowledge_id FROM knowledge WHERE owner IN ('', 'u1')")
        assert sorted(library.ids(" ".join(words), mode="keyword", top_k=99, user_id="u1")) == sorted(visible)
        if step % 6 == 5:
            fresh = Searcher(store, library.settings.model_copy(update={"home": tmp_path / str(step)}))
            for mode in ("keyword", "hybrid"):
                assert found(library.searcher, "red fox", mode=mode) == found(fresh, "red fox", mode=mode) != []
    finish_merging()
    assert len(segments(library.settings)) <= 5


def test_only_rewritten_and_deleted_entries_are_news(library, store):
    library.put({"a": "one", "b": "two", "c": "three"})
    revisions, changed = Revisions.of_entries().advanced(store)
    assert changed.tolist() == [b"a", b"b", b"c"]
    library.put({"b": "deux"})
    store.execute("ALTER TABLE knowledge_entries DELETE WHERE knowledge_id = 'c'")
    revisions, changed = revisions.advanced(store)
    assert changed.tolist() == [b"b", b"c"]
    store.execute("OPTIMIZE TABLE knowledge_entries FINAL")
    assert revisions.advanced(store)[1].tolist() == []


@pytest.mark.parametrize(("home", "questions"), [("settings", 1), ("own_home", 0)], ids=["server", "embedded"])
def test_an_unchanged_store_is_asked_once_at_most(request, facts, monkeypatch, home, questions):
    request.getfixturevalue(home)
    monkeypatch.setattr(database, "_CACHE_SECONDS", 3600)
    library = Library(store := open_store(Settings()))
    library.add(facts)
    asked, call, counts = [], store._call, []
    monkeypatch.setattr(store, "_call", lambda *args, **options: asked.append(args) or call(*args, **options))
    for _ in range(6):  # the first writes the first config, and ClickHouse may merge parts at any time
        asked.clear()
        assert library.search("staging port")
        counts.append(len(asked))
    assert min(counts) == questions
    Store(library.settings).execute("DELETE FROM knowledge_entries WHERE true")  # as another process would
    assert not library.search("staging port")


def test_a_new_process_reads_only_what_was_not_saved(library, store, facts, monkeypatch):
    library.add(facts)
    expected = found(library.searcher, "staging port")
    library.put({"new": "Lunch is at noon."})
    read, read_records = [], updating.read_records
    monkeypatch.setattr(updating, "read_records", lambda *args: read.extend(args[2]) or read_records(*args))
    fresh = Searcher(store, library.settings)
    assert [found(fresh, query)[0][0] for query in ("staging port", "lunch")] == [expected[0][0], "new"]
    assert library.ids("lunch") == ["new"]  # the other takes up what this one saved
    assert read == [b"new"]


@pytest.mark.parametrize("large_from", [saved._LARGE, 0])
def test_a_damaged_segment_is_rebuilt_with_a_log_line(library, store, facts, caplog, monkeypatch, large_from):
    monkeypatch.setattr(saved, "_LARGE", large_from)
    library.add(facts)
    expected = found(library.searcher, "staging port")
    damages = {
        "vectors.npy": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        "ids.npy": lambda data: data[:20],
        "postings/*.idx": lambda data: b"",
        "manifest.json": lambda data: b"[]",
        "shown.npy": None,
    }
    for pattern, damage in damages.items():
        caplog.clear()
        (path,) = segments(library.settings)[0].glob(pattern)
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
        assert found(Searcher(store, library.settings), "staging port") == expected
        assert caplog.text.count("is damaged") == 1
    caplog.clear()
    assert found(Searcher(store, library.settings), "staging port") == expected
    assert not caplog.text


@pytest.mark.parametrize("reached_by", ["the erasure", "an open searcher", "a new searcher"])
@pytest.mark.parametrize("fate", ["deleted", "rewritten"])
def test_erased_text_leaves_the_saved_index(library, store, settings, facts, fate, reached_by):
    library.put(facts | {"vault": SECRET})
    assert library.ids("xylophone") == ["vault"]
    assert b"xylophone" in on_disk(settings)
    record_forgotten(store, {"t1"}, "unit")
    if fate == "deleted":
        store.execute("ALTER TABLE knowledge_entries DELETE WHERE knowledge_id = 'vault'")
    else:
        library.put({"vault": "The vault is shut."})
    if reached_by == "the erasure":
        erase_saved(settings, {"vault"})
    else:
        (library.searcher if reached_by == "an open searcher" else Searcher(store, settings)).search("port")
    finish_merging()
    assert b"xylophon" not in on_disk(settings)
    assert (library.ids("xylophone"), library.ids("staging port")) == ([], ["port"])


def test_codes_find_nearly_what_a_scan_does_and_a_narrow_filter_loses_nothing(settings):
    noise = np.random.default_rng(0)
    vectors = noise.normal(size=(CODED_FROM + 20, 12)) @ noise.normal(size=(12, 64)) + 3
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    queries, vectors = vectors[:20], vectors[20:]
    shown = (IndexedEntry(f"{n:05}", "text", "", ["rare"] * (n % 500 == 0), "", [], 0, 0) for n in range(CODED_FROM))
    records = (EmbeddedEntry(each, (1, 1), [0], vectors[n : n + 1]) for n, each in enumerate(shown))
    segment = SavedSegments(settings, "m").save(records, erasures=0)
    assert segment.vectors.can_sift(20)
    index = Index((LiveSegment(segment, np.ones(CODED_FROM, bool)),))

    def nearest(query, **audience):
        return {passage.number for passage in index.seen_by(Audience(**audience)).by_vector(query, 10)}

    assert np.mean([len(nearest(q) & set(np.argsort(vectors @ q)[-10:])) for q in queries]) >= 9.8
    assert nearest(queries[0], tags=["rare"]) == set(np.argsort(vectors[::500] @ queries[0])[-10:] * 500)
    assert sorted(id_array(index.seen_by(Audience()).nearest(vectors[[3, 9]], 1))) == [b"00003", b"00009"]
    np.testing.assert_allclose(
        index.seen_by(Audience()).vectors_of(["00009", "gone"]), [vectors[9], np.zeros(64)], atol=1e-6
    )
    assert index.seen_by(Audience()).has_vectors_of(["gone", "00009"]).tolist() == [False, True]
