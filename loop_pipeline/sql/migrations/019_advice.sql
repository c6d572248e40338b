-- Lines of system prompts are no longer served. They stay in `knowledge_history`.
INSERT INTO knowledge_entries
SELECT * REPLACE ('withdrawn' AS status, now64(6) AS revision) FROM (
    SELECT * FROM knowledge_entries FINAL WHERE status = 'current' AND hasAll(tags, ['rule', 'operator'])
);
