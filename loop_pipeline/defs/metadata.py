"""What the catalog shows of an asset. It holds no logged text or ids, since `loop forget` cannot reach it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import dagster as dg

from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose

ROW_COUNT = "dagster/row_count"
DAY_ROW_COUNT = "dagster/partition_row_count"

_COLUMNS = """
SELECT name, type FROM system.columns
WHERE database = currentDatabase() AND table = {table:String} AND default_kind != 'MATERIALIZED' ORDER BY position
"""
_ROWS_BY_DAY = "SELECT day, count() AS rows FROM ($days) WHERE day BETWEEN {first:Date} AND {last:Date} GROUP BY day"


@dataclass(frozen=True)
class OutputTable:
    """The table or view of an asset's rows. Its counts are of what is there now, whichever run reports them."""

    table: str
    days: str = ""
    """A SELECT of the `day` of each row. A daily asset needs it."""
    figures: Callable[[Store, date, date], Mapping[date, Mapping[str, float]]] = lambda *_: {}
    """More to plot for each day from a first to a last."""

    def count(self, store: Store) -> int:
        return store.value("SELECT count() FROM {table:Identifier}", table=self.table)

    def whole(self, store: Store) -> dict[str, Any]:
        columns = dg.TableSchema(store.rows(dg.TableColumn, _COLUMNS, table=self.table))
        return {ROW_COUNT: self.count(store), "dagster/column_schema": columns, "dagster/table_name": self.table}

    def by_day(self, store: Store, days: Sequence[str]) -> dict[str, dict[str, Any]]:
        """The metadata of each of the sorted days. The last also has the whole table's: the UI reads the latest."""
        first, last = date.fromisoformat(days[0]), date.fromisoformat(days[-1])
        counted = store.query(compose(_ROWS_BY_DAY, days=self.days), first=first, last=last)
        rows = {str(row["day"]): row["rows"] for row in counted}
        figures = {str(day): each for day, each in self.figures(store, first, last).items()}
        metadata = {day: {DAY_ROW_COUNT: rows.get(day, 0), **figures.get(day, {})} for day in days}
        return metadata | {days[-1]: metadata[days[-1]] | self.whole(store)}


def log_work(context: dg.AssetExecutionContext, counts: Mapping[str, float]) -> None:
    """What this run did is an observation. On a materialization, each day of a range would claim all of it."""
    for key in context.selected_asset_keys if any(counts.values()) else ():
        context.log_event(dg.AssetObservation(key, "The work of this run.", metadata=dict(counts)))


def as_table(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue:
    """A table and not Markdown, so that text is shown as text."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    records = [dg.TableRecord({column: _cell(row.get(column)) for column in columns}) for row in rows]
    return dg.MetadataValue.table(records, schema=dg.TableSchema([dg.TableColumn(column) for column in columns]))


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
