from benchmarks.corpora import run_assets
from loop_pipeline.defs.checks import AssetState
from loop_pipeline.defs.location import build_graph
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.service import Service
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store


def rows_behind(store, verdict):
    return store.read_only(verdict.metadata["query"].value.removeprefix("```sql").removesuffix("```"))


def test_a_new_and_an_idle_pipeline_are_healthy(store, talk, instance):
    def failing():
        impatient = Store(Settings(max_backlog_minutes=0.00001))
        graph = build_graph()
        states = {key: AssetState(node, impatient, instance) for key, node in graph.nodes.items()}
        return {
            f"{key.path[0]}:{check.__name__}": verdict
            for key in states
            for check in graph.checks[key]
            if not (verdict := check(states[key])).passed
        }

    assert failing() == {}

    talk("billing", "2024-05-01")
    waiting = {name: {row["unit_id"] for row in rows_behind(store, each)} for name, each in failing().items()}
    assert waiting["knowledge:backlog_is_recent"] == waiting["trajectories:backlog_is_recent"] == {"billing"}

    run_assets(store)
    assert failing() == {}


def test_each_fault_fails_its_own_check(settings, store, talk, execute, tmp_path):
    talk("billing")
    store.execute(
        "INSERT INTO events (event_type, content, metadata) VALUES ('document', 'Backups run nightly.', 'no JSON')"
    )
    run_assets(store)
    (tmp_path / "bad.jsonl").write_text('{"event_type": "nonsense", "content": "x", "trace_id": "t"}\n')
    ingest_file(store, settings, tmp_path / "bad.jsonl")
    store.insert(
        "knowledge_entries", [{"knowledge_id": "k", "text": "Write to jo@example.com", "source_type": "document"}]
    )
    Service(settings).config()
    store.execute("INSERT INTO config_log (segment, step, active) VALUES ('', 99, 'v9.9.9')")

    verdicts = execute("check_health").get_asset_check_evaluations()
    failed = {each.asset_check_key.to_user_string(): rows_behind(store, each) for each in verdicts if not each.passed}
    assert (
        {name for name, rows in failed.items() if rows}
        == failed.keys()
        == {
            "events:no_rejected_input",
            "knowledge:nothing_set_aside",
            "knowledge:no_personal_data",
            "embeddings:all_knowledge_embedded",
            "rag_config:exactly_one_active",
        }
    )
