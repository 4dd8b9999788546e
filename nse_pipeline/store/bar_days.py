"""The days that have bars, for the SQL views."""

from collections.abc import Collection
from datetime import date

import sqlalchemy as sa

from nse_pipeline.store.database import Connection
from nse_pipeline.store.tables.bar_days import bar_days


def add(connection: Connection, days: Collection[date]) -> None:
    if not days:
        return
    known = sa.select(bar_days.c.day).where(bar_days.c.day.between(min(days), max(days)))
    if new := set(days).difference(connection.scalars(known)):
        connection.execute(bar_days.insert(), [{"day": day, "date": day} for day in new])
