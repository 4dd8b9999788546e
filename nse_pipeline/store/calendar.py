"""Sessions, the links between them, and the windows received for single instruments."""

from collections.abc import Sequence
from datetime import date
from itertools import pairwise

import sqlalchemy as sa

from nse_pipeline.domain.calendar import LINKED_SHARE, Calendar, Session
from nse_pipeline.domain.coverage import Coverage, Window
from nse_pipeline.domain.days import DAY, india_day
from nse_pipeline.domain.identity import Directory
from nse_pipeline.domain.records import NO_SUCH_FILE, Parsed
from nse_pipeline.store import ledger, rows
from nse_pipeline.store.database import Connection
from nse_pipeline.store.schema import bars, sessions, sightings, windows

_SAMPLE = 600  # symbols: ample to tell 47% from 83%


def calendar(connection: Connection, known: int | None = None) -> Calendar:
    return Calendar(rows.select(connection, sessions, Session, known=known))


def coverage(connection: Connection, directory: Directory, known: int | None = None) -> Coverage:
    absent = [
        day
        for _, day, asked_at, refusal in ledger.market_requests(connection, refused=True)
        if refusal in NO_SUCH_FILE and india_day(asked_at) > day
    ]
    received = rows.select(connection, windows, Window, known=known)
    return Coverage(calendar(connection, known), directory, received, absent)


def learn(connection: Connection, batch: Sequence[Parsed]) -> None:
    """Call it once the batch's bars and sightings are written."""
    for parsed in batch:
        rows.insert(connection, windows, parsed.windows, parsed.load.id)
    touched = {day for parsed in batch for day in parsed.sessions}
    if not touched:
        return
    stored = calendar(connection).sessions
    for parsed in batch:
        column = "delivery_rows" if parsed.load.layout == "full" else "price_rows"
        for day, count in parsed.sessions.items():
            if day not in stored:
                stored[day] = Session(day, 0, 0, None)
                rows.insert(connection, sessions, [stored[day]], parsed.load.id)
            most = sessions.update().where(sessions.c.day == day, sessions.c[column] < count)
            connection.execute(most.values({column: count}))
    for before, after in pairwise(sorted(stored)):
        if before in touched or after in touched:
            linked = after - before == DAY or _linked(connection, before, after)
            update = sessions.update().where(sessions.c.day == after)
            connection.execute(update.values(follows=before if linked else None))


def _linked(connection: Connection, before: date, after: date) -> bool:
    """Whether most previous closes of one session are the closes of the other."""
    traded = (sightings.c.first <= after, sightings.c.last >= after, ~sightings.c.sme)
    symbols = sa.select(sightings.c.symbol).where(*traded).distinct().order_by("symbol")
    sample = symbols.limit(_SAMPLE).subquery()
    prices = (
        sa.select(price)
        .where(bars.c.symbol == sample.c.symbol, bars.c.date == day, bars.c.series == "EQ")
        .scalar_subquery()
        for price, day in ((bars.c.close, before), (bars.c.prev_close, after))
    )
    pairs = connection.execute(sa.select(*prices).select_from(sample)).all()
    links = [close == previous for close, previous in pairs if close and previous]
    return sum(links) > LINKED_SHARE * len(links)
