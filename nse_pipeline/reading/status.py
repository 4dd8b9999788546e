"""What is stored, how fresh and how large it is, and where."""

from dataclasses import dataclass
from datetime import date, datetime

from nse_pipeline.archive.archive import open_archive
from nse_pipeline.domain.days import (
    DateLike,
    Span,
    as_day,
    days_in,
    spans_of,
)
from nse_pipeline.reading.opening import open_snapshot
from nse_pipeline.settings import Settings
from nse_pipeline.store import actions, bars, ledger, reminders
from nse_pipeline.store.database import open_database
from nse_pipeline.store.snapshot import Snapshot


@dataclass(frozen=True)
class Status:
    home: str
    database: str
    database_bytes: int
    archive: str
    archive_bytes: int
    captures: int
    instruments: int
    bars: int
    first_bar: date | None
    last_bar: date | None
    market_sessions: int
    missing_sessions: list[Span]
    actions_cover: dict[str, list[Span]]
    last_load: datetime | None
    last_block: str | None  # until NSE answers again
    required_day_is_in: bool | None


def status(require: DateLike | None = None, *, settings: Settings | None = None) -> Status:
    settings = settings or Settings()
    database, archive = open_database(settings), open_archive(settings)
    with open_snapshot(settings) as snapshot:
        connection, calendar = snapshot.connection, snapshot.coverage.calendar
        extents = bars.extents(connection).values()
        covered: dict[str, set[date]] = {}
        for span in actions.coverage(connection):
            days = days_in(*span.complete)
            covered.setdefault(span.symbol or span.segment, set()).update(days)
        return Status(
            home=str(settings.home),
            database=database.location,
            database_bytes=database.size(),
            archive=archive.location,
            archive_bytes=archive.size(),
            captures=len(ledger.capture_ids(connection)),
            instruments=len(extents),
            bars=bars.count(connection),
            first_bar=min((first for first, _ in extents), default=None),
            last_bar=max((last for _, last in extents), default=None),
            market_sessions=len(calendar.days),
            missing_sessions=calendar.gaps(),
            actions_cover={scope: spans_of(days) for scope, days in sorted(covered.items())},
            last_load=next((load.stored_at for load in ledger.last_commit(connection)), None),
            last_block=" ".join(pause.message for pause in reminders.pauses(database)) or None,
            required_day_is_in=_has_day(snapshot, as_day(require)) if require else None,
        )


def _has_day(snapshot: Snapshot, day: date) -> bool:
    """With delivery: for the whole market, or for some instrument if no market file is near."""
    calendar = snapshot.coverage.calendar
    if day in calendar.sessions:
        return calendar.has("delivery", day)
    if any(abs((day - session).days) <= 31 for session in calendar.days):
        return False
    delivered = (
        history.within(day, day) & (history["delivery_quantity"] >= 0)
        for history in snapshot.histories(day, day, ["delivery_quantity"])
    )
    return any(rows.any() for rows in delivered)
