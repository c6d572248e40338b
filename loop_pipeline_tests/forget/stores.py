"""Fills a store, and scans it."""

from loop_pipeline.advice.entries import procedure_stages
from loop_pipeline.annotation import stages as trajectory_stages
from loop_pipeline.annotation.imports import import_records
from loop_pipeline.datasets import stages as dataset_stages
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.experiments import metrics
from loop_pipeline.outcomes.kinds.stages import kind_stages
from loop_pipeline.runs.stored import run_stages
from loop_pipeline.search import stages as retrieval_stages
from loop_pipeline_tests.knowledge.conversations import learn


def run_all(store):
    learn(store)
    for stages in (
        run_stages,
        kind_stages,
        procedure_stages,
        retrieval_stages.embedding_stages,
        metrics.stages,
        retrieval_stages.learning_stages,
        trajectory_stages.trajectory_stages,
        trajectory_stages.correction_stages,
        dataset_stages.dataset_stages,
    ):
        for stage in stages(store, store.settings):
            run_stage(store, stage)


def holding(store, *markers):
    """The tables in which any column of any stored row, current or not, mentions a marker."""
    tables = "SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0"
    scan = "SELECT count() FROM {table:Identifier} WHERE multiSearchAny(toString(tuple(*)), {markers:Array(String)})"
    return {table for table in store.column(tables) if store.value(scan, table=table, markers=list(markers))}


def entry_id(store, word):
    """The shared entry that has the word or, failing that, a private one."""
    sql = "SELECT knowledge_id FROM knowledge WHERE position(text, {word:String}) > 0 ORDER BY owner"
    return store.value(sql, word=word)


def correct(store, trace_id, answer):
    edit = {"step_index": None, "field": "final_answer", "edited_text": answer}
    record = {"trace_id": trace_id, "annotator": "a1", "edits": [edit]}
    assert not import_records(store, store.settings, "corrections", [(1, record)]).rejected


def files_holding(settings, *markers):
    files = (path for path in settings.home.rglob("*") if path.is_file())
    found = (path for path in files if any(marker.encode() in path.read_bytes() for marker in markers))
    return {path.relative_to(settings.home).parts[0] for path in found}
