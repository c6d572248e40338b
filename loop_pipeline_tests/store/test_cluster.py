"""Real shards. The embedded engine cannot replicate, so of replicas only our own side is tested."""

import shutil

import pytest

from benchmarks.harness import cluster
from loop_pipeline.errors import LoopError, Outage
from loop_pipeline.forget import forget
from loop_pipeline.service import Service
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store, migrations, open_store
from loop_pipeline.store.cluster import with_global_subqueries
from loop_pipeline.store.migrations import MIGRATIONS, migrate, read_migrations
from loop_pipeline.store.migrations.cluster_ddl import replicated
from loop_pipeline.store.retention import apply_retention, days_kept, definitions
from loop_pipeline.store.tables import TABLES
from loop_pipeline_tests.store.conftest import fill, steps
from loop_pipeline_tests.support.snapshots import snapshot

TRACES = [f"t{n}" for n in range(10)]


def log(store, trace_ids=TRACES):
    store.insert("events", [{"event_id": name, "trace_id": name, "event_type": "system"} for name in trace_ids])


def traces(store):
    return store.column("SELECT trace_id FROM events FINAL ORDER BY trace_id")


def holding(store, text):
    """The tables, on any node, in which a stored row has the text."""
    stored = "SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0"
    scan = "SELECT countIf(position(toString(tuple(*)), {text:String}) > 0) FROM {table:Identifier}"
    holders = [store.cluster.first, *store.cluster.shards]
    return {name for node in holders for name in node.column(stored) if node.value(scan, table=name, text=text)}


def test_two_shards_give_the_tables_of_one_machine_though_one_dies_in_the_run(nodes, new_home):
    alone, sharded = open_store(new_home()), open_store(new_home(sharded=True))
    for store in (alone, sharded):
        fill(store.settings)
    list(steps(alone))
    run = steps(sharded)
    next(run)
    nodes[1].kill()
    try:
        with pytest.raises(Outage):
            list(run)
    finally:
        nodes[1].start()
        nodes[1].wait()
    list(steps(sharded))

    assert snapshot(sharded) == snapshot(alone)
    first, second = (set(shard.column("SELECT unit_id FROM events")) for shard in sharded.cluster.shards)
    assert first and second and not first & second

    service, question = Service(sharded.settings), "Which port does the staging database use?"
    hit = service.search(question).hits[0]
    assert "6432" in hit.text
    assert {"events", "trajectory_rows", "knowledge_entries"} <= holding(sharded, "6432")
    for trace_id in set(sharded.column("SELECT unit_id FROM events WHERE content LIKE '%6432%'")):
        forget(sharded, sharded.settings, "trace", trace_id)
    assert hit.knowledge_id not in [hit.knowledge_id for hit in service.search(question).hits]
    assert holding(sharded, "port 6432") == set()


def test_changes_and_later_migrations_reach_every_shard(new_home, tmp_path):
    store = open_store(new_home(sharded=True))
    sharded = store.column("SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows IS NULL")
    assert {table.name for table in TABLES if table.sharded_by} <= set(sharded)
    log(store)
    assert store.sizes(["events"])["events"][0] == 10
    log(store)
    assert all(traces(shard) for shard in store.cluster.shards)
    assert traces(store) == TRACES

    store.execute("DELETE FROM {table:Identifier} WHERE trace_id >= {first:String}", table="events", first="t2")
    assert traces(store) == ["t0", "t1"]
    apply_retention(store, Settings(events_retention_days=7))
    assert {days_kept(text) for name, text in definitions(store) if name == "events"} == {("ingested_at", 7)}

    folder = shutil.copytree(MIGRATIONS, tmp_path / "next")
    (folder / "900_next.sql").write_text(
        "ALTER TABLE events ADD COLUMN IF NOT EXISTS x UInt8 DEFAULT 3, ADD INDEX IF NOT EXISTS by_x x TYPE minmax;\n"
        "DROP TABLE IF EXISTS spans;"
    )
    migrate(store, folder)
    assert store.column("SELECT x FROM events FINAL") == [3, 3]
    assert "spans" not in {row["name"] for row in store.on_all_nodes("SHOW TABLES")}


def test_a_layout_that_would_be_silently_wrong_is_refused(nodes, new_home):
    sharded, alone, empty = (Store(new_home(sharded=True)).url.servers[0].database for _ in range(3))
    store = open_store(Settings(clickhouse_url=cluster.url_of(nodes, sharded)))
    open_store(Settings(clickhouse_url=cluster.url_of(nodes[:1], alone, "none")))
    open_store(Settings(clickhouse_url=cluster.url_of(nodes[:1], alone, "")))  # what is stored still opens
    store.cluster.first.execute("ALTER TABLE ledger MODIFY COMMENT 'shards of weights [1, 1, 1]'")
    for url, message in {
        cluster.url_of(nodes[:1], empty, ""): "part of a cluster, but the store's tables would be on it alone",
        cluster.url_of(nodes, empty, ""): "names several servers",
        cluster.url_of(nodes, empty, "typo"): "has 0 servers in the cluster 'typo'",
        cluster.url_of(nodes[:1], empty): "has 2 servers .* names 1",
        cluster.url_of(nodes[::-1], empty): "belongs elsewhere",
        cluster.url_of(nodes[:1], sharded, ""): "This store is on a cluster",
        cluster.url_of(nodes, alone): "made for one server",
        cluster.url_of(nodes, sharded): r"made for shards of weights \[1, 1, 1\], and the cluster has .*\[1, 1\]",
    }.items():
        with pytest.raises(LoopError, match=message) as caught:
            open_store(Settings(clickhouse_url=url))
        assert "secret" not in str(caught.value)


def test_a_dead_replica_is_passed_over(tmp_path, monkeypatch):
    """A shard's standby takes over its folder, and so stands in for a replica that is up to date."""
    with cluster.sharded(tmp_path) as nodes:
        log(open_store(Settings(clickhouse_url=cluster.url_of(nodes))), TRACES[:5])
    pairs = [[node, cluster.Node(tmp_path / f"standby{n}", data=node.data)] for n, node in enumerate(nodes)]
    cluster.configure(pairs)
    settings = Settings(clickhouse_url=cluster.url_of([node for pair in pairs for node in pair]))
    with cluster.running(nodes):
        with pytest.raises(Outage, match="made without replicas"):
            open_store(settings)
        monkeypatch.setattr(migrations, "check_layout", lambda store: None)
        store = open_store(settings)
        store.execute("ALTER TABLE events DELETE WHERE trace_id = 't0'")
    with cluster.running([standby for _, standby in pairs]):
        log(store, TRACES[5:])
        store.execute("ALTER TABLE events DELETE WHERE trace_id IN ('t1', 't4')")
        assert traces(store) == ["t2", "t3", *TRACES[5:]]
        assert len(store.on_all_nodes("SELECT 1")) == 3
    with pytest.raises(Outage, match="Check that one runs"):
        traces(store)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1 FROM t WHERE a <>IN (SELECT 1) AND b <>NOT IN(\n with 1 SELECT 1) AND c GLOBAL NOT IN (SELECT 1)",
        "WITH few AS (SELECT 1) SELECT a <>in few, b IN given, position(a IN b), a IN (1, 2) FROM t JOIN (SELECT 1) u",
        "SELECT 'it\\'s IN (SELECT', `IN (SELECT` -- it's IN (SELECT\n FROM t WHERE a <>IN (SELECT 'x')",
        "ALTER TABLE t DELETE WHERE a IN (SELECT 1)",
    ],
)
def test_only_subqueries_are_made_global(sql):
    assert with_global_subqueries(sql.replace("<>", "")) == sql.replace("<>", "GLOBAL ")


def test_on_replicas_each_table_gets_the_replicated_form_of_its_engine():
    assert replicated("(x Date) ENGINE = MergeTree ORDER BY x") == "(x Date) ENGINE = ReplicatedMergeTree ORDER BY x"
    assert replicated("ENGINE = ReplacingMergeTree(v)\nORDER BY (a, b)", "/p") == (
        "ENGINE = ReplicatedReplacingMergeTree('/p', '{replica}', v)\nORDER BY (a, b)"
    )
    for migration in read_migrations():
        assert replicated(migration.sql).count("ENGINE = Replicated") == migration.sql.count("CREATE TABLE")
