"""What users can see of a store, in a form that can be compared."""

import hashlib

VIEWS = {
    "events": "SELECT DISTINCT * EXCEPT ingested_at FROM events",
    # A kind's id depends on which of its runs came first.
    "runs": "SELECT * EXCEPT (started_at, seconds, task_kind) FROM runs",
    "task_kinds": "SELECT name, tasks FROM task_kinds",
    "judged_outcomes": "SELECT trace_id, outcome, score, counts FROM judged_outcomes",
    "outcomes": "SELECT outcome, task_kind = '', sum(run_count), sum(step_sum) FROM daily_outcomes FINAL "
    "WHERE (day, revision) IN (SELECT day, max(revision) FROM daily_outcomes GROUP BY day) AND run_count GROUP BY ALL",
    "knowledge_history": "SELECT * EXCEPT (renewed_at, created_at, updated_at) FROM knowledge_history",
    "knowledge": "SELECT knowledge_id, created_at, updated_at FROM knowledge WHERE source_type != 'user_feedback'",
    "procedures": "SELECT * EXCEPT updated_at FROM procedures",
    "playbook": "SELECT kind_name, tools, text, unit_ids FROM playbook_items FINAL "
    "WHERE item_id IN (SELECT arrayJoin(argMax(item_ids, number)) FROM playbook_versions)",
    "embeddings": "SELECT knowledge_id, model, cityHash64(embedding) FROM embeddings",
    # Which topic an entry joins depends on what came before it, but each has one, and each topic a name.
    "topics": "SELECT knowledge_id, name != 'untitled' FROM knowledge_topics JOIN topics USING topic_id "
    "WHERE knowledge_id IN (SELECT knowledge_id FROM knowledge WHERE owner = '')",
    "retrieval_metrics": "SELECT * FROM retrieval_metrics",
    "votes": "SELECT metric_id, knowledge_ids, vote FROM query_votes FINAL",
    "rag_config": "SELECT segment, top_k, similarity_threshold, is_active FROM rag_config",
    "evaluations": "SELECT * EXCEPT (evaluated_at, config_version) FROM "
    "(SELECT * FROM evaluations ORDER BY evaluated_at DESC LIMIT 1 BY question_set)",
    "trajectories": "SELECT * FROM trajectories",
    "corrected_trajectories": "SELECT * EXCEPT corrected_at FROM corrected_trajectories",
    "rejected_input": "SELECT line, reason, raw FROM rejected_input",
}


def snapshot(store):
    """The public tables without their wall-clock columns, and the files of the latest dataset."""
    tables = {name: sorted(map(repr, store.query(sql))) for name, sql in VIEWS.items()}
    datasets = store.settings.home / "datasets"
    files = {
        str(path.relative_to(datasets)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in (datasets / "latest").rglob("*.jsonl")
    }
    return tables | {"datasets": files}


def tuned_models(store):
    """The scores of each model, its weights, and the names of all that training has left in the home."""
    folder = store.settings.home / "tuned"
    return {
        "scores": store.query("SELECT model_id, dataset_version, better, scores FROM tuned_models"),
        "weights": [hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.glob("*/adapter/*.safetensors")],
        "files": sorted(str(path.relative_to(folder)) for path in folder.rglob("[!.]*")),
    }


def last_writes(store):
    """Changes whenever any table is written to. The dead and empty parts that TRUNCATE leaves go at any moment."""
    parts = """
    SELECT table, max(max_block_number) AS n FROM system.parts
    WHERE database = currentDatabase() AND active AND rows > 0 GROUP BY table
    """
    return {row["table"]: row["n"] for row in store.query(parts)}
