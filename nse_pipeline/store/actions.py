"""Corporate actions. A superseded one is marked, never deleted."""

from collections.abc import Collection
from datetime import date

import sqlalchemy as sa

from nse_pipeline.domain.actions import Action, ActionCoverage, supersede
from nse_pipeline.domain.records import Parsed
from nse_pipeline.store import bulk, rows
from nse_pipeline.store.database import Connection
from nse_pipeline.store.tables import actions as tables

_table = tables.actions


def standing(
    connection: Connection,
    start: date,
    end: date,
    symbols: Collection[str] | None = None,
    known: int | None = None,
) -> list[Action]:
    live: sa.ColumnElement[bool] = _table.c.retired_by.is_(None)
    if known is not None:
        live |= _table.c.retired_by > known
    if symbols is not None:
        live &= bulk.among(connection, _table.c.symbol, symbols)
    during = _table.c.ex_date.between(start, end)
    return rows.select(connection, _table, Action, live, during, known=known)


def coverage(connection: Connection, known: int | None = None) -> list[ActionCoverage]:
    return rows.select(connection, tables.action_coverage, ActionCoverage, known=known)


def learn(connection: Connection, parsed: Parsed) -> None:
    days = [action.ex_date for action in parsed.of(Action)]
    days += [day for span in parsed.of(ActionCoverage) for day in (span.start, span.end)]
    if not days:
        return
    load = parsed.load
    before = standing(connection, min(days), max(days))
    retired, added = supersede(
        before, coverage(connection), parsed.of(Action), parsed.of(ActionCoverage)
    )
    for action in retired:
        same = (_table.c[name] == getattr(action, name) for name in ("ex_date", "line", "known_at"))
        update = _table.update().where(*same, _table.c.retired_by.is_(None))
        connection.execute(update.values(retired_by=load.id))
    rows.insert(connection, _table, added, load.id)
    rows.insert(connection, tables.action_coverage, parsed.of(ActionCoverage), load.id)
    load.inserted, load.revised = len(added), len(retired)
    load.unchanged = load.rows_accepted - len(added)
