"""The record of captures, their loads and their rejected rows."""

from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Any

import sqlalchemy as sa

from nse_pipeline.domain.identity import SymbolSpan
from nse_pipeline.domain.records import Capture, Load, Rejection
from nse_pipeline.store import rows
from nse_pipeline.store.database import Connection, typed_rows
from nse_pipeline.store.tables.ledger import captures, loads, rejections

_PLAIN = [column for column in loads.c if column.name not in ("capture_id", "symbols")]


def record(connection: Connection, stored: Sequence[Load]) -> None:
    arrived = {load.capture.id: vars(load.capture) for load in stored}
    for known in connection.scalars(sa.select(captures.c.id).where(captures.c.id.in_(arrived))):
        del arrived[known]
    if arrived:
        connection.execute(captures.insert(), list(arrived.values()))
    values = [
        {column.name: getattr(load, column.name) for column in _PLAIN}
        | {"capture_id": load.capture.id, "symbols": [list(map(str, s)) for s in load.symbols]}
        for load in stored
    ]
    connection.execute(loads.insert(), values)


@typed_rows()
def _loads(connection: Connection, *where: Any, latest: int | None = None) -> list[Load]:
    query = sa.select(*captures.c, *_PLAIN, loads.c.symbols)
    query = query.join_from(loads, captures, loads.c.capture_id == captures.c.id).where(*where)
    if latest:
        query = query.order_by(captures.c.retrieved_at.desc(), loads.c.id.desc()).limit(latest)
    found = []
    for row in connection.execute(query.order_by(loads.c.id)):
        capture = Capture(**dict(zip(captures.c.keys(), row, strict=False)))
        plain = zip((column.name for column in _PLAIN), row[len(captures.c) : -1], strict=True)
        day = date.fromisoformat
        spans = [SymbolSpan(symbol, day(start), day(until)) for symbol, start, until in row[-1]]
        found.append(Load(capture, symbols=spans, **dict(plain)))
    return found


def loads_after(connection: Connection, load_id: int = 0) -> list[Load]:
    return _loads(connection, loads.c.id > load_id)


def loads_by_id(connection: Connection, ids: Collection[int]) -> dict[int, Load]:
    wanted = sa.bindparam("ids", sorted(ids), sa.Integer, expanding=True, literal_execute=True)
    return {load.id: load for load in _loads(connection, loads.c.id.in_(wanted))} if ids else {}


def market_loads(connection: Connection, start: date, end: date) -> list[Load]:
    """The market files that were asked for, or held, any of these days."""
    first = sa.func.coalesce(captures.c.start, loads.c.first_date, start)
    last = sa.func.coalesce(captures.c.end, loads.c.last_date, end)
    return _loads(connection, loads.c.bars_of == "market", first <= end, last >= start)


def market_requests(
    connection: Connection, refused: bool = False
) -> list[tuple[str, date, datetime, str | None]]:
    """Each market file asked for: its kind, its day, when, and why it was refused if it was."""
    query = sa.select(
        captures.c.kind, captures.c.start, captures.c.retrieved_at, loads.c.failure_reason
    ).join_from(loads, captures, loads.c.capture_id == captures.c.id)
    if refused:
        query = query.where(loads.c.failure_reason.is_not(None))
    asked = connection.execute(query.where(captures.c.kind.in_(["prices", "delivery"])))
    return [(kind, day, moment, reason) for kind, day, moment, reason in asked]


def latest_load(connection: Connection, layout: str, subject: str | None = None) -> Load | None:
    """The newest capture in this layout that was stored, for a symbol, board or index."""
    about = [captures.c.subject == subject] if subject else []
    stored = (loads.c.layout == layout, loads.c.failure_reason.is_(None))
    return next(iter(_loads(connection, *stored, *about, latest=1)), None)


def loads_since(connection: Connection, layouts: Collection[str], since: datetime) -> list[Load]:
    """The captures in these layouts that arrived since then and were stored."""
    stored = (loads.c.layout.in_(layouts), loads.c.failure_reason.is_(None))
    return _loads(connection, *stored, captures.c.retrieved_at >= since)


def latest_loads(connection: Connection, layout: str) -> list[Load]:
    """The last load of each capture in this layout."""
    found = _loads(connection, loads.c.layout == layout)
    return list({load.capture.id: load for load in found}.values())


def last_commit(connection: Connection) -> list[Load]:
    newest = sa.select(loads.c.stored_at).order_by(loads.c.id.desc()).limit(1).correlate(None)
    return _loads(connection, loads.c.stored_at == newest.scalar_subquery())


def last_load_id(connection: Connection, by: datetime | None = None) -> int:
    until = [loads.c.stored_at <= by] if by else []
    return connection.scalar(sa.select(sa.func.max(loads.c.id)).where(*until)) or 0


def capture_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(sa.select(captures.c.id)))


@typed_rows()
def commit_times(connection: Connection) -> set[datetime]:
    return set(connection.scalars(sa.select(loads.c.stored_at).distinct()))


def add_rejections(connection: Connection, rejected: Sequence[Rejection], load_id: int) -> None:
    rows.insert(connection, rejections, rejected, load_id)


def rejected_rows(connection: Connection, start: date, end: date) -> list[tuple[int, Rejection]]:
    """The rows of these days, and those with no readable date, each with its load's id."""
    query = sa.select(rejections.c.load_id, *(rejections.c[name] for name in Rejection._fields))
    query = query.where(rejections.c.day.between(start, end) | rejections.c.day.is_(None))
    found = connection.execute(query.order_by(*rejections.primary_key))
    return [(row[0], Rejection._make(row[1:])) for row in found]
