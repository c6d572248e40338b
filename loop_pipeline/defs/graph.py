"""The assets of `assets/` under a key prefix, with the partitions and code versions that the settings give them."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from loop_pipeline.defs.assets import logs, retrieval, runs, training, tuning
from loop_pipeline.defs.checks import WORK_CHECKS, Check
from loop_pipeline.defs.incremental import AssetNode, Work
from loop_pipeline.defs.metadata import as_table
from loop_pipeline.defs.resources import LoopResource
from loop_pipeline.store import Store

GROUPS = [logs, runs, retrieval, tuning, training]
"""Upstream first, as are the assets within each."""
ASSETS = list(
    {each: None for group in GROUPS for each in vars(group).values() if isinstance(each, dg.AssetsDefinition)}
)
_WORK: dict[str, Work] = {name: work for group in GROUPS for name, work in group.WORK.items()}
_OWN_CHECKS: dict[str, Sequence[Check]] = {name: checks for group in GROUPS for name, checks in group.CHECKS.items()}


class AssetGraph:
    """Names are given without the key prefix."""

    def __init__(self, loop: LoopResource, key_prefix: Sequence[str] = ()) -> None:
        self.loop, self.settings, self._prefix = loop, loop.settings(), list(key_prefix)
        self.days = dg.DailyPartitionsDefinition(start_date=self.settings.partitions_start.isoformat(), end_offset=1)
        self.nodes: dict[dg.AssetKey, AssetNode] = {}
        self.checks: dict[dg.AssetKey, list[Check]] = {}
        for asset in ASSETS:
            for spec in asset.specs:
                name, work = spec.key.path[-1], _WORK.get(spec.key.path[-1], Work())
                self.nodes[self.key(name)] = AssetNode(self._configured(spec, work), work, loop)
                common = WORK_CHECKS if work.build_stages and work.output else []
                self.checks[self.key(name)] = [*common, *_OWN_CHECKS.get(name, ())]

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([*self._prefix, name])

    def node(self, name: str) -> AssetNode:
        return self.nodes[self.key(name)]

    def incremental(self) -> list[AssetNode]:
        """The assets that have stages. A sensor watches each."""
        return [node for node in self.nodes.values() if node.work.build_stages]

    def assets(self) -> list[dg.AssetsDefinition]:
        """Dagster's own `key_prefix` would leave the names of ops, which must not clash with another project's."""
        policy = dg.BackfillPolicy(self.settings.backfill_days_per_run)
        return [
            dg.AssetsDefinition(
                node_def=asset.op.with_replaced_properties(self.key(asset.op.name).to_python_identifier()),
                keys_by_input_name={name: self.key(key.path[-1]) for name, key in asset.keys_by_input_name.items()},
                keys_by_output_name={name: self.key(key.path[-1]) for name, key in asset.keys_by_output_name.items()},
                specs=[self.node(spec.key.path[-1]).spec for spec in asset.specs],
                can_subset=asset.can_subset,
                backfill_policy=policy if asset.partitions_def else None,
            )
            for asset in ASSETS
        ]

    def _configured(self, spec: dg.AssetSpec, work: Work) -> dg.AssetSpec:
        """An asset's code version is the recipes of its stages, which name the models that the settings choose."""
        stages, metadata = work.stages(Store(self.settings), self.loop), dict[str, Any]()
        if build := work.build_stages:
            watches = [{"stage": stage.name, "watches": ", ".join(stage.tables)} for stage in stages]
            metadata = {"calls": f"{build.__module__}.{build.__name__}", "stages": as_table(watches)}
        recipes = dict.fromkeys(stage.recipe for stage in stages if stage.recipe not in ("*", "1"))
        return spec.replace_attributes(
            key=self.key(spec.key.path[-1]),
            deps=[self.key(dep.asset_key.path[-1]) for dep in spec.deps],
            code_version=" + ".join(recipes) or "1",
            partitions_def=self.days if spec.partitions_def else None,
            metadata={**spec.metadata, **metadata},
        )
