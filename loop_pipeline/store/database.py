"""Statements against one database: of the embedded engine, of a server, or of one of several replicas."""

import re
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import accumulate, chain, groupby
from operator import methodcaller
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

import orjson
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import quote_identifier
from clickhouse_connect.driver.exceptions import ClickHouseError
from clickhouse_connect.driver.external import ExternalData
from tenacity import Retrying, retry, retry_if_exception_type, stop_after_delay, wait_random

from loop_pipeline.errors import InvalidInput, Outage
from loop_pipeline.settings import Settings
from loop_pipeline.store.connection import (
    CONNECTION_LOST,
    IS_BEHIND,
    AwaitsQuorum,
    Busy,
    QueryFailed,
    Server,
    Unreachable,
    Url,
    connect,
    parse_url,
    refusal,
)
from loop_pipeline.store.embedded.engine import Engine

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T")

_FIELD_BYTES = 50_000  # the server takes 128 KiB in one parameter, and escapes can double a text
_WAIT_SECONDS, _MUTATION_WAIT_SECONDS = 300, 24 * 3600
_CACHE_SECONDS = 5  # rows also expire, and a process may die between a write and its note


class Database:
    """Runs SQL with bound parameters (`{name:Type}`). Threads may share one.

    A parameter that is a `set` of strings travels as a temporary table with the column `value`, so it has no size
    limit and still uses the primary key: `store.query("... WHERE trace_id IN traces", traces={"t1", "t2"})`.

    A statement that loses the embedded engine, or one of several replicas, is sent again, so writes must be safe to
    repeat. `servers` takes the place of those in LOOP_CLICKHOUSE_URL.
    """

    def __init__(self, settings: Settings, servers: Sequence[Server] = ()) -> None:
        self.settings = settings
        self._given = servers
        self.log_comment = ""  # shows in system.query_log; the assets put their run and name here
        self._clients: dict[int, Client] = {}  # by how long they wait for an answer
        self._cache: tuple[object, dict[object, Any]] = None, {}

    @cached_property
    def url(self) -> Url | None:
        """None for the embedded engine."""
        url = self.settings.clickhouse_url
        return parse_url(url.get_secret_value(), self.settings.project) if url else None

    @cached_property
    def replicas(self) -> list["Database"]:
        """On a cluster, each of the servers that this chooses among."""
        return [Database(self.settings, [server]) for server in self._servers]

    def query(self, sql: str, /, **params: Any) -> list[dict[str, Any]]:
        return self._call(lambda client: list(client.query(**self._bind(sql, params)).named_results()))

    def rows(self, record: Callable[..., T], sql: str, /, **params: Any) -> list[T]:
        """The result as typed records, whose fields are named like the columns."""
        return [record(**row) for row in self.query(sql, **params)]

    def column(self, sql: str, /, **params: Any) -> list[Any]:
        return self._call(lambda client: [row[0] for row in client.query(**self._bind(sql, params)).result_rows])

    def value(self, sql: str, /, **params: Any) -> Any:
        """The first column of the first row, or None where there is no row."""
        return next(iter(self.column(sql, **params)), None)

    def frame(self, sql: str, /, **params: Any) -> "DataFrame":
        """The result as a data frame, which has its columns even with no rows. The statement can change nothing."""
        from pandas import DataFrame

        bound = self._bind(sql, params)
        bound["settings"]["readonly"] = 1
        table = self._call(lambda client: client.query(**bound))
        if not (columns := table.column_names):  # with no rows, the server's binary format has no header either
            body = self._call(lambda client: client.raw_query(**bound, fmt="JSONCompactEachRowWithNames"))
            columns = orjson.loads(body.partition(b"\n")[0] or "[]")
        return DataFrame(table.result_rows, columns=columns)

    def stream(self, sql: str, /, **params: Any) -> Iterator[dict[str, Any]]:
        """Rows of a result too large to hold. Read on promptly: the server hangs up on a stalled reader."""
        with self._call(lambda client: client.query_rows_stream(**self._bind(sql, params))) as rows:
            try:
                for row in rows:
                    yield dict(zip(rows.source.column_names, row, strict=True))
            except CONNECTION_LOST as error:
                raise self._unreachable() from error

    def read_only(self, sql: str) -> list[dict[str, Any]]:
        """Run a user's own statement. The server refuses any that would change something."""
        sql = self._for_layout(sql)
        body = self._call(lambda client: client.raw_query(sql, fmt="JSONEachRow", settings=_READ_ONLY))
        try:
            return [orjson.loads(line) for line in body.splitlines()]
        except orjson.JSONDecodeError:
            raise InvalidInput("The result is not text. Leave out FORMAT, and wrap binary values in hex().") from None

    def execute(self, sql: str, /, **params: Any) -> None:
        """Run a statement that changes something, and wait for it: a mutation of a large table takes hours."""
        self._write(lambda client: client.raw_query(**self._bind(sql, params)), wait=_MUTATION_WAIT_SECONDS)

    @retry(retry=retry_if_exception_type(Busy), wait=wait_random(0.01, 0.1))
    def change_schema(self, sql: str) -> None:
        """One such statement at a time, on a server: two that rename a column at once can wait for each other for ever.

        The lock is the query's id, which no two running queries may share, so it needs no release after a crash.
        """
        settings = {"query_id": "loop-pipeline-migration"}
        self._call(lambda client: client.raw_query(sql, settings=settings), wait=_MUTATION_WAIT_SECONDS)

    def on_all_nodes(self, sql: str, /, **params: Any) -> list[dict[str, Any]]:
        """For system tables, which describe one server: the rows from each that is up, in each of our databases."""
        return self.query(sql, **params)

    def insert(self, table: str, rows: Iterable[object], *, coalesce: bool = False) -> None:
        """Stores dataclasses or dicts, and returns once they are on disk. Columns left out get their defaults.

        With `coalesce`, the server gathers small concurrent inserts into one part before it answers.
        """
        if rows := list(rows):
            self._send_rows(table, rows, coalesce)

    def _send_rows(self, table: str, rows: list[Any], coalesce: bool, statement: str = "") -> None:
        body = orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY)  # JSONEachRow also takes its rows as one array
        data = f"{statement} FORMAT JSONEachRow\n".encode() + body if statement else body
        settings = {"log_comment": self.log_comment} | (_COALESCE if coalesce else {})
        send = self._call if coalesce else self._write
        send(lambda client: client.raw_insert("" if statement else table, None, data, settings, "JSONEachRow"))

    def export(self, source: str, columns: Sequence[str]) -> Iterator[bytes]:
        """Rows in ClickHouse's own format, for `load`. `source` is SQL of ours."""
        sql = f"SELECT {', '.join(map(quote_identifier, columns))} FROM {source}"
        with self._call(lambda client: client.raw_stream(sql, fmt="Native"), wait=_MUTATION_WAIT_SECONDS) as rows:
            try:
                yield from iter(partial(cast(BinaryIO, rows).read, 1 << 20), b"")
            except CONNECTION_LOST as error:
                raise Outage(f"ClickHouse broke off while it sent {source}. Its log may say why.") from error

    def load(self, table: str, columns: Sequence[str], chunks: Iterable[bytes]) -> None:
        """Store what `export` gave, the server's own stamps included. A stream cannot be sent twice."""
        rest = iter(chunks)
        if first := next(rest, b""):
            body = (chunk for chunk in chain([first], rest))  # the client streams only a generator
            send = methodcaller("raw_insert", table, columns, body, dict(_LOAD), "Native")
            self._write(send, restarts=0, wait=_MUTATION_WAIT_SECONDS)

    def sizes(self, tables: Iterable[str]) -> dict[str, tuple[int, ...]]:
        """Each table's stored rows, then other figures that any insert, merge or deletion moves. It reads no table."""
        return {name: tuple(figures) for name, figures in self.column(_SIZES, tables=sorted(tables))}

    def cached(self, read: Callable[..., T], *args: Hashable) -> T:
        """`read(*args)`, or its last result if no process has written since. Coalesced inserts do not count.

        Only the embedded engine can tell that with no query. A server is read each time.
        """
        if self.url:
            return read(*args)
        state = Engine(self.settings.home).last_write(), time.monotonic() // _CACHE_SECONDS
        seen, results = self._cache
        if seen != state:
            self._cache = _, results = state, {}
        if (read, args) not in results:
            results[read, args] = read(*args)
        return cast(T, results[read, args])

    def now(self) -> datetime:
        """The server's clock: the only one that all workers share."""
        return self.value("SELECT now64(6, 'UTC')")

    def _bind(self, sql: str, params: Mapping[str, Any]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        tables = None
        for name, value in params.items():
            if isinstance(value, set | frozenset):
                tables = tables or ExternalData()
                data = orjson.dumps({"value": list(value)})
                tables.add_file(file_name=name, data=data, fmt="JSONColumns", structure="value String")
            elif isinstance(value, datetime):  # the client would drop the microseconds
                values[name] = value.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
            elif isinstance(value, list) and len(pieces := _pieces(value)) > 1:
                named = {f"{name}__{number}": piece for number, piece in enumerate(pieces)}
                joined = ", ".join(rf"{{{piece}:\1}}" for piece in named)
                sql, values = re.sub(rf"\{{{name}:([^}}]+)}}", f"arrayConcat({joined})", sql), values | named
            else:
                values[name] = value
        settings = {"log_comment": self.log_comment}
        return {"query": self._for_layout(sql), "parameters": values, "external_data": tables, "settings": settings}

    def _for_layout(self, sql: str) -> str:
        return sql

    def _write(self, action: Callable[[Client], object], restarts: int = 2, wait: int = _WAIT_SECONDS) -> None:
        try:
            self._call(action, restarts, wait)
        finally:
            if not self.url:
                Engine(self.settings.home).note_write()

    def _call(self, action: Callable[[Client], T], restarts: int = 2, wait: int = _WAIT_SECONDS) -> T:
        return _UNTIL_QUORUM.copy()(lambda: self._attempt(action, restarts, wait))

    def _attempt(self, action: Callable[[Client], T], restarts: int, wait: int) -> T:
        try:
            client = self._clients[wait] = self._clients.get(wait) or self._connect(wait)
            return action(client)
        except CONNECTION_LOST as error:
            self._clients.clear()
            connect.cache_clear()
            if not restarts or (self.url and len(self._servers) == 1):
                raise self._unreachable() from error
            return self._attempt(action, restarts - 1, wait)
        except ClickHouseError as error:
            if isinstance(refused := refusal(error), AwaitsQuorum) and not restarts:  # a stream cannot be sent again
                raise QueryFailed(str(refused)) from None
            raise refused from None

    @cached_property
    def _servers(self) -> Sequence[Server]:
        assert self.url
        return self._given or self.url.servers

    def _connect(self, wait: int) -> Client:
        if not self.url:
            address = Engine(self.settings.home).ensure_running(self.settings.engine_idle_minutes)
            return connect(parse_url(address.url, self.settings.project).servers[0], wait, compress=False)
        if not self.url.cluster:
            return connect(self._servers[0], wait, compress=True)
        for server in self._servers:
            with suppress(*CONNECTION_LOST):
                client = connect(server, wait, compress=True, sharded=True)
                if len(self._servers) == 1 or not client.command(IS_BEHIND):
                    return client
        raise self._unreachable()

    def _unreachable(self) -> Outage:
        if not self.url:
            return Outage(
                f"The embedded ClickHouse keeps failing. Read {Engine(self.settings.home).folder}/engine.log."
            )
        servers = " or ".join(map(str, self._servers))
        runs = "one runs and is up to date" if len(self._servers) > 1 else "it runs"
        return Unreachable(
            f"Cannot reach ClickHouse at {servers}. Check that {runs}, "
            "and that LOOP_CLICKHOUSE_URL names its HTTP port."
        )


_UNTIL_QUORUM = Retrying(
    retry=retry_if_exception_type(AwaitsQuorum), wait=wait_random(0.01, 0.2), stop=stop_after_delay(60), reraise=True
)
_SIZES = """
SELECT (name, [total_rows, total_bytes, total_bytes_uncompressed, parts]) FROM system.tables
WHERE database = currentDatabase() AND name IN {tables:Array(String)}
"""
_LOAD = {"insert_allow_materialized_columns": 1, "max_partitions_per_insert_block": 0}
_COALESCE = {"async_insert": 1, "wait_for_async_insert": 1, "async_insert_busy_timeout_min_ms": 5}
_COALESCE["insert_quorum_parallel"] = 1  # the server refuses such an insert with a quorum otherwise
_READ_ONLY = {"readonly": 1, "output_format_json_quote_64bit_integers": 0, "date_time_output_format": "iso"}


def _pieces(values: list[Any]) -> list[list[Any]]:
    """A list in pieces that each fit one parameter."""
    ends = accumulate(len(str(value).encode()) + 4 for value in values)
    pieces = groupby(zip(values, ends, strict=True), key=lambda pair: pair[1] // _FIELD_BYTES)
    return [[value for value, _ in piece] for _, piece in pieces]
