"""ClickHouse: the connection, the embedded engine, tables, migrations and backups."""

from loop_pipeline.settings import Settings
from loop_pipeline.store.client import Store
from loop_pipeline.store.migrations import migrate
from loop_pipeline.store.projects import create_project
from loop_pipeline.text.masking import mask_names

__all__ = ["Store", "open_store"]


def open_store(settings: Settings) -> Store:
    """Connect, starting the embedded engine and the project if need be, and bring the schema up to date.

    Every process that masks text opens a store first, so this is also where masking learns the settings. Only an
    explicit `false` turns it off again: a store that is opened with other settings must not unmask the first.
    """
    if "mask_names" in settings.model_fields_set:
        mask_names(settings.name_models if settings.mask_names else (), settings.not_names)
    create_project(settings)
    store = Store(settings)
    migrate(store)
    return store
