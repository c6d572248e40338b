"""Builds a dataset version from the stored parts, and makes it the latest.

A build plans the shards, writes those that changed, and then joins them into whole files or lists them in a manifest.
"""

from collections import Counter
from pathlib import Path

from loop_pipeline.datasets.plan import Shard, plan
from loop_pipeline.datasets.versions import LATEST, Destination, remove_versions
from loop_pipeline.datasets.writers.files import write_shard, write_version
from loop_pipeline.datasets.writers.manifest import Manifest
from loop_pipeline.datasets.writers.options import MANIFEST, DatasetOptions
from loop_pipeline.engine.stage import Report
from loop_pipeline.errors import Outage
from loop_pipeline.hashing import content_id
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.connection import ErasedDuringWork
from loop_pipeline.store.fence import fenced
from loop_pipeline.store.tables.training import LOGGED_PARTS

# The unit is the destination. Sensors ask every few seconds, so this reads no parts, only when each source last wrote.
# The destination's own row is always fresh: that is how a change of settings, an erasure, a deleted folder or a day's
# expiry makes work without any new row.
DATASET_INPUT = """
WITH changes AS (
    SELECT cityHash64(origin, max(changed_at)) AS item, max(changed_at) AS last FROM dataset_changes
    WHERE origin IN {origins:Array(String)} GROUP BY origin
)
SELECT {destination:String} AS unit_id, item, toDate(last) AS day, last AS stored_at FROM changes
UNION ALL
SELECT {destination:String},
    cityHash64(
        {options:String},
        if({absent:Bool} AND builds > 0, toString(last), ''),
        if({expires:Bool}, toString(toDate(now('UTC'))), ''),
        assumeNotNull((SELECT cityHash64(count(), max(forgotten_at)) FROM forgotten WHERE kind = 'unit'))
    ),
    toDate(now('UTC')), now64(6, 'UTC')
FROM (SELECT count() AS builds, max(read_at) AS last FROM dataset_builds WHERE destination = {destination:String})
WHERE builds > 0 OR (SELECT count() FROM changes) > 0
"""
_NEWEST = "SELECT argMax(version, read_at) FROM dataset_builds WHERE destination = {destination:String}"
_TRIES = 5


def input_params(options: DatasetOptions, destination: Destination) -> dict[str, object]:
    return {
        "origins": [source.origin for source in options.sources],
        "expires": any(source.table is LOGGED_PARTS for source in options.sources),
        "destination": destination.id,
        # Sensors ask every few seconds, which is too often for an object store.
        "absent": "://" not in destination.url and not Path(destination.url, LATEST, MANIFEST).expanduser().exists(),
        "options": content_id(options.describe(), options.settings.datasets_layout),
    }


def build_dataset(store: Store, settings: Settings, destination: Destination | None = None) -> Report:
    """Any failure is the destination's or the store's, so it fails the run and sets nothing aside."""
    options, destination, tries = DatasetOptions.of(settings), destination or Destination(settings), 0
    while True:
        try:
            return fenced(store, lambda: _build(store, options, destination))
        except Outage:
            raise
        except Exception as error:  # each fsspec backend has errors of its own
            tries += 1
            if not isinstance(error, FileNotFoundError) or tries == _TRIES:
                cure = "Check LOOP_DATASETS_URL, the rights there and the free space."
                raise Outage(f"Cannot write the dataset to {destination.root}: {error}. {cure}") from error


def _build(store: Store, options: DatasetOptions, destination: Destination) -> Report:
    read_at, counts, cache = store.now(), Counter[str](), destination.cache
    if not (shards := plan(store, options)) and not store.value(_NEWEST, destination=destination.id):
        return Report()
    joins = options.settings.datasets_layout == "files"
    written = _write_shards(store, options, shards, cache if joins else destination.shards, counts)
    with destination.staging() as folder:
        manifest = write_version(folder, written, options, Path(cache.root) if joins else None)
        counts["new_versions"] = int(destination.publish(folder, manifest["version"]))
    if not joins and written.keys() - set(destination.shards.versions()):
        raise FileNotFoundError("a shard was pruned during the build")
    try:
        built = {"destination": destination.id, "version": manifest["version"], "read_at": read_at}
        store.insert("dataset_builds", [built])
    except ErasedDuringWork:  # `forget` may have looked for its traces before these files were there
        remove_versions(destination, [manifest["version"]] * counts["new_versions"])
        cache.remove(written)
        raise
    cache.remove(set(cache.versions()) - (written.keys() if joins else set()))
    for place in (destination, destination.shards, cache):
        place.tidy()
    # Another builder may have read newer input, and finish before or after this one.
    pointed = None
    while (newest := store.value(_NEWEST, destination=destination.id)) != pointed:
        destination.point_latest(pointed := newest)
    return Report(Counter(manifest["counts"] | counts))


def _write_shards(
    store: Store, options: DatasetOptions, shards: list[Shard], place: Destination, counts: Counter[str]
) -> dict[str, Manifest]:
    """Write the shards that are not in the place yet. Gives the manifests of all, by name."""
    manifests = {}
    for shard in shards:
        if not (manifest := place.whole(shard.name(options))):
            with place.staging() as folder:
                manifest = write_shard(folder, shard.read(store, options), options)
                place.publish(folder, shard.name(options))
            counts["shards_written"] += 1
        manifests[shard.name(options)] = manifest
    return manifests
