"""The client, with a way to work on the store directly. It imports the pipeline only when it does."""

from typing import TYPE_CHECKING, Any

import loop_client
from loop_client.remote import Remote
from loop_pipeline.errors import InvalidInput

if TYPE_CHECKING:
    from pandas import DataFrame

    from loop_pipeline.settings import Settings


class Loop(loop_client.Loop):
    """`Loop()` works on the store that the environment names. `Loop(url=...)` makes the same calls over HTTP."""

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        project: str | None = None,
        settings: "Settings | None" = None,
    ) -> None:
        if url is not None:
            super().__init__(url, token=token, project=project)
            return
        from loop_pipeline.service import Service
        from loop_pipeline.settings import Settings

        if settings and project not in (None, settings.project):
            raise InvalidInput("Name the project in the settings, or give no settings.")
        self._use(Service(settings or (Settings(project=project) if project else Settings())))

    def query(self, sql: str, /, **params: Any) -> "DataFrame":
        """Run read-only SQL on the store, with `{name:Type}` bound to `params`. Not over HTTP."""
        if isinstance(self._service, Remote):
            raise InvalidInput("The HTTP API runs no SQL. Use Loop() with LOOP_HOME or LOOP_CLICKHOUSE_URL set.")
        self.flush()
        return self._service.query(sql, params)
