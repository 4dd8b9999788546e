"""Empties a database for a rebuild, and compares two for verify."""

from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import sqlalchemy as sa

from nse_pipeline.store import bulk, schema
from nse_pipeline.store.database import Connection, typed_rows
from nse_pipeline.store.tables import bars as bar_tables

_SYMBOLS_AT_ONCE = 40
_NAMED = 20


def clear(connection: Connection) -> None:
    for table in schema.REBUILT:
        connection.execute(table.delete())


@typed_rows()
def differences(stored: Connection, expected: Connection) -> list[str]:
    """Names the first few rows of each table that are not as expected."""
    found: list[str] = []
    for table in schema.REBUILT:
        large = table in (bar_tables.bars, bar_tables.observations)
        rows = _bar_rows(stored, expected, table) if large else _rows(stored, expected, table)
        found += islice(_describe(table, rows), _NAMED)
    return found


Rows = list[dict[str, object]]


def _rows(stored: Connection, expected: Connection, table: sa.Table) -> Iterator[list[Rows]]:
    yield [[dict(row) for row in c.execute(table.select()).mappings()] for c in (stored, expected)]


def _bar_rows(stored: Connection, expected: Connection, table: sa.Table) -> Iterator[list[Rows]]:
    distinct = sa.select(table.c.symbol).distinct()
    symbols = sorted({*map(str, stored.scalars(distinct)), *expected.scalars(distinct)})
    order = [(column.name, "ascending") for column in table.primary_key]
    for start in range(0, len(symbols), _SYMBOLS_AT_ONCE):
        query = sa.select(*table.c).where(table.c.symbol.in_(symbols[start:][:_SYMBOLS_AT_ONCE]))
        pair: list[pa.Table] = [bulk.fetch(c, query).sort_by(order) for c in (stored, expected)]
        if not pair[0].equals(pair[1]):
            yield [rows.to_pylist() for rows in pair]


def _describe(table: sa.Table, pairs: Iterator[list[Rows]]) -> Iterator[str]:
    key = [column.name for column in table.primary_key]
    for pair in pairs:
        found, wanted = ({" ".join(str(row[n]) for n in key): row for row in rows} for rows in pair)
        for name in sorted(found.keys() | wanted.keys()):
            if name not in found:
                yield f"{table.name}: the row {name} is missing."
            elif name not in wanted:
                yield f"{table.name}: the row {name} comes from no capture."
            elif changed := [c for c, value in wanted[name].items() if found[name][c] != value]:
                yield f"{table.name}: the row {name} differs in {', '.join(changed)}."
