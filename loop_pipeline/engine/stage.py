"""What a stage gives the incremental runner, and what it gets back."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from loop_pipeline.settings import Settings
from loop_pipeline.store.client import Store
from loop_pipeline.store.tables import TABLES


@dataclass(frozen=True)
class Batch:
    unit_ids: set[str]
    revision: datetime
    """The server's time before the batch read anything. As the version of output rows, it lets the later reader win."""
    forced: bool = False
    backfill: bool = False


@dataclass
class Report:
    """What some work did: named counts, and a few rows to look at."""

    counts: Counter[str] = field(default_factory=Counter)
    preview: list[dict[str, Any]] = field(default_factory=list)
    over_budget: set[str] = field(default_factory=set)
    """Units of a batch that went without the LLM. They are stale, so a backfill takes them up again."""

    def add(self, other: "Report") -> None:
        self.counts.update(other.counts)
        self.preview = (self.preview + other.preview)[:10]


@dataclass(frozen=True)
class Stage:
    """A query that lists the input, and a function that turns a batch of it into output."""

    name: str
    source: str
    """A SELECT with a row for each piece of input, and these columns:

    - `unit_id`: the unit of work that it belongs to. Keep it first in the table's sorting key.
    - `item`: a UInt64 hash of the piece. A unit is pending when its set of distinct items is not the ledger's.
    - `day`: the UTC day of its event time.
    - `stored_at`: when the server stored the row. Give it a minmax index.

    Sensors ask it every few seconds, so a filter on `unit_id` or on `stored_at` must reach the indexes of its tables.
    They ask it without its FINALs, which must then give no fewer rows.
    """
    work: Callable[[Batch], Report]
    """Reads the units and writes their output, safely repeatable. Raises `Outage` when the units are not to blame."""
    recipe: str = "1"
    """Names the method: extractor, prompt, model. Units finished by another recipe are stale, unless this is `*`.

    It is also the asset's code version, so a stage is built without the store, a model or the network.
    """
    batch_size: int = 500
    derived: bool = False
    """The input is another stage's output, which a run takes up whatever day it belongs to."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """Bound parameters of `source`."""
    order: Callable[[set[str]], list[str]] | None = None
    """Sorts pending units by priority. Without it they go by their ids."""
    llm_tokens: Callable[[set[str]], int] | None = None
    """Estimates what some units would take of the LLM's budget."""
    rebuild: Callable[[Store, Settings], list["Stage"]] | None = None
    """The function that made this stage. Give it where other processes may do several batches at once."""

    @property
    def tables(self) -> list[str]:
        """Those that `source` reads."""
        named = re.findall(r"\b(?:FROM|JOIN) (\w+)", self.source)
        return sorted({table.name for table in TABLES}.intersection(named))


@dataclass(frozen=True)
class Days:
    """A range of days, both ends included."""

    first: date = date(1970, 1, 1)
    last: date = date(2149, 6, 6)

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= self.last


@dataclass(frozen=True)
class Scope:
    """Which units a run takes up. The default is live work: all that arrived since the checkpoint."""

    days: Days = field(default_factory=Days)
    since: datetime | None = None
    """Look at what was stored from this time on, wherever the checkpoint stands, and leave that alone."""
    retry: bool = False
    """Take up units that were set aside."""
    backfill_started_at: datetime | None = None
    """Makes this a backfill: all of `days` is compared with the ledger, stale and set-aside units are redone, and the
    checkpoint is left alone."""
    force: bool = False
    """Redo as well what was finished before the backfill started."""
    shared: bool = False
    """Divide the work with other runs that are under way."""
