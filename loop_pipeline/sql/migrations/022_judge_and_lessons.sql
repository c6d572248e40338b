-- What each call to the LLM took, whether or not its reply was of use. The daily budget is counted here.
CREATE TABLE IF NOT EXISTS llm_calls (
    called_at DateTime64(6, 'UTC'),
    purpose LowCardinality(String), -- 'extraction', 'judge' or 'lessons'
    model LowCardinality(String),
    prompt_tokens UInt32,
    reply_tokens UInt32
) ENGINE = ReplacingMergeTree
ORDER BY (called_at, purpose)
TTL toDateTime(called_at) + toIntervalDay(90)
COMMENT 'events_retention_days';

-- The judge's verdict on each run. A run whose outcome is known has one too, which is how the judge is checked.
CREATE TABLE IF NOT EXISTS verdict_rows (
    trace_id String,
    band UInt8, -- 1 surely failed, 2 likely failed, 3 likely succeeded, 4 surely succeeded; 0 for no verdict
    score Float32,
    reason String,
    judge LowCardinality(String), -- 'classifier' or the LLM's name
    labels UInt32, -- how many known outcomes there were to learn from
    known LowCardinality(String), -- the run's own outcome
    counts Bool, -- toward advice and datasets
    started_at DateTime64(6, 'UTC'),
    renewed_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC'),
    stored_at DateTime('UTC') MATERIALIZED nowInBlock(),
    INDEX by_stored_at stored_at TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(revision)
ORDER BY trace_id
TTL toDateTime(renewed_at) + toIntervalDay(90)
SETTINGS index_granularity = 1024
COMMENT 'events_retention_days';

CREATE OR REPLACE VIEW judged_outcomes AS
SELECT trace_id, started_at, if(band > 2, 'success', 'failure') AS outcome, score, reason, judge,
    known AS known_outcome, counts
FROM verdict_rows FINAL WHERE band > 0;

-- How the LLM worded a rule that a kind's runs bear out. The text is empty where it saw no lesson in the rule.
CREATE TABLE IF NOT EXISTS lesson_wordings (
    knowledge_id String,
    text String,
    model LowCardinality(String),
    unit_ids Array(String), -- the runs whose words the LLM may have seen
    renewed_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(revision)
ORDER BY knowledge_id
TTL toDateTime(renewed_at) + toIntervalDay(90)
COMMENT 'events_retention_days';

CREATE TABLE IF NOT EXISTS lesson_rows (
    knowledge_id String,
    kind_id String,
    helped UInt32, -- runs that followed it and succeeded
    harmed UInt32, -- followed it and failed
    failed_without UInt32,
    succeeded_without UInt32,
    renewed_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(revision)
ORDER BY knowledge_id
TTL toDateTime(renewed_at) + toIntervalDay(90)
COMMENT 'events_retention_days';

CREATE OR REPLACE VIEW lessons AS
SELECT knowledge_id, text, kind_id AS task_kind, helped, harmed, failed_without, succeeded_without, source_trace_ids,
    updated_at
FROM lesson_rows FINAL
INNER JOIN (
    SELECT knowledge_id, text, source_trace_ids, updated_at FROM knowledge
    WHERE knowledge_id IN (SELECT knowledge_id FROM lesson_rows)
) AS entries USING knowledge_id;
