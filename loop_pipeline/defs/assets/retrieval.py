"""What search can find."""

from datetime import datetime, timedelta

import dagster as dg

from loop_pipeline.advice.entries import procedure_stages
from loop_pipeline.advice.lessons.stages import lesson_stages
from loop_pipeline.advice.playbook.versions import active_version, write_version
from loop_pipeline.defs.assets.logs import correction_log, events
from loop_pipeline.defs.assets.runs import judged_outcomes, runs, task_kinds
from loop_pipeline.defs.checks import WARN, AssetState, nothing_stale, verdict
from loop_pipeline.defs.incremental import DAILY, Result, Work
from loop_pipeline.defs.metadata import OutputTable, log_work
from loop_pipeline.defs.resources import LoopResource
from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.knowledge import stages as extraction
from loop_pipeline.knowledge.leaks import find_leaks
from loop_pipeline.search.config.model import missing_embeddings, missing_embeddings_query
from loop_pipeline.search.stages import embedding_stages, topic_stages
from loop_pipeline.store.sql import with_literals

_ENTRY_DAYS = "SELECT toDate(created_at) AS day FROM knowledge"
_PROCEDURE_DAYS = f"{_ENTRY_DAYS} WHERE knowledge_id IN (SELECT knowledge_id FROM procedures)"
_LESSON_DAYS = "SELECT toDate(updated_at) AS day FROM lessons"
_TOPIC_DAYS = f"{_ENTRY_DAYS} WHERE knowledge_id IN (SELECT knowledge_id FROM knowledge_topics)"
_VECTOR_DAYS = "SELECT toDate(created_at) AS day FROM embeddings JOIN knowledge USING knowledge_id"
_LEAKED = "SELECT knowledge_id, text, tags FROM knowledge_history WHERE knowledge_id IN {ids:Array(String)}"
WORK = {
    "procedures": Work(procedure_stages, OutputTable("procedures", _PROCEDURE_DAYS)),
    "lessons": Work(lesson_stages, OutputTable("lessons", _LESSON_DAYS), uses_chat=True),
    "knowledge": Work(extraction.stages, OutputTable("knowledge", _ENTRY_DAYS), uses_chat=True),
    "embeddings": Work(embedding_stages, OutputTable("embeddings", _VECTOR_DAYS)),
    "topics": Work(topic_stages, OutputTable("topics", _TOPIC_DAYS)),
}


@dg.asset(group_name="retrieval", deps=[task_kinds, judged_outcomes], partitions_def=DAILY, kinds={"clickhouse"})
def procedures(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per way of doing a kind of task: the tools that successful runs called, and how often that worked."""
    return WORK["procedures"].materialize(context, loop)


@dg.asset(group_name="retrieval", deps=[procedures], partitions_def=DAILY, kinds={"clickhouse"})
def lessons(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per lesson that the LLM drew from a kind's failed and successful runs. Without an LLM there are none."""
    return WORK["lessons"].materialize(context, loop)


@dg.asset(
    group_name="retrieval", deps=[runs, events, correction_log, lessons], partitions_def=DAILY, kinds={"clickhouse"}
)
def knowledge(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per distinct, masked fact, with the events that it came from. Searchable by keyword at once."""
    return WORK["knowledge"].materialize(context, loop)


@dg.asset(group_name="retrieval", deps=[knowledge, procedures, lessons], partitions_def=DAILY, kinds={"clickhouse"})
def embeddings(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One vector per knowledge entry and model."""
    return WORK["embeddings"].materialize(context, loop)


@dg.asset(group_name="retrieval", deps=[embeddings], partitions_def=DAILY, kinds={"clickhouse"})
def topics(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per topic, in two levels. New entries are placed, and those that have a topic stay in it."""
    return WORK["topics"].materialize(context, loop)


@dg.asset(group_name="retrieval", deps=[procedures, lessons, knowledge], kinds={"clickhouse"})
def playbook(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per version of the shared procedures and lessons as one text. Materializing adds one if they changed."""
    with loop.open(context) as store:
        log_work(context, write_version(store).counts)
        return Result(metadata={**OutputTable("playbook").whole(store), "active": active_version(store)})


def no_personal_data(knowledge: AssetState) -> dg.AssetCheckResult:
    """No entry holds an email address, phone or card number, or key. Scans what was stored since it last passed."""
    store, last = knowledge.store, knowledge.last_reported("no_personal_data", "clean_until")
    since = datetime.fromisoformat(last) if last else EPOCH
    settled = store.now() - timedelta(seconds=store.settings.checkpoint_overlap_seconds)
    leaks = find_leaks(store, since)
    clean_until = (since if leaks else settled).isoformat()
    query = with_literals(_LEAKED, ids=leaks[:100])
    return verdict(not leaks, query, leaks=len(leaks), entries=leaks[:10], clean_until=clean_until)


def all_knowledge_embedded(embeddings: AssetState) -> dg.AssetCheckResult:
    """Each current entry has a vector."""
    store = embeddings.store
    missing = missing_embeddings(store, store.settings)
    return verdict(not missing, missing_embeddings_query(store, store.settings), WARN, missing=missing)


CHECKS = {
    "procedures": [nothing_stale],
    "lessons": [nothing_stale],
    "knowledge": [nothing_stale, no_personal_data],
    "embeddings": [nothing_stale, all_knowledge_embedded],
}
