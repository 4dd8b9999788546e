"""Named tuples in and out of the small tables."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from nse_pipeline.store.database import Connection

Row = TypeVar("Row", bound=NamedTuple)


def select(
    connection: Connection, table: sa.Table, shape: type[Row], *where: Any, known: int | None = None
) -> list[Row]:
    """The rows, oldest news first. `known` leaves out what came after that load."""
    query = sa.select(*(table.c[name] for name in shape._fields)).where(*where)
    if known is not None:
        query = query.where(table.c.load_id <= known)
    rows = connection.execute(query.order_by(table.c.load_id, *table.primary_key)).all()
    return list(map(shape._make, rows))


def insert(
    connection: Connection, table: sa.Table, rows: Iterable[NamedTuple], load_id: int
) -> None:
    if values := [{**row._asdict(), "load_id": load_id} for row in rows]:
        connection.execute(table.insert(), values)
