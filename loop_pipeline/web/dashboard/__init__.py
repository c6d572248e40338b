"""The operator's pages: how the agent and search are doing, what the store knows, and the forms that change either."""

from collections.abc import Callable

from fastapi import APIRouter

from loop_pipeline.service import Service
from loop_pipeline.web.dashboard import forms, knowledge, outcomes, retrieval, try_search
from loop_pipeline.web.pages import PageRoute


def router(service: Callable[[], Service]) -> APIRouter:
    routes = APIRouter(route_class=PageRoute, include_in_schema=False)
    for part in (outcomes, retrieval, knowledge, try_search, forms):
        part.add_routes(routes, service)
    return routes
