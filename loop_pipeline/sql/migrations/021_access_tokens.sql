-- The tokens of this project. A revoked one loses its hash.
CREATE TABLE IF NOT EXISTS access_tokens (
    token_id String,
    secret_hash String,
    role LowCardinality(String),
    name String,
    created_at DateTime64(6, 'UTC'),
    revision DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(revision)
ORDER BY token_id;
