"""Dagster's UI, through the requests that its pages make."""

from datetime import timedelta

import httpx

from loop_pipeline.engine.days import today

DAYS = [str(today() - timedelta(days=back)) for back in (3, 2, 1)]
QUICK = {
    "partitions_start": DAYS[0],
    "sensor_interval_seconds": 2,
    "retry_backoff_seconds": 1,
    "inbox_quiet_seconds": 1,
    **dict.fromkeys(["health_cron", "tuning_cron", "reconcile_cron"], "0 0 1 1 *"),
}
"""Settings under which the sensors act soon, and no schedule comes to their aid."""

_HTTP = httpx.Client(headers={"Connection": "close"})
_ASSETS = """{ assetNodes {
    assetKey { path }  staleStatus  partitionStats { numPartitions numMaterialized numFailed }
    assetChecksOrError { ... on AssetChecks { checks { name  executionForLatestMaterialization { status } } } }
} }"""
_DAYS = """query ($key: AssetKeyInput!, $days: [String!]) {
    assetNodeOrError(assetKey: $key) { ... on AssetNode { staleStatusByPartition(partitions: $days) } }
}"""
_LAUNCH = """mutation ($params: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $params) { ... on LaunchBackfillSuccess { backfillId } }
}"""


def ask(url, query, **variables):
    reply = _HTTP.post(f"{url}/graphql", json={"query": query, "variables": variables}, timeout=120).json()
    assert "errors" not in reply, reply
    return next(iter(reply["data"].values()))


def blemishes(url):
    """All that the asset graph and the partition pages show in another colour than green."""
    found = {}
    for node in ask(url, _ASSETS):
        name, days = node["assetKey"]["path"][-1], node["partitionStats"]
        if days and not days["numPartitions"]:
            continue
        found[name] = node["staleStatus"]
        if days and (days["numFailed"] or days["numMaterialized"] < days["numPartitions"]):
            found[name] = str(days)
        elif days:
            statuses = ask(url, _DAYS, key=node["assetKey"], days=DAYS)["staleStatusByPartition"]
            found |= {f"{name}/{day}": status for day, status in zip(DAYS, statuses, strict=True)}
        for check in node["assetChecksOrError"]["checks"]:
            found[f"{name}:{check['name']}"] = (check["executionForLatestMaterialization"] or {}).get("status")
    return {name: status for name, status in found.items() if status not in ("FRESH", "SUCCEEDED")}


def force_backfill(url, asset):
    """As the backfill dialog launches it, with the config that the manual gives. Returns its id."""
    config = "resources: {loop: {config: {force: true}}}"
    params = {"assetSelection": [{"path": [asset]}], "partitionNames": DAYS, "runConfigData": config}
    return ask(url, _LAUNCH, params=params)["backfillId"]


def backfill_job(url, job):
    """As the job's own page launches it. Returns its id."""
    [found] = ask(url, "{ repositoriesOrError { ... on RepositoryConnection { nodes { name location { name } } } } }")[
        "nodes"
    ]
    repository = {"repositoryName": found["name"], "repositoryLocationName": found["location"]["name"]}
    selector = {"partitionSetName": f"{job}_partition_set", "repositorySelector": repository}
    return ask(url, _LAUNCH, params={"selector": selector, "partitionNames": DAYS})["backfillId"]
