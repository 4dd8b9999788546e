"""Sessions, the links between them, and the windows received for single instruments."""

from collections.abc import Sequence
from datetime import date
from itertools import pairwise

import sqlalchemy as sa

from nse_pipeline.domain.calendar import LINKED_SHARE, Calendar, Session
from nse_pipeline.domain.coverage import Coverage, Window
from nse_pipeline.domain.days import DAY, Span, india_day
from nse_pipeline.domain.identity import Directory
from nse_pipeline.domain.records import NO_SUCH_FILE, Parsed
from nse_pipeline.store import bulk, ledger, rows
from nse_pipeline.store.database import Connection
from nse_pipeline.store.tables.bars import bars
from nse_pipeline.store.tables.calendar import sessions, windows
from nse_pipeline.store.tables.identity import sightings

_SAMPLE = 600  # symbols: ample to tell 47% from 83%


def calendar(connection: Connection, known: int | None = None) -> Calendar:
    return Calendar(rows.select(connection, sessions, Session, known=known))


def coverage(connection: Connection, directory: Directory, known: int | None = None) -> Coverage:
    absent = [
        day
        for _, day, asked_at, refusal in ledger.market_requests(connection, refused=True)
        if refusal in NO_SUCH_FILE and india_day(asked_at) > day
    ]
    symbols = {symbol for instrument in directory.instruments for symbol in instrument.symbols}
    named = bulk.among(connection, windows.c.symbol, symbols)
    received = rows.select(connection, windows, Window, named, known=known)
    runs = _runs(connection, known)
    return Coverage(runs, lambda: calendar(connection, known), directory, received, absent)


def _runs(connection: Connection, known: int | None) -> list[Span]:
    """The stretches of linked sessions, without reading every session out of the database."""
    stored = sa.select(sessions).where(sa.true() if known is None else sessions.c.load_id <= known)
    one, other = stored.subquery(), stored.subquery()
    firsts = sa.select(one.c.day).where(~sa.exists().where(other.c.day == one.c.follows))
    linked_to = sa.select(other.c.follows).where(other.c.follows.is_not(None))
    lasts = sa.select(one.c.day).where(one.c.day.not_in(linked_to))
    ends = (sorted(connection.scalars(query)) for query in (firsts, lasts))
    return list(zip(*ends, strict=True))


def learn(connection: Connection, batch: Sequence[Parsed]) -> None:
    """Call it once the batch's bars and sightings are written."""
    for parsed in batch:
        rows.insert(connection, windows, parsed.of(Window), parsed.load.id)
    touched = {day for parsed in batch for day in parsed.sessions}
    if not touched:
        return
    stored = calendar(connection).sessions
    after_batch, first_seen = dict(stored), dict[date, int]()
    for parsed in batch:
        size = "delivery_rows" if parsed.load.layout == "full" else "price_rows"
        for day, count in parsed.sessions.items():
            first_seen.setdefault(day, parsed.load.id)
            session = after_batch.get(day) or Session(day, 0, 0, None)
            after_batch[day] = session._replace(**{size: max(count, getattr(session, size))})
    for before, day in pairwise(sorted(after_batch)):
        if before in touched or day in touched:
            linked = day - before == DAY or _linked(connection, before, day)
            after_batch[day] = after_batch[day]._replace(follows=before if linked else None)
    new = [
        {**s._asdict(), "load_id": first_seen[d]} for d, s in after_batch.items() if d not in stored
    ]
    if new:
        connection.execute(sessions.insert(), new)
    for day, session in stored.items():
        if after_batch[day] != session:
            update = sessions.update().where(sessions.c.day == day)
            connection.execute(update.values(after_batch[day]._asdict()))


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
    # Averaged in SQL, where a missing price leaves its row out.
    linked = sa.cast(next(prices) == next(prices), sa.Integer)
    share = connection.scalar(sa.select(sa.func.avg(linked)).select_from(sample))
    return share is not None and share > LINKED_SHARE
