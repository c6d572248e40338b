-- `hold` gains 'unshared' and 'unreviewed', and `held_as` gains 'unshared'. knowledge/claims.py describes the columns.
ALTER TABLE knowledge_claims
    ADD COLUMN IF NOT EXISTS copy_of Array(String) AFTER corrects,
    ADD COLUMN IF NOT EXISTS quoted_words Array(String) AFTER copy_of,
    DROP COLUMN IF EXISTS quorum,
    DROP COLUMN IF EXISTS replaced_at;
ALTER TABLE knowledge_units DROP INDEX IF EXISTS by_screened;
ALTER TABLE knowledge_units DROP COLUMN IF EXISTS screened, ADD COLUMN IF NOT EXISTS sealed_at DateTime64(6, 'UTC');

-- The rest holds what is stored to the rules of sharing, and deletes nothing. The views last only as long as it does.
CREATE OR REPLACE VIEW conversation_claims AS
SELECT c.*, u.user_id AS user_id FROM (
    SELECT * FROM knowledge_claims WHERE NOT startsWith(unit_id, 'learned:') AND NOT startsWith(unit_id, 'document:')
    ORDER BY revision DESC LIMIT 1 BY knowledge_id, unit_id
) AS c
LEFT JOIN (
    SELECT unit_id, if(length(groupUniqArrayArray(user_ids) AS users) = 1, users[1], '') AS user_id
    FROM knowledge_units GROUP BY unit_id
) AS u USING unit_id
WHERE source_type != 'document';

CREATE OR REPLACE VIEW vouched_for AS
SELECT DISTINCT knowledge_id FROM knowledge_decisions WHERE owner = '' AND action NOT IN ('retire', 'reject', 'unpin');

-- A correction names all that it replaces, or hides from its user. Rows with no stance used to say that.
INSERT INTO knowledge_claims
SELECT * EXCEPT (user_id, named, targets) REPLACE (targets AS corrects, addMicroseconds(revision, 1) AS revision) FROM (
    SELECT *, arraySort(arrayFilter(id -> id != knowledge_id, arrayDistinct(arrayConcat(
        corrects, questions, arrayFlatten(arrayMap(each -> if(each.1 = knowledge_id OR each.1 = text, each.2, []), named))
    )))) AS targets
    FROM conversation_claims AS c
    LEFT JOIN (
        SELECT unit_id, groupArray(if(stance = '', (replaced_by, [knowledge_id]), (text, corrects))) AS named
        FROM conversation_claims WHERE if(stance = '', replaced_by != '', notEmpty(corrects)) GROUP BY unit_id
    ) AS n USING unit_id
    WHERE stance != '' AND has(tags, 'correction')
) AS found WHERE found.targets != found.corrects;

-- What conversations had shared now needs evidence or an operator. Only a named user who was told it is a witness.
INSERT INTO knowledge_claims (
    knowledge_id, unit_id, revision, stance, text, tags, questions, corrects, copy_of, source_event_ids, source_trace_ids,
    source_type, owner, hold, witnesses, model, prompt_hash, created_at, updated_at, confirmed_at, renewed_at, replaced_by, kept_from
)
SELECT knowledge_id, unit_id, addMicroseconds(revision, 1), if(is_outdated, 'superseded', stance), text, tags, questions,
    corrects, [], source_event_ids, source_trace_ids, source_type, '', if(status = '', 'unshared', 'unreviewed'),
    mapFilter(
        (witness, at) -> user_id != '' AND status != '' AND hold != 'unconfirmed' AND source_type != 'user_feedback',
        map(lower(hex(sipHash128(user_id))), toUnixTimestamp64Micro(least(updated_at, renewed_at)))
    ),
    model, prompt_hash, created_at, updated_at, confirmed_at, renewed_at, if(is_outdated, successor, replaced_by), kept_from
FROM (
    SELECT *, stance = 'supports' AND status = 'replaced' AND knowledge_id NOT IN (
        SELECT knowledge_id FROM conversation_claims GROUP BY knowledge_id HAVING uniqExactIf(user_id, user_id != '') >= 3
    ) AS is_outdated
    FROM conversation_claims AS c
    LEFT JOIN (SELECT knowledge_id, status, replaced_by AS successor FROM knowledge_entries FINAL WHERE text != '') AS e
        USING knowledge_id
    WHERE owner = '' AND stance != '' AND (hold IN ('', 'unrepeated') OR hold = 'unconfirmed' AND status = 'current')
);

CREATE OR REPLACE VIEW unreviewed_entries AS
SELECT knowledge_id, argMin(text, (created_at, text)) AS own_text,
    arraySort(groupUniqArrayArray(mapKeys(witnesses))) AS users, length(users) >= 3 AS has_evidence
FROM conversation_claims WHERE hold = 'unreviewed' AND knowledge_id NOT IN (SELECT knowledge_id FROM vouched_for)
GROUP BY knowledge_id;

-- Each conversation's user keeps a copy of what is no longer shared, unless they have one.
INSERT INTO knowledge_claims (
    knowledge_id, unit_id, revision, stance, text, tags, questions, corrects, copy_of, source_event_ids, source_trace_ids,
    source_type, owner, hold, witnesses, model, prompt_hash, created_at, updated_at, confirmed_at, renewed_at, replaced_by, kept_from
)
SELECT lower(hex(sipHash128(keeper, knowledge_id))), unit_id, revision, stance, text, tags, [], corrects, [knowledge_id],
    source_event_ids, source_trace_ids, source_type, if(user_id = '', concat('unnamed:', unit_id), user_id) AS keeper, '',
    map(), model, prompt_hash, created_at, updated_at, confirmed_at, renewed_at, '', kept_from
FROM conversation_claims
WHERE hold = 'unreviewed' AND stance = 'supports'
    AND knowledge_id IN (SELECT knowledge_id FROM unreviewed_entries WHERE NOT has_evidence)
    AND knowledge_id IN (SELECT knowledge_id FROM knowledge_entries FINAL WHERE status IN ('current', 'merged'))
    AND (unit_id, text) NOT IN (SELECT unit_id, text FROM conversation_claims WHERE owner != '');

INSERT INTO knowledge_questions (question, knowledge_id, kept_from)
SELECT question, knowledge_id, kept_from FROM conversation_claims ARRAY JOIN corrects AS question;

INSERT INTO knowledge_wordings (wording_key, knowledge_id, kept_from)
SELECT concat('copy:', original), knowledge_id, kept_from FROM conversation_claims ARRAY JOIN copy_of AS original;

-- A conversation whose entries were erased or decided on is sealed: read in a new way, it could bring them back.
INSERT INTO knowledge_units (unit_id, revision, knowledge_ids, user_ids, kept_from, sealed_at)
SELECT unit_id, addMicroseconds(newest, 1), ids, users, kept, if(is_sealed, kept, toDateTime64(0, 6, 'UTC'))
FROM (
    SELECT unit_id, max(revision) AS newest, groupUniqArrayIf(knowledge_id, stance != '') AS ids
    FROM conversation_claims GROUP BY unit_id
) AS c
RIGHT JOIN (
    SELECT unit_id, argMax(user_ids, revision) AS users, max(kept_from) AS kept,
        max(known = 'forgotten' OR known IN (SELECT knowledge_id FROM knowledge_decisions)) AS is_sealed
    FROM knowledge_units ARRAY JOIN knowledge_ids AS known
    WHERE NOT startsWith(unit_id, 'learned:') AND NOT startsWith(unit_id, 'document:') GROUP BY unit_id
) AS u USING unit_id;

INSERT INTO knowledge_entries (
    knowledge_id, text, tags, source_event_ids, source_trace_ids, conversations, source_type, owner, created_at, updated_at,
    renewed_at, model, prompt_hash
)
SELECT knowledge_id, min(text), groupUniqArrayArray(tags), groupUniqArrayArray(source_event_ids),
    groupUniqArrayArray(source_trace_ids), count(), min(source_type), min(owner), min(created_at), max(updated_at),
    max(renewed_at), min(model), min(prompt_hash)
FROM conversation_claims
WHERE notEmpty(copy_of) AND stance = 'supports' AND knowledge_id NOT IN (SELECT knowledge_id FROM knowledge_entries)
GROUP BY knowledge_id;

-- Search changes with this one insert. It also brings back the memories that a guess had replaced.
INSERT INTO knowledge_entries (
    knowledge_id, text, tags, source_event_ids, source_trace_ids, conversations, source_type, owner, status, replaced_by,
    created_at, updated_at, renewed_at, model, prompt_hash, held_as, witnesses, hidden_from
)
SELECT knowledge_id, if(is_served, own_text, text),
    if(is_served AND has_evidence, arrayFilter(tag -> tag IN ('answer', 'rule', 'fact', 'error'), tags), tags),
    source_event_ids, source_trace_ids, conversations, source_type, owner,
    multiIf(is_held, 'held', is_memory, 'current', status), if(is_held OR is_memory, '', replaced_by),
    created_at, updated_at, renewed_at, model, prompt_hash, if(is_held, 'unshared', held_as),
    if(is_held, users, witnesses), hidden_from
FROM (
    SELECT *, own_text != '' AND status IN ('current', 'merged') AS is_served, is_served AND NOT has_evidence AS is_held,
        source_type = 'user_fact' AND status = 'replaced' AS is_memory
    FROM (SELECT * FROM knowledge_entries FINAL) AS e LEFT JOIN unreviewed_entries USING knowledge_id
)
WHERE is_served OR is_memory OR tally != '';

-- The next run reads each conversation again, as it does after a retraction, for whole memories and for evidence.
INSERT INTO retracted_events (unit_id, event_id)
SELECT DISTINCT unit_id, '' FROM knowledge_units WHERE NOT startsWith(unit_id, 'learned:') AND NOT startsWith(unit_id, 'document:');

DROP VIEW IF EXISTS unreviewed_entries;
DROP VIEW IF EXISTS vouched_for;
DROP VIEW IF EXISTS conversation_claims;
