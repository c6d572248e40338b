"""Records what a release promises, for `test_compatibility.py` to hold later code to.

python -m loop_pipeline_tests.support.release N    # writes released/N.json and released/N.tar.gz; never redo one
"""

import asyncio
import inspect
import json
import os
import sys
import tarfile
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from typer.main import get_command

from loop_client.curation import Curation
from loop_client.results import advice, curation, outcomes, search
from loop_pipeline import Loop
from loop_pipeline.advice.playbook.versions import write_version
from loop_pipeline.cli.app import app
from loop_pipeline.defs.launch import run_pending
from loop_pipeline.defs.location import build_definitions
from loop_pipeline.service import Service
from loop_pipeline.settings import Settings
from loop_pipeline.store.embedded.engine import Engine
from loop_pipeline.web.app import create_app
from loop_pipeline.web.mcp import create_server
from loop_pipeline_tests.support.workload import fill_inbox

RELEASED = Path(__file__).parents[1] / "released"
_CURATION = ["get", "decisions", "review", *get_args(curation.Action)]
_NAMED = (each for module in (advice, curation, outcomes, search) for each in vars(module).values())
_RESULTS = {each for each in _NAMED if getattr(each, "__module__", "").startswith("loop_client.results.")}
_COLUMNS = """
SELECT table, name FROM system.columns
WHERE database = currentDatabase() AND default_kind != 'MATERIALIZED' AND table IN (
    SELECT name FROM system.tables
    WHERE database = currentDatabase() AND (engine = 'View' OR name IN ('events', 'knowledge_decisions'))
)
"""


def surface(store):
    """Every public name."""
    defs = build_definitions()
    calls = {f"Loop.{name}": getattr(Loop, name) for name in dir(Loop) if name == "__init__" or name[0] != "_"}
    calls |= {f"Loop.knowledge.{name}": getattr(Curation, name) for name in _CURATION}
    calls["build_definitions"] = build_definitions
    tools = asyncio.run(create_server(store.settings).list_tools())
    routes = create_app(store.settings).openapi()["paths"]
    return sorted(
        {
            *(f"{name}({argument})" for name, call in calls.items() for argument in inspect.signature(call).parameters),
            *(f"{result.__name__}.{field}" for result in _RESULTS for field in result.model_fields),
            *(f"tool {tool.name}({name})" for tool in tools for name in ["", *tool.input_schema["properties"]]),
            *_flags(get_command(app), "loop"),
            *(f"{method.upper()} {path}" for path, methods in routes.items() for method in methods),
            *(f"LOOP_{name.upper()}" for name in Settings.model_fields),
            *(f"asset {spec.key.to_user_string()}" for spec in defs.resolve_all_asset_specs()),
            *(f"check {key.to_user_string()}" for check in defs.asset_checks for key in check.check_keys),
            *(f"dagster {each.name}" for each in [*defs.jobs, *defs.sensors, *defs.schedules]),
            *(f"column {row['table']}.{row['name']}" for row in store.query(_COLUMNS)),
        }
    )


def _flags(command, name):
    yield name
    yield from (f"{name} {flag}" for parameter in command.params for flag in parameter.opts if flag.startswith("-"))
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _flags(subcommand, f"{name} {word}")


def contents(store, names):
    """A count and a checksum of each public column among `names`."""
    sql = "SELECT [count(), sum(sipHash64(ifNull(toString({column:Identifier}), '')))] FROM {table:Identifier}"
    columns = [name.removeprefix("column ") for name in names if name.startswith("column ")]
    return {name: store.value(sql, table=name.split(".")[0], column=name.split(".")[1]) for name in columns}


def main(version):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LOOP_HOME"] = folder
        for kind in ("EVENTS", "KNOWLEDGE", "METRICS"):  # the rows have to outlive the tests
            os.environ[f"LOOP_{kind}_RETENTION_DAYS"] = "20000"
        os.environ["LOOP_AGREEING_USERS"] = "1"  # the sample's correction has no second user
        service = Service(Settings())
        fill_inbox(service.settings, datetime(2024, 5, 1, tzinfo=UTC), datetime.now(UTC))
        run_pending(service.settings, checks=False)
        service.search("How do I rotate a key?", trace_id="rated", turn_id="1")
        service.feedback("rated", "1", "positive")
        added = service.knowledge.add("The office closes at six.", by="ops")
        service.knowledge.pin(added.knowledge_id, by="ops")
        run_pending(service.settings, checks=False)
        write_version(service.store)
        for table in service.store.column("SELECT name FROM system.tables WHERE database = 'loop' AND total_rows > 0"):
            service.store.execute("OPTIMIZE TABLE {table:Identifier} FINAL", table=table)
        names = surface(service.store)
        record = {"surface": names, "contents": contents(service.store, names)}
        Engine(Path(folder)).stop()

        (RELEASED / f"{version}.json").write_text(json.dumps(record, indent=0) + "\n")
        with tarfile.open(RELEASED / f"{version}.tar.gz", "w:gz") as archive:
            for name in ("clickhouse/data", "datasets"):
                archive.add(Path(folder, name), name)


if __name__ == "__main__":
    main(*sys.argv[1:])
