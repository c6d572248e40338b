"""The Typer application, and what its commands share."""

import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.table import Table
from typer.core import TyperGroup

from loop_pipeline.settings import Settings

if TYPE_CHECKING:
    from loop_pipeline.service import Service
    from loop_pipeline.store import Store


class _Commands(TyperGroup):
    """Refuses a repeated option that takes one value, where the parser would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command: Any = self
        rest = list(args)
        while command:
            _, rest, given = command.make_parser(typer.Context(command, resilient_parsing=True)).parse_args(rest)
            for option, times in Counter(given).items():
                if times > 1 and not option.multiple:
                    ctx.fail(f"{' / '.join(option.opts + option.secondary_opts)} is given {times} times. Give it once.")
            command = isinstance(command, TyperGroup) and rest and command.commands.get(rest.pop(0))
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Commands,
    help="Make an AI agent better from its own logs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# Logged text must never be read as Rich markup.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)


@app.callback()
def _choose_project(
    context: typer.Context,
    project: Annotated[str | None, typer.Option(help="The project to work on. Else LOOP_PROJECT, or default.")] = None,
) -> None:
    if project is not None:  # through the environment, which reaches the processes that a command starts
        before = os.environ.get("LOOP_PROJECT", "")
        os.environ["LOOP_PROJECT"] = Settings(project=project).project
        context.call_on_close(lambda: os.environ.update(LOOP_PROJECT=before))


def connect(settings: Settings | None = None) -> "Store":
    from loop_pipeline.store import open_store

    return open_store(settings or Settings())


def open_service() -> "Service":
    from loop_pipeline.service import Service

    return Service(Settings())


def show_progress() -> None:
    """Send the product's own progress messages to standard error."""
    logger = logging.getLogger("loop_pipeline")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False


def print_json(value: object) -> None:
    sys.stdout.buffer.write(to_json(value, indent=2) + b"\n")


def printable(text: str) -> str:
    """Logged text must not send the terminal escape sequences."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def print_table(rows: Iterable[Mapping[str, Any]]) -> None:
    """Where the terminal is too narrow, the long columns wrap, and numbers stay whole."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    texts = [{name: "" if value is None else printable(str(value)) for name, value in row.items()} for row in rows]
    for name in texts[0] if texts else ():
        table.add_column(name, overflow="fold", no_wrap=all(len(row[name]) <= 10 for row in texts))
    for row in texts:
        table.add_row(*row.values())
    out.print(table if table.columns else "(no rows)")
