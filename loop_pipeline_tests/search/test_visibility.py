import pytest

from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.visibility import segment_hash
from loop_pipeline.search.indexes import live, segment
from loop_pipeline.search.searcher import Searcher
from loop_pipeline_tests.search.conftest import finish_merging

MODES = ("keyword", "vector", "hybrid")
OWNERS = {"ann": "ann", "me": "me", "t1": "unnamed:t1", "t2": "unnamed:t2", "shared": ""}


@pytest.fixture
def owned(library):
    for name, owner in OWNERS.items():
        library.put({name: f"The locker code is kept in the drawer ({name})."}, owner=owner)
    hidden = [content_id("ann"), content_id("unnamed:t1"), segment_hash("eu")]
    library.add({"disputed": "The locker code is kept at reception."}, hidden_from=hidden)
    return library


def test_a_search_finds_what_is_shared_and_its_own_users_or_conversations_entries(owned):
    def found(default_user="", **options):
        searcher = Searcher(owned.store, owned.settings.model_copy(update={"default_user": default_user}))
        each = [{h.knowledge_id for h in searcher.search("locker code", mode=m, **options).hits} for m in MODES]
        assert each[0] == each[1] == each[2]
        return each[0]

    assert found() == found(user_id="bob") == {"shared", "disputed"}
    assert found(user_id="ann") == found("me", user_id="ann", trace_id="t1", turn_id="1") == {"shared", "ann"}
    assert found(trace_id="t1", turn_id="1") == {"shared", "t1"}
    assert found(segment="eu") == {"shared"}
    assert found("me") == found("me", user_id="me") == {"shared", "disputed", "me", "t1", "t2"}


def test_the_operator_sees_the_private_entries_that_a_search_withholds_with_their_owners(owned):
    for mode in MODES:
        hits = owned.searcher.search_private("locker code", mode=mode, user_id="ann")
        assert {hit.knowledge_id: hit.owner for hit in hits} == {name: OWNERS[name] for name in ("me", "t1", "t2")}
    assert owned.searcher.search_private("What do penguins eat in the winter?") == []


@pytest.mark.parametrize("large_group", [2, 500])
def test_other_users_entries_change_no_score(library, facts, tmp_path, monkeypatch, large_group):
    for module in (live, segment):
        monkeypatch.setattr(module, "LARGE_GROUP", large_group)
    library.put({"own": "My staging database is on port 7000.", "old": "Staging port."}, owner="ann")
    library.add(facts)
    library.put({"old": "Staging port."}, owner="ann", status="replaced")

    def scores():
        return [library.scores("Which port does staging use?", mode=mode, user_id="ann") for mode in MODES]

    before = scores()
    assert all({"own", "port"} <= each.keys() for each in before)
    library.add({f"other{n}": f"Which port does staging use? Port {n}." for n in range(90)}, owner="bob")
    finish_merging()
    library.searcher = Searcher(library.store, library.settings.model_copy(update={"home": tmp_path / "one segment"}))
    for _ in range(2):
        assert scores() == [pytest.approx(each, abs=1e-5) for each in before]
        library.put({"other0": "Staging port."}, owner="bob", status="replaced")
        library.put({"brief": "Staging port."}, owner="ann", status="replaced")


def test_a_hit_names_the_events_of_a_document_or_of_the_users_own_entry_and_no_others(library):
    library.put({"document": "Locker one."})
    library.put({"told": "Locker two."}, source_type="conversation")
    library.put({"own": "Locker three."}, source_type="conversation", owner="ann")
    events = {hit.knowledge_id: hit.source_event_ids for hit in library.search("locker", mode="keyword", user_id="ann")}
    assert events == {"document": ["e-document"], "told": [], "own": ["e-own"]}
