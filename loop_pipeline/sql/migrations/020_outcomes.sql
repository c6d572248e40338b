-- A hash of the user who rated a search, where that is not the user who made it.
ALTER TABLE metric_rows ADD COLUMN IF NOT EXISTS rater String;
ALTER TABLE query_votes ADD COLUMN IF NOT EXISTS rater String;
