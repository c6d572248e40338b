-- Each trace as it was read. It expires with its oldest event, so that no text is kept longer than in `events`.
CREATE TABLE IF NOT EXISTS run_rows (
    trace_id String,
    user_id String,
    segment LowCardinality(String),
    task_id String,
    started_at DateTime64(6, 'UTC'),
    model LowCardinality(String),
    agent_version LowCardinality(String),
    outcome LowCardinality(String), -- 'success', 'failure' or 'unknown'
    outcome_source LowCardinality(String), -- 'reward', 'feedback', 'reaction' or ''
    reward Nullable(Float64),
    steps UInt32,
    errors UInt32,
    input_tokens Nullable(UInt64),
    output_tokens Nullable(UInt64),
    cached_tokens Nullable(UInt64),
    reasoning_tokens Nullable(UInt64),
    cost Nullable(Float64),
    seconds Nullable(Float64),
    advice_arm LowCardinality(String), -- 'advised', 'held_out' or ''
    reader LowCardinality(String), -- the version of the code that read it
    fingerprint UInt64, -- of the events that it was read from
    body String CODEC(ZSTD(1)), -- empty for a trajectory from a file, which imported_trajectories holds
    ingested_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC'),
    stored_at DateTime('UTC') MATERIALIZED nowInBlock(),
    INDEX by_stored_at stored_at TYPE minmax GRANULARITY 1,
    INDEX has_user_id user_id TYPE bloom_filter(0.00001)
) ENGINE = ReplacingMergeTree(revision)
ORDER BY trace_id
TTL toDateTime(ingested_at) + toIntervalDay(90)
SETTINGS index_granularity = 256
COMMENT 'events_retention_days';

CREATE VIEW IF NOT EXISTS runs AS
SELECT trace_id, user_id, segment, started_at, task_id, '' AS task_kind, model, agent_version, outcome, outcome_source,
    reward, steps, errors, input_tokens, output_tokens, cached_tokens, reasoning_tokens, cost, seconds, advice_arm
FROM run_rows FINAL;
