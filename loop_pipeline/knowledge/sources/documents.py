"""A document is one entry, whole. Its newest version replaces the others, and an empty one withdraws them."""

from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import Claim
from loop_pipeline.runs.run import Run


def document_claims(versions: Run, expired: list[Claim]) -> list[Claim]:
    """`expired` are the claims of versions whose events are gone."""
    claims = sorted(expired, key=lambda claim: (claim.updated_at, claim.renewed_at))
    for event in versions.events:
        text = event.content.strip()
        claims.append(
            Claim(
                content_id("document", text.split()),
                text=text,
                tags=sorted(set(event.metadata.get("tags", []))),
                source_event_ids=[event.event_id],
                source_trace_ids=[event.trace_id] if event.trace_id else [],
                source_type="document",
                model="verbatim",
                created_at=event.timestamp,
                updated_at=event.timestamp,
                confirmed_at=event.timestamp,
                renewed_at=event.ingested_at,
            )
        )
    newest = max(reversed(claims), key=lambda claim: claim.updated_at)
    for claim in claims:
        current = claim.knowledge_id == newest.knowledge_id
        claim.stance = "supports" if current else "superseded" if newest.text else "rejected"
        claim.replaced_by = newest.knowledge_id if newest.text and not current else ""
    return [claim for claim in claims if claim.text]
