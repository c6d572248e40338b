"""Projects. Each has a database and a folder of its own, so nothing of one can reach another."""

import re
import shutil

from loop_pipeline.errors import InvalidInput
from loop_pipeline.settings import Settings
from loop_pipeline.settings.pipeline import DEFAULT_PROJECT
from loop_pipeline.store.client import Store
from loop_pipeline.store.connection import database_of
from loop_pipeline.store.database import Database

_DATABASES = "SELECT name, toString(uuid) AS id, currentDatabase() AS base FROM system.databases ORDER BY name"
_LAST_WRITES = """
SELECT database, table, max(max_block_number) AS block, dateDiff('second', max(modification_time), now()) AS age
FROM system.parts WHERE active AND table IN {tables:Array(String)} GROUP BY database, table ORDER BY database, table
"""


class Projects:
    """Those of one store. It asks through the default project's database, which always exists."""

    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings.model_copy(update={"project": DEFAULT_PROJECT}))

    def ids(self) -> dict[str, str]:
        """By name, without the default project. One that was deleted and started again has another id."""
        rows = self._store.query(_DATABASES)
        return {name: row["id"] for row in rows if (name := _project_of(row["name"], row["base"]))}

    def last_writes(self, tables: list[str]) -> dict[str, list[tuple[str, int, int]]]:
        """By project: each table with a number that any insert raises, and the seconds since. It reads no table."""
        base, found = self._base(), dict[str, list[tuple[str, int, int]]]()
        for row in self._store.on_all_nodes(_LAST_WRITES, tables=tables):
            name = _project_of(row["database"].removesuffix("_shard"), base)
            found.setdefault(name, []).append((row["table"], row["block"], row["age"]))
        return found

    def create(self, project: str) -> None:
        if project not in self.ids():
            self._on_each_server("CREATE DATABASE IF NOT EXISTS {name:Identifier}", project)

    def delete(self, project: str) -> None:
        """The folder goes first, so that the same call finishes a deletion that was cut short."""
        if project == DEFAULT_PROJECT:
            raise InvalidInput("The default project cannot be deleted.")
        if project not in self.ids():
            raise InvalidInput(f"There is no project {project!r}. `loop projects list` shows them.")
        if (folder := self._store.settings.model_copy(update={"project": project}).folder).exists():
            shutil.rmtree(folder)
        self._on_each_server("DROP DATABASE IF EXISTS {name:Identifier} SYNC", project)

    def _base(self) -> str:
        return self._store.value("SELECT currentDatabase()")

    def _on_each_server(self, sql: str, project: str) -> None:
        name, cluster = database_of(project, self._base()), self._store.cluster
        if not cluster:
            return self._store.execute(sql, name=name)
        for server in reversed([server for replicas in cluster.servers for server in replicas]):
            for each in (f"{name}_shard", name):
                Database(self._store.settings, [server]).execute(sql, name=each)
        return None


def create_project(settings: Settings) -> None:
    if settings.project != DEFAULT_PROJECT:
        Projects(settings).create(settings.project)


def _project_of(database: str, base: str) -> str:
    found = re.fullmatch(rf"{re.escape(base)}__(\w+)__project", database)
    return found[1].replace("__", "-") if found else ""
