"""Puts pieces of SQL together. Values never go this way: they are bound parameters."""

import re
from datetime import UTC, datetime
from string import Template
from typing import Any

from clickhouse_connect.driver.binding import format_query_value


def compose(sql: str, /, **fragments: str) -> str:
    """Write each fragment in the place of its `$name`. A place with no fragment raises `KeyError`."""
    return Template(sql).substitute(fragments)


def with_literals(sql: str, /, **params: Any) -> str:
    """A statement with its bound parameters written out, for a person to paste. We never run one."""

    def literal(found: re.Match[str]) -> str:
        value = params[found[1]]
        value = f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}" if isinstance(value, datetime) else value
        return f"CAST({format_query_value(value)} AS {found[2]})"

    return re.sub(r"\{(\w+):([^}]+)}", literal, sql).strip()
