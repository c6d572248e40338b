-- The tasks of a run: each request with its calls. They hold the user's own words and values, so they expire with the events.
CREATE TABLE IF NOT EXISTS run_tasks (
    unit_id String,
    user_ids Array(String),
    owner String, -- who may be shown them whole
    witness String,
    tasks Array(String) CODEC(ZSTD(1)),
    digest UInt64 MATERIALIZED cityHash64(owner, witness, tasks, occurred_at, renewed_at),
    occurred_at DateTime64(6, 'UTC'),
    renewed_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC'),
    stored_at DateTime('UTC') MATERIALIZED nowInBlock(),
    INDEX by_stored_at stored_at TYPE minmax GRANULARITY 1,
    INDEX has_user_id user_ids TYPE bloom_filter(0.00001)
) ENGINE = ReplacingMergeTree(revision)
ORDER BY unit_id
TTL toDateTime(renewed_at) + toIntervalDay(90)
SETTINGS index_granularity = 256
COMMENT 'events_retention_days';

-- The kind of each task. A task that moves to another kind or day leaves a row behind that is no member.
CREATE TABLE IF NOT EXISTS kind_members (
    day Date MATERIALIZED toDate(occurred_at),
    kind_id LowCardinality(String),
    unit_id String,
    number UInt8, -- of the task in its run
    is_member Bool,
    goal_id LowCardinality(String), -- a hash of the tools that changed something
    outcome LowCardinality(String),
    has_calls Bool,
    digest UInt64,
    occurred_at DateTime64(6, 'UTC'),
    renewed_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC'),
    stored_at DateTime('UTC') MATERIALIZED nowInBlock(),
    INDEX by_stored_at stored_at TYPE minmax GRANULARITY 1,
    INDEX has_unit_id unit_id TYPE bloom_filter(0.001)
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (day, kind_id, unit_id, number)
TTL toDateTime(renewed_at) + toIntervalDay(90)
SETTINGS index_granularity = 1024
COMMENT 'events_retention_days';

-- Sums over `kind_members`. Only a day's latest revision counts, and each revision has a row with no kind.
CREATE TABLE IF NOT EXISTS daily_tasks (
    day Date,
    kind_id LowCardinality(String),
    goal_id LowCardinality(String),
    outcome LowCardinality(String),
    has_calls Bool,
    renewed_on Date,
    task_count UInt64,
    digest_sum UInt64,
    earliest DateTime64(6, 'UTC'),
    renewed_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC'),
    stored_at DateTime('UTC') MATERIALIZED nowInBlock()
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (day, kind_id, goal_id, outcome, has_calls, renewed_on)
TTL toDateTime(renewed_at) + toIntervalDay(90)
COMMENT 'events_retention_days';

CREATE TABLE IF NOT EXISTS kind_names (
    kind_id String,
    name String,
    unit_ids Array(String), -- the runs whose words it has
    renewed_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(revision)
ORDER BY kind_id
TTL toDateTime(renewed_at) + toIntervalDay(90)
COMMENT 'events_retention_days';

-- An operator renamed the kind or, where the name is empty, merged another into it.
CREATE TABLE IF NOT EXISTS kind_decisions (
    kind_id String,
    name String,
    decided_at DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree
ORDER BY (kind_id, decided_at);

CREATE OR REPLACE VIEW task_kinds AS
SELECT kind_id, multiIf(given != '', given, learned != '', learned, 'unnamed') AS name, tasks, first_at
FROM (
    SELECT toString(kind_id) AS kind_id, sum(task_count) AS tasks, min(earliest) AS first_at FROM daily_tasks FINAL
    WHERE (day, revision) IN (SELECT day, max(revision) FROM daily_tasks GROUP BY day) AND task_count > 0
    GROUP BY kind_id
) AS counted
LEFT JOIN (SELECT kind_id, name AS learned FROM kind_names FINAL) AS names USING kind_id
LEFT JOIN (
    SELECT kind_id, argMax(name, decided_at) AS given FROM kind_decisions WHERE name != '' GROUP BY kind_id
) AS decisions USING kind_id;

-- A run has the kind of its first task.
CREATE OR REPLACE VIEW runs AS
SELECT trace_id, user_id, segment, started_at, task_id, task_kind, model, agent_version, outcome, outcome_source,
    reward, steps, errors, input_tokens, output_tokens, cached_tokens, reasoning_tokens, cost, seconds, advice_arm
FROM run_rows FINAL
LEFT JOIN (
    SELECT unit_id AS trace_id, toString(argMax(kind_id, revision)) AS task_kind FROM kind_members FINAL
    WHERE is_member AND number = 0 GROUP BY unit_id
) AS kinds USING trace_id;

-- Procedures quoted single requests, and rules were lines of system prompts. Both stay in `knowledge_history`, and
-- the next run learns procedures anew. What an operator has worded or pinned stays current.
INSERT INTO knowledge_entries
SELECT * REPLACE ('withdrawn' AS status, now64(6) AS revision) FROM (
    SELECT * FROM knowledge_entries FINAL
    WHERE status = 'current'
        AND knowledge_id IN (SELECT knowledge_id FROM knowledge_claims WHERE startsWith(unit_id, 'learned:'))
        AND knowledge_id NOT IN (SELECT knowledge_id FROM knowledge_decisions WHERE action IN ('edit', 'pin'))
);

INSERT INTO knowledge_claims
SELECT * REPLACE ('rejected' AS stance, addMicroseconds(revision, 1) AS revision) FROM (
    SELECT * FROM (
        SELECT * FROM knowledge_claims WHERE startsWith(unit_id, 'learned:')
        ORDER BY revision DESC LIMIT 1 BY knowledge_id, unit_id
    )
    WHERE stance = 'supports'
);

ALTER TABLE procedure_rows ADD COLUMN IF NOT EXISTS kind_id String;

CREATE OR REPLACE VIEW procedures AS
SELECT knowledge_id, text, tools, successes, failures, unknown, rule_ids, pitfall_ids, updated_at, kind_id AS task_kind
FROM procedure_rows FINAL
INNER JOIN (
    SELECT knowledge_id, text, updated_at FROM knowledge WHERE knowledge_id IN (SELECT knowledge_id FROM procedure_rows)
) AS entries USING knowledge_id;

-- An entry as some version of the playbook words it. Erasing the entry or one of the runs takes it out of all versions.
CREATE TABLE IF NOT EXISTS playbook_items (
    item_id String,
    knowledge_id String,
    kind_id String,
    kind_name String,
    tools Array(String),
    text String,
    unit_ids Array(String),
    renewed_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(revision)
ORDER BY item_id
TTL toDateTime(renewed_at) + toIntervalDay(90)
COMMENT 'events_retention_days';

CREATE TABLE IF NOT EXISTS playbook_versions (
    number UInt32,
    item_ids Array(String),
    created_at DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(created_at)
ORDER BY number;

-- An operator holds the playbook at this version or, with 0, lets it follow the latest.
CREATE TABLE IF NOT EXISTS playbook_holds (
    number UInt32,
    decided_at DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree
ORDER BY decided_at;

CREATE OR REPLACE VIEW playbook AS
WITH (SELECT argMax(number, decided_at) FROM playbook_holds) AS held, (SELECT max(number) FROM playbook_versions) AS latest
SELECT concat('v', toString(number)) AS version, created_at, length(item_ids) AS items,
    toBool(assumeNotNull(number = if(held > 0, held, latest))) AS is_active
FROM playbook_versions FINAL;

-- `run_tasks` is made from the runs, and takes the place of these.
DROP TABLE IF EXISTS call_sequences;
DROP TABLE IF EXISTS action_roles;
DROP TABLE IF EXISTS task_runs;
