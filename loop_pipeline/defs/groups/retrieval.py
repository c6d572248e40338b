"""What search can find."""

from datetime import datetime, timedelta

from loop_pipeline.advice.procedures.stages import procedure_stages
from loop_pipeline.defs.checks import WARN, Subject, Verdict, nothing_stale
from loop_pipeline.defs.graph import Context, Graph, Result
from loop_pipeline.defs.metadata import Output
from loop_pipeline.defs.resources import LoopResource
from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.knowledge import stages as extraction
from loop_pipeline.knowledge.leaks import find_leaks
from loop_pipeline.search.stages import embedding_stages, missing_embeddings, topic_stages

_ENTRY_DAYS = "SELECT toDate(created_at) AS day FROM knowledge"
_PROCEDURE_DAYS = f"{_ENTRY_DAYS} WHERE knowledge_id IN (SELECT knowledge_id FROM procedures)"
_TOPIC_DAYS = f"{_ENTRY_DAYS} WHERE knowledge_id IN (SELECT knowledge_id FROM knowledge_topics)"
_VECTOR_DAYS = "SELECT toDate(created_at) AS day FROM embeddings JOIN knowledge USING knowledge_id"


def define(graph: Graph) -> None:
    @graph.asset(
        "retrieval",
        deps=["events", "correction_log"],
        stages=graph.with_chat(procedure_stages),
        output=Output("procedures", _PROCEDURE_DAYS),
    )
    def procedures(context: Context, loop: LoopResource) -> Result:
        """One row per kind of task: the tools that successful runs called, in order, and how often that worked."""
        with loop.open(context) as store:
            loop.run(context, store, procedure_stages(store, store.settings, loop.chat.own_chat(store.settings)))
            return graph.result(context, store)

    @graph.asset(
        "retrieval",
        deps=["events", "correction_log", "procedures"],
        stages=graph.with_chat(extraction.stages),
        output=Output("knowledge", _ENTRY_DAYS),
    )
    def knowledge(context: Context, loop: LoopResource) -> Result:
        """One row per distinct, masked fact, with the events that it came from. Searchable by keyword at once."""
        with loop.open(context) as store:
            loop.run(context, store, extraction.stages(store, store.settings, loop.chat.own_chat(store.settings)))
            return graph.result(context, store)

    @graph.asset(
        "retrieval",
        deps=["knowledge", "procedures"],
        stages=embedding_stages,
        output=Output("embeddings", _VECTOR_DAYS),
    )
    def embeddings(context: Context, loop: LoopResource) -> Result:
        """One vector per knowledge entry and model."""
        with loop.open(context) as store:
            loop.run(context, store, embedding_stages(store, store.settings))
            return graph.result(context, store)

    @graph.asset("retrieval", deps=["embeddings"], stages=topic_stages, output=Output("topics", _TOPIC_DAYS))
    def topics(context: Context, loop: LoopResource) -> Result:
        """One row per topic, in two levels. New entries are placed, and those that have a topic stay in it."""
        with loop.open(context) as store:
            loop.run(context, store, topic_stages(store, store.settings))
            return graph.result(context, store)

    graph.check("procedures", nothing_stale)
    graph.check("knowledge", nothing_stale, no_personal_data)
    graph.check("embeddings", nothing_stale, all_knowledge_embedded)


def no_personal_data(knowledge: Subject) -> Verdict:
    """No entry holds an email address, phone or card number, or key. Scans what was stored since it last passed."""
    store, last = knowledge.store, knowledge.last_reported("no_personal_data", "clean_until")
    since = datetime.fromisoformat(last) if last else EPOCH
    settled = store.now() - timedelta(seconds=store.settings.checkpoint_overlap_seconds)
    leaks = find_leaks(store, since)
    clean_until = (since if leaks else settled).isoformat()
    return Verdict(passed=not leaks, metadata={"leaks": len(leaks), "entries": leaks[:10], "clean_until": clean_until})


def all_knowledge_embedded(embeddings: Subject) -> Verdict:
    """Each current entry has a vector."""
    missing = missing_embeddings(embeddings.store, embeddings.store.settings)
    return Verdict(passed=not missing, severity=WARN, metadata={"missing": missing})
