"""The embedded engine's process: chDB's clickhouse-local, serving ClickHouse's own HTTP interface.

chDB's public API locks a database to one process. Its private `_chdb.query` runs the real clickhouse-local, which can
listen, so all processes of a home share it through the ordinary client. No other file imports chDB.
"""

import hashlib
import os
import sys
import threading
import time
import urllib.request
from pathlib import Path

from filelock import FileLock

from loop_pipeline.store.embedded.engine import DATABASE, USER, Address, Engine

SERVER_CONFIG = """<clickhouse>
  <listen_host>127.0.0.1</listen_host>
  <http_port>{port}</http_port>
  <users_config>users.xml</users_config>
  <timezone>UTC</timezone>
  <memory_worker_period_ms>1000</memory_worker_period_ms>
  <merge_tree>
    <fsync_after_insert>1</fsync_after_insert>
    <fsync_part_directory>1</fsync_part_directory>
    <min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
    <old_parts_lifetime>10</old_parts_lifetime>
  </merge_tree>
</clickhouse>"""

# clickhouse-local logs itself in as `default` without a password, and so could anyone else. That user may run only
# the statements of SERVE, which also use up its quota.
USERS_CONFIG = """<clickhouse>
  <profiles><default/></profiles>
  <quotas>
    <default/>
    <startup><interval><duration>2000000000</duration><queries>3</queries></interval></startup>
  </quotas>
  <users>
    <default>
      <password/><profile>default</profile><quota>startup</quota>
      <networks><ip>127.0.0.1</ip><ip>::1</ip></networks>
      <grants>
        <query>GRANT SYSTEM LISTEN ON *.*</query>
        <query>GRANT SELECT ON system.numbers</query>
        <query>GRANT CREATE DATABASE ON {database}.*</query>
        <query>GRANT TABLE ENGINE ON Atomic</query>
      </grants>
    </default>
    <{user}>
      <password_sha256_hex>{digest}</password_sha256_hex><profile>default</profile><quota>default</quota>
      <networks><ip>127.0.0.1</ip></networks>
      <grants>
        <query>GRANT ALL ON {database}.*</query>
        <query>GRANT ALL ON {database}__*.*</query>
        <query>GRANT SELECT ON system.*</query>
        <query>GRANT CREATE TEMPORARY TABLE ON *.*</query>
        <query>GRANT TABLE ENGINE ON Atomic, TABLE ENGINE ON MergeTree, TABLE ENGINE ON ReplacingMergeTree</query>
      </grants>
    </{user}>
  </users>
</clickhouse>"""

SERVE = f"""
CREATE DATABASE IF NOT EXISTS {DATABASE} ENGINE = Atomic;
SYSTEM START LISTEN HTTP;
SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null
"""


def _queries_served(address: Address) -> int:
    request = urllib.request.Request(
        f"http://127.0.0.1:{address.port}/",
        data=b"SELECT sum(value) FROM system.events WHERE event = 'InitialQuery'",
        headers={"X-ClickHouse-User": USER, "X-ClickHouse-Key": address.password},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return int(response.read())


def _exit_when_idle(engine: Engine, address: Address, idle_seconds: float) -> None:
    """End the process once the only query of a whole period is this function's own, or the home is gone."""
    served, last_used = -2, time.monotonic()
    while engine.address_file.exists() and time.monotonic() - last_used < idle_seconds:
        time.sleep(min(idle_seconds / 4, 5))
        try:
            before, served = served, _queries_served(address)
        except OSError:
            continue
        if served > before + 1:
            last_used = time.monotonic()
    os._exit(0)


def serve(folder: Path, idle_minutes: float) -> None:
    from chdb._chdb import query  # type: ignore[attr-defined]

    address = Address.model_validate_json(sys.stdin.read())
    os.umask(0o077)
    os.chdir(folder)  # clickhouse-local reads config.xml from its working folder
    with FileLock("running.lock"):
        digest = hashlib.sha256(address.password.encode()).hexdigest()
        Path("config.xml").write_text(SERVER_CONFIG.format(port=address.port))
        Path("users.xml").write_text(USERS_CONFIG.format(user=USER, database=DATABASE, digest=digest))
        watch = (Engine(folder.parent), address, idle_minutes * 60)
        threading.Thread(target=_exit_when_idle, args=watch, daemon=True).start()
        # The format becomes the server's default, and clickhouse-connect's handshake needs this one.
        sys.exit(query(SERVE, "TabSeparated", path=str(folder / "data")).error_message())


if __name__ == "__main__":
    serve(Path(sys.argv[1]), float(sys.argv[2]))
