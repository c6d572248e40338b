"""The Dagster code location."""

import dagster as dg

from loop_pipeline.defs.location import build_definitions
from loop_pipeline.defs.projects import project_definitions
from loop_pipeline.defs.resources import ChatResource, DatasetsResource, EmbedderResource, StoreResource

__all__ = ["ChatResource", "DatasetsResource", "EmbedderResource", "StoreResource", "build_definitions", "defs"]

defs = dg.Definitions.merge(build_definitions(), project_definitions(), dg.Definitions(executor=dg.in_process_executor))
