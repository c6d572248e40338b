"""The stage `procedures`, which writes procedures, pitfalls and lessons as entries, for operators to read and curate.

Each of these sums up many conversations, so each is claimed by a unit of its own, which has no events.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from loop_pipeline.advice.experience import Experience
from loop_pipeline.advice.lessons.rules import Lesson
from loop_pipeline.advice.texts import pitfall_text, procedure_text, templates_for
from loop_pipeline.engine.stage import Report, Stage
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import Claim, UnitClaims, read_claims, write_claims
from loop_pipeline.knowledge.entries.update import update_entries
from loop_pipeline.knowledge.visibility import UNNAMED, Viewer
from loop_pipeline.outcomes.kinds.samples import Sample
from loop_pipeline.outcomes.kinds.stages import stage_by_kind
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import PLACEHOLDER, forgotten_among, is_forgotten
from loop_pipeline.text.masking import mask

VERSION = "2"
"""Raise it when procedures are learned or worded in another way, so that earlier work shows as stale."""
LEARNED = "learned:"
"""Starts the id of such a unit."""
LESSON, KIND_TAG = "lesson", "kind:"
"""An entry with the first tag, and the second before a kind's id, is a lesson for that kind."""

_LAST_FINISHED = "SELECT max(revision) FROM ledger WHERE stage = 'procedures' AND error = ''"
# A run that died may have left what it claimed or took back unfolded, and to the next run that looks unchanged.
_CLAIMING = """
SELECT unit_id, if(max(revision) >= {finished:DateTime64(6, 'UTC')}, groupUniqArrayArray(knowledge_ids), []) AS in_doubt
FROM knowledge_units WHERE startsWith(unit_id, {prefix:String})
GROUP BY unit_id HAVING notEmpty(argMax(knowledge_ids, revision)) OR notEmpty(in_doubt)
"""
_WORDINGS = f"""
SELECT (knowledge_id, text) FROM lesson_wordings FINAL WHERE knowledge_id NOT IN (
    SELECT knowledge_id FROM lesson_wordings FINAL ARRAY JOIN unit_ids AS id WHERE {is_forgotten("id", "unit")}
)
"""


def procedure_stages(store: Store, settings: Settings) -> list[Stage]:
    return [stage_by_kind(store, settings, "procedures", lambda _, revision: write_entries(store, revision), VERSION)]


def write_entries(store: Store, revision: datetime) -> Report:
    """Of all kinds, since a word that one kind's users met may complete another's evidence. It writes what differs."""
    experience = Experience.load(store)
    claims: list[Claim] = []
    rows: list[dict[str, Any]] = []
    for procedure in experience.procedures:
        samples = [run.sample for run in procedure.runs]
        owners = {sample.owner for sample in samples}
        viewers = [Viewer(), *(Viewer(owner) for owner in owners if len(owners) == 1 and not owner.startswith(UNNAMED))]
        shown = ((viewer, run) for viewer in viewers for run in procedure.typical if experience.may_show(run, viewer))
        for viewer, run in islice(shown, 1):
            example, say = experience.example(run, viewer), templates_for(run.sample.task.request)
            entry = _claim(procedure.knowledge_id, procedure_text(example, say), ["procedure"], samples, viewer)
            warnings = [
                _claim(known, pitfall_text(pitfall, say), ["pitfall", pitfall.tool], pitfall.failed, viewer)
                for known, pitfall in experience.pitfalls(procedure, viewer).items()
            ]
            claims += [entry, *warnings]
            rows.append(
                experience.runs_by_outcome(procedure)
                | {"knowledge_id": entry.knowledge_id, "kind_id": procedure.kind_id, "tools": example.tools}
                | {"pitfall_ids": [each.knowledge_id for each in warnings]}
                | {"renewed_at": entry.renewed_at, "revision": revision}
            )
    pitfalls, lessons = len(claims) - len(rows), list(_lessons(store, experience))
    claims += [claim for claim, _ in lessons]
    erased = forgotten_among(store, {claim.knowledge_id for claim in claims}, "knowledge")
    _write(store, [claim for claim in claims if claim.knowledge_id not in erased], revision)
    kept = [row for row in rows if row["knowledge_id"] not in erased]
    store.insert(
        "procedure_rows", (row | {"pitfall_ids": [i for i in row["pitfall_ids"] if i not in erased]} for row in kept)
    )
    store.insert(
        "lesson_rows",
        (
            {"knowledge_id": claim.knowledge_id, "kind_id": each.kind_id, "renewed_at": claim.renewed_at}
            | {"revision": revision, **each.counts}
            for claim, each in lessons
            if claim.knowledge_id not in erased
        ),
    )
    return Report(Counter(procedures=len(rows), pitfalls=pitfalls, lessons=len(lessons)))


def lesson_wordings(store: Store) -> dict[str, str]:
    """By the id of each lesson that the LLM was asked about. Empty for those that it gave no text."""
    return dict(store.column(_WORDINGS))


def _lessons(store: Store, experience: Experience) -> Iterator[tuple[Claim, Lesson]]:
    """Those that have a wording, and that the evidence bears out now."""
    wordings, viewer = lesson_wordings(store), Viewer.of(store.settings)
    for kind_id in experience.by_kind if wordings else ():
        for lesson in experience.lessons(kind_id, viewer):
            if text := wordings.get(lesson.knowledge_id):
                tags, cited = [LESSON, KIND_TAG + kind_id], [*lesson.helped, *lesson.failed_without]
                yield _claim(lesson.knowledge_id, text, tags, cited, Viewer(lesson.owner)), lesson


def _claim(knowledge_id: str, text: str, tags: list[str], samples: list[Sample], viewer: Viewer) -> Claim:
    latest = max(each.occurred_at for each in samples)
    return Claim(
        knowledge_id,
        "supports",
        mask(text),
        sorted(tags),
        source_event_ids=sorted({call.event_id for each in samples for call in each.task.calls[-1:]} - {""}),
        source_trace_ids=sorted({each.unit_id for each in samples}),
        source_type="procedure",
        owner=viewer.owner,
        model="extractive",
        created_at=min(each.occurred_at for each in samples),
        updated_at=latest,
        confirmed_at=latest,
        renewed_at=max(each.renewed_at for each in samples),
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
