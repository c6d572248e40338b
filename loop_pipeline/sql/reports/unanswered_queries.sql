/* The queries that found nothing, or whose answer was rejected, the most frequent first: what the knowledge lacks. One
   that was since accepted, or whose answer used a hit, is left out. Case, width, spacing and closing punctuation don't
   make a query another. */
WITH ifNull(hits = 0, 0) OR ifNull(accepted = 0, 0) AS failed
SELECT
    argMax(query, (created_at, metric_id)) AS latest_wording,
    countIf(failed) AS searches,
    countIf(failed AND hits > 0) AS rejected,
    uniqExactIf(trace_id, failed) AS conversations,
    maxIf(created_at, failed) AS last_seen,
    if(uniqExact(user_id) = 1, any(user_id), '') AS only_user,
    groupUniqArrayArrayIf(retrieved_ids, failed) AS rejected_ids
FROM retrieval_metrics
GROUP BY replaceRegexpAll(lowerUTF8(normalizeUTF8NFKC(query)), '[\\s?!.。]+$|\\s+', '')
HAVING argMaxIf(failed, (created_at, metric_id), failed OR ifNull(accepted, 0) OR notEmpty(used_ids))
ORDER BY searches DESC, last_seen DESC
LIMIT 10000
