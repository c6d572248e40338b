"""Puts the definitions together, alone or with those of another project."""

from collections.abc import Sequence

import dagster as dg

from loop_pipeline.defs.automation import build_automation
from loop_pipeline.defs.beside import keep_apart
from loop_pipeline.defs.checks import checks_step
from loop_pipeline.defs.graph import AssetGraph
from loop_pipeline.defs.resources import ChatResource, DatasetsResource, EmbedderResource, LoopResource, StoreResource
from loop_pipeline.engine.stage import Stage
from loop_pipeline.store import Store


def build_definitions(
    *,
    key_prefix: str | Sequence[str] = (),
    store: StoreResource | None = None,
    embedder: EmbedderResource | None = None,
    chat: ChatResource | None = None,
    datasets: DatasetsResource | None = None,
    beside: dg.Definitions | None = None,
) -> dg.Definitions:
    """All our definitions. They leave the choice of executor to the project that takes them in.

    With `beside`, that project's are merged in, and its jobs that select all assets go on selecting only its own.
    """
    graph = build_graph([key_prefix] if isinstance(key_prefix, str) else key_prefix, store, embedder, chat, datasets)
    checks = [checks_step(graph.nodes[key], own) for key, own in graph.checks.items() if own]
    assets = dg.Definitions(assets=graph.assets(), asset_checks=checks, resources={"loop": graph.loop})
    theirs = [keep_apart(beside, dg.AssetSelection.assets(*graph.nodes))] if beside else []
    return dg.Definitions.merge(*theirs, assets, build_automation(graph))


def stages_by_asset(store: Store) -> dict[str, list[Stage]]:
    """The stages of each incremental asset, upstream first."""
    return {
        node.key.path[-1]: node.stages_on(store)
        for node in build_graph(store=StoreResource(project=store.settings.project)).incremental()
    }


def build_graph(
    key_prefix: Sequence[str] = (),
    store: StoreResource | None = None,
    embedder: EmbedderResource | None = None,
    chat: ChatResource | None = None,
    datasets: DatasetsResource | None = None,
) -> AssetGraph:
    loop = LoopResource(
        store=store or StoreResource(),
        embedder=embedder or EmbedderResource(),
        chat=chat or ChatResource(),
        datasets=datasets or DatasetsResource(),
    )
    return AssetGraph(loop, key_prefix)
