"""What LOOP_CLICKHOUSE_URL names, how to connect to it, and what its errors mean."""

import logging
import os
import re
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import clickhouse_connect
import urllib3
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError, StreamFailureError
from clickhouse_connect.driver.httputil import get_pool_manager

from loop_pipeline.errors import InvalidInput, LoopError, Outage
from loop_pipeline.settings.pipeline import DEFAULT_PROJECT

OLDEST_SERVER = (25, 8)
_WAITS = ("mutations_sync", "lightweight_deletes_sync", "alter_sync")
SESSION: dict[str, Any] = {
    "async_insert": 0,
    "date_time_input_format": "best_effort",
    "input_format_skip_unknown_fields": 0,
    "select_sequential_consistency": 1,  # a replica answers only once it has what the others acknowledged
    "insert_quorum_parallel": 0,  # or the one above has no effect
    "insert_deduplicate": 0,  # replicated tables would drop a block that equals an earlier one
    "deduplicate_insert": "disable",  # overrides the one above, from 26.2 on
    "join_use_nulls": 0,
    "apply_mutations_on_fly": 1,  # what `forget` erased is gone from results before its files are rewritten
    **dict.fromkeys(_WAITS, 1),  # for this replica. 2 waits for all, and so fails while one is down
}
_MAX_DELAY_SECONDS = 10  # well inside the checkpoints' overlap
_CLUSTER_SESSION = {
    "distributed_foreground_insert": 1,  # or the shards would get the rows after the insert has returned
    "prefer_global_in_and_join": 1,  # a subquery runs once, where all tables are known
    "distributed_product_mode": "global",
    "skip_unavailable_shards": 0,
    "load_balancing": "in_order",  # so that reads go where the writes went
    "max_replica_delay_for_distributed_queries": _MAX_DELAY_SECONDS,
    "fallback_to_stale_replicas_for_distributed_queries": 0,
}
IS_BEHIND = f"""
SELECT count() FROM system.replicas
WHERE database = currentDatabase() AND (is_readonly OR absolute_delay > {_MAX_DELAY_SECONDS})
"""
FENCE_REFUSAL = "overtaken by an erasure"
_WAITS_FOR_LIVE_REPLICAS = (26, 11)  # is what 3 means from this version on
CONNECTION_LOST = (OperationalError, StreamFailureError, urllib3.exceptions.HTTPError)
_ERROR_CODE = re.compile(r"[Cc]ode:? (\d+)")
_LOGIN_REFUSED = {192, 193, 194, 516}
_UNKNOWN_DATABASE, _DISK_FULL, _THROWN = 81, 243, 395
_PAST_A_LIMIT = {128, 131, 158, 159, 191, 241, 306, 307, 396}  # of size, rows, time, depth or memory
_BAD_VALUE = {6, 26, 27, 38, 41, 69, 70, 72, 117, 321, 349, 407, 457, 469}

# The client logs each lost connection just before it raises the error that we report.
logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)


class QueryFailed(Outage):
    """ClickHouse was reached, and refused a statement."""


class Unreachable(Outage):
    """No server answered."""


class Busy(QueryFailed):
    """A statement with the same id is still running."""


class AlreadyExists(QueryFailed):
    """There is a table or view of that name."""


class AwaitsQuorum(QueryFailed):
    """An earlier insert has not yet reached enough replicas, or this replica."""


class NotGranted(QueryFailed):
    """The user lacks a privilege."""


class ErasedDuringWork(Outage):
    """`loop forget` ran between some work's reading and its writing. Nothing of this insert was stored."""


class DataRefused(LoopError):
    """A statement failed for the size or the values of its own data. It is no outage: other data may well pass."""


@dataclass(frozen=True)
class Server:
    interface: str
    host: str
    port: int
    username: str
    password: str = field(repr=False)
    database: str

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Url:
    servers: list[Server]
    cluster: str = ""
    alone: bool = False
    """The user knows that the server is part of a cluster, and wants the store on it alone."""


def database_of(project: str, base: str) -> str:
    """`base` is the URL's. The ending sets it apart from a cluster's `_shard`, and from others' databases."""
    return base if project == DEFAULT_PROJECT else f"{base}__{project.replace('-', '__')}__project"


def parse_url(url: str, project: str = DEFAULT_PROJECT) -> Url:
    try:
        parts = urlsplit(url)
        default_port = {"http": 8123, "https": 8443}[parts.scheme]
        login = unquote(parts.username or "default"), unquote(parts.password or "")
        database = database_of(project, unquote(parts.path.strip("/")) or "default")
        hosts = [urlsplit(f"//{host.strip()}") for host in parts.netloc.rpartition("@")[2].split(",")]
        servers = [Server(parts.scheme, at.hostname or "", at.port or default_port, *login, database) for at in hosts]
        if not all(server.host for server in servers):
            raise ValueError
    except (ValueError, KeyError):
        raise InvalidInput(
            "LOOP_CLICKHOUSE_URL must read http(s)://user:password@host:port/database, "
            "with special characters in the password percent-encoded."
        ) from None
    cluster = parse_qs(parts.query).get("cluster", [""])[-1]
    if len(servers) > 1 and cluster in ("", "none"):
        raise InvalidInput("LOOP_CLICKHOUSE_URL names several servers. End it with ?cluster= and their cluster's name.")
    return Url(servers, alone=True) if cluster == "none" else Url(servers, cluster)


@lru_cache(maxsize=256)
def connect(server: Server, wait: int, compress: bool, sharded: bool = False) -> Client:
    """The stores of a process share their clients, since a new one first reads all of the server's settings."""
    client = clickhouse_connect.get_client(
        **asdict(server),
        pool_mgr=get_pool_manager(maxsize=40),  # the threads of the API
        compress=compress,
        autogenerate_session_id=False,  # a session takes one query at a time
        form_encode_query_params=True,  # a vector is too long for a URL
        tz_mode="aware",
        connect_timeout=5,
        send_receive_timeout=wait,
        query_retries=0,
    )
    version = tuple(map(int, str(client.server_version).split(".")[:2]))
    if version < OLDEST_SERVER:
        oldest = ".".join(map(str, OLDEST_SERVER))
        raise Outage(f"ClickHouse {client.server_version} is too old. Use a server of version {oldest} or later.")
    session = SESSION | dict.fromkeys(_WAITS if version >= _WAITS_FOR_LIVE_REPLICAS else (), 3)
    session |= _CLUSTER_SESSION if sharded else {}
    quorum = client.server_settings.get("insert_quorum")
    if quorum and quorum.value == "0" and not quorum.readonly:  # an administrator's own choice stands
        session["insert_quorum"] = "auto"  # where there are replicas, most have a row before it is acknowledged
    for name, value in session.items():
        if name in client.server_settings:
            client.set_client_setting(name, value)
    return client


os.register_at_fork(after_in_child=connect.cache_clear)  # or two processes would share a socket


def refusal(error: ClickHouseError) -> LoopError:
    match = _ERROR_CODE.search(str(error))
    code = int(match[1]) if match else 0
    if code in _LOGIN_REFUSED:
        return Outage("ClickHouse refused the login. Check the user and password in LOOP_CLICKHOUSE_URL.")
    message = " ".join(str(error).split("DB::Exception: ", 1)[-1].split(" (version ")[0].split())
    if code == _DISK_FULL:
        return Outage(f"The disk of the store is full. Free some space, and try again. ClickHouse: {message}")
    if code == _THROWN and FENCE_REFUSAL in message:
        return ErasedDuringWork("`loop forget` erased something meanwhile. Try again.")
    if code == _UNKNOWN_DATABASE:
        return QueryFailed(f"ClickHouse: {message} Create it, or name another in LOOP_CLICKHOUSE_URL.")
    if kind := {57: AlreadyExists, 216: Busy, 286: AwaitsQuorum, 289: AwaitsQuorum, 497: NotGranted}.get(code):
        return kind(f"ClickHouse: {message}")
    whole_server = "(total)" in message  # is out of memory, whoever used it
    own_fault = (code in _PAST_A_LIMIT | _BAD_VALUE or "Field value too long" in message) and not whole_server
    return (DataRefused if own_fault else QueryFailed)(f"ClickHouse: {message}")
