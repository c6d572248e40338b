-- A hash of the user who rated a search, where that is not the user who made it.
ALTER TABLE metric_rows ADD COLUMN IF NOT EXISTS rater String;
ALTER TABLE query_votes ADD COLUMN IF NOT EXISTS rater String;

-- The view `runs` in order of days, so that one day can be summed up without reading the others.
CREATE TABLE IF NOT EXISTS run_outcomes (
    day Date,
    trace_id String,
    is_current Bool, -- false where an earlier event has moved the run to another day
    started_at DateTime64(6, 'UTC'),
    task_kind LowCardinality(String),
    model LowCardinality(String),
    agent_version LowCardinality(String),
    segment LowCardinality(String),
    advice_arm LowCardinality(String),
    outcome LowCardinality(String),
    band UInt8, -- of the judge's verdict, or 0
    doubt Float32, -- how unsure that verdict is, up to 1, where the outcome is unknown
    steps UInt32,
    errors UInt32,
    input_tokens Nullable(UInt64),
    output_tokens Nullable(UInt64),
    cached_tokens Nullable(UInt64),
    cost Nullable(Float64),
    seconds Nullable(Float64),
    ingested_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC'),
    stored_at DateTime('UTC') MATERIALIZED nowInBlock(),
    INDEX by_stored_at stored_at TYPE minmax GRANULARITY 1,
    INDEX has_trace_id trace_id TYPE bloom_filter(0.001)
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (day, trace_id)
TTL toDateTime(ingested_at) + toIntervalDay(90)
SETTINGS index_granularity = 1024
COMMENT 'events_retention_days';

-- Sums over `run_outcomes`. Only a day's latest revision counts, and each revision has a row with no runs.
CREATE TABLE IF NOT EXISTS daily_outcomes (
    day Date,
    task_kind LowCardinality(String),
    model LowCardinality(String),
    agent_version LowCardinality(String),
    segment LowCardinality(String),
    advice_arm LowCardinality(String),
    outcome LowCardinality(String),
    ingested_on Date,
    run_count UInt64,
    band_counts Array(UInt64),
    step_sum UInt64,
    step_squares Float64,
    error_sum UInt64,
    timed_runs UInt64,
    second_sum Nullable(Float64),
    input_sum Nullable(UInt64),
    output_sum Nullable(UInt64),
    costed_runs UInt64,
    cost_sum Float64,
    cost_squares Float64,
    -- Of runs with tokens and no logged cost: uncached, cached and output tokens, and the products of each two.
    -- From these, any prices give the sum of the costs and of their squares.
    metered_runs UInt64,
    token_sums Array(Float64),
    token_products Array(Float64),
    earliest DateTime64(6, 'UTC'),
    renewed_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (day, task_kind, model, agent_version, segment, advice_arm, outcome, ingested_on)
TTL toDateTime(renewed_at) + toIntervalDay(90)
SETTINGS index_granularity = 1024
COMMENT 'events_retention_days';
