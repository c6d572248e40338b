"""Turns the stored runs into entries: procedures and their pitfalls.

Each of these sums up many conversations, so each is claimed by a unit of its own, which has no events.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from loop_pipeline.advice.procedures import examples as stored
from loop_pipeline.advice.procedures.llm_wording import purposes
from loop_pipeline.advice.procedures.model import Example
from loop_pipeline.advice.procedures.pitfalls import find_pitfalls
from loop_pipeline.advice.procedures.procedure import sum_up
from loop_pipeline.advice.procedures.requests import TermSpace
from loop_pipeline.advice.procedures.texts import pitfall_text, procedure_text
from loop_pipeline.engine.stage import Report
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import Claim, UnitClaims, read_claims, write_claims
from loop_pipeline.knowledge.entries.update import update_entries
from loop_pipeline.models.chat import open_chat
from loop_pipeline.models.chat.base import Chat
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import PLACEHOLDER, forgotten_among, is_forgotten
from loop_pipeline.store.tables.procedures import TASK_RUNS
from loop_pipeline.text.masking import mask

LEARNED = "learned:"
"""Starts the id of such a unit."""
OF_FORGOTTEN = f"startsWith(unit_id, '{LEARNED}') AND arrayExists(id -> {is_forgotten('id', 'unit')}, source_trace_ids)"
"""A condition on `knowledge_claims`: the claim sums up a conversation that was erased."""

_LAST_FINISHED = "SELECT max(revision) FROM ledger WHERE stage = 'procedures' AND error = ''"
# A run that died may have left what it claimed or took back unfolded, and to the next run that looks unchanged.
_CLAIMING = """
SELECT unit_id, if(max(revision) >= {finished:DateTime64(6, 'UTC')}, groupUniqArrayArray(knowledge_ids), []) AS in_doubt
FROM knowledge_units WHERE startsWith(unit_id, {prefix:String})
GROUP BY unit_id HAVING notEmpty(argMax(knowledge_ids, revision)) OR notEmpty(in_doubt)
"""
_ERASED_RUNS = f"SELECT count() FROM task_runs WHERE NOT {TASK_RUNS.remembered}"


def write_entries(store: Store, revision: datetime, chat: Chat | None, *, ask: bool = True) -> Report:
    """Only the entries that changed are written. Without `ask`, the LLM's earlier replies are all that is used."""
    report, counts = Report(), stored.count_runs(store)
    examples = [each for each in stored.latest_examples(store) if each.run.goal]
    space = TermSpace([each.run.request for each in examples])
    procedures = [found for group in stored.by_procedure(examples).values() if (found := sum_up(group, space))]
    worded = purposes(store, chat, procedures, report.counts, ask=ask) if chat and procedures else {}
    pitfalls = find_pitfalls(examples, space)

    claims: list[Claim] = []
    rows: list[dict[str, Any]] = []
    for procedure in procedures:
        known, tools = procedure.knowledge_id, [call.tool for call in procedure.calls]
        goal_tools = {call.tool for call in procedure.calls if call.action in procedure.goal}
        text = procedure_text(replace(procedure, purpose=worded.get(known, procedure.purpose)))
        entry = _claim(known, text, "procedure", ["procedure"], procedure.examples)
        entry.model = chat.model if chat and known in worded else entry.model
        warnings = [
            _claim(content_id("pitfall", said), said, "tool_output", ["pitfall", *goal_tools], pitfall.examples)
            for pitfall in pitfalls
            if pitfall.procedure_id == known and (said := pitfall_text(pitfall, procedure))
        ]
        claims += [entry, *warnings]
        rows.append(
            vars(counts[known])
            | {"tools": tools, "pitfall_ids": [each.knowledge_id for each in warnings]}
            | {"renewed_at": entry.renewed_at, "revision": revision}
        )

    erased = forgotten_among(store, {claim.knowledge_id for claim in claims}, "knowledge")
    for row in rows:
        row |= {name: [each for each in row[name] if each not in erased] for name in ("pitfall_ids",)}
    _write(store, [claim for claim in claims if claim.knowledge_id not in erased], revision)
    store.insert("procedure_rows", rows)
    report.counts.update(procedures=len(rows), pitfalls=len(claims) - len(rows))
    return report


def learn_without_forgotten(store: Store) -> set[str]:
    """For `forget`, before it deletes: sum up again without the erased conversations. Gives the entries touched."""
    touched = set(store.column(f"SELECT DISTINCT knowledge_id FROM knowledge_claims WHERE {OF_FORGOTTEN}"))
    if touched or store.value(_ERASED_RUNS):
        write_entries(store, store.now(), open_chat(store.settings), ask=False)
    return touched


def _claim(
    knowledge_id: str, text: str, source_type: str, tags: Iterable[str], examples: list[Example], owner: str = ""
) -> Claim:
    latest = max(each.occurred_at for each in examples)
    return Claim(
        knowledge_id,
        "supports",
        mask(text),
        sorted(set(tags)),
        source_event_ids=sorted({step.event_id for each in examples for step in each.run.steps[-1:]} - {""}),
        source_trace_ids=sorted({each.unit_id for each in examples}),
        source_type=source_type,
        owner=owner,
        model="extractive",
        created_at=min(each.occurred_at for each in examples),
        updated_at=latest,
        confirmed_at=latest,
        renewed_at=max(each.renewed_at for each in examples),
    )


def _write(store: Store, claims: list[Claim], revision: datetime) -> None:
    wanted = {LEARNED + content_id(claim.knowledge_id): [claim] for claim in claims}
    claiming = store.query(_CLAIMING, prefix=LEARNED, finished=store.value(_LAST_FINISHED))
    units = wanted.keys() | {row["unit_id"] for row in claiming}
    before = defaultdict(list, {unit_id: unit.claims for unit_id, unit in read_claims(store, units).items()})
    changed = [unit_id for unit_id in sorted(units) if wanted.get(unit_id, []) != before[unit_id]]
    write_claims(store, [UnitClaims(each, wanted.get(each, []), [], revision) for each in changed], revision)
    ids = {claim.knowledge_id for each in changed for claim in (*wanted.get(each, []), *before[each])}
    update_entries(store, ids.union(*(row["in_doubt"] for row in claiming)) - {PLACEHOLDER})
