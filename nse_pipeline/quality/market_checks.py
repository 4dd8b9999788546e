"""The checks on whole sessions, files and the store's freshness."""

import shlex
from collections.abc import Iterator
from datetime import date

from nse_pipeline.adjusting.steps import actions_by_instrument
from nse_pipeline.domain.calendar import Calendar, is_lost_gap
from nse_pipeline.domain.days import DAY, day_number, describe_span
from nse_pipeline.domain.findings import Finding, Severity
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.store import actions, identity
from nse_pipeline.store.snapshot import Snapshot

_STALE_DAYS = 5  # a weekend, two holidays, and today


def missing_sessions(calendar: Calendar, start: date, end: date) -> Iterator[Finding]:
    for first, last in calendar.gaps():
        if first <= end and start <= last:
            lost = is_lost_gap((first, last))
            what = "At least one session is missing in" if lost else "No market file is loaded for"
            yield Finding(
                "missing_session",
                "error" if lost else "warning",
                None,
                first,
                last,
                f"{what} {describe_span(first, last)}: the next previous closes do not link back.",
                f"Run `nse-pipeline sync --start {first} --end {last}`, or import the files.",
            )


def short_sessions(calendar: Calendar, start: date, end: date) -> Iterator[Finding]:
    for day, session in calendar.sessions.items():
        sizes = [rows for rows in (session.price_rows, session.delivery_rows) if rows]
        if start <= day <= end and calendar.is_short(day, min(sizes)):
            yield Finding(
                "row_count",
                "error" if calendar.is_short(day, session.rows) else "warning",
                None,
                day,
                day,
                f"A market file of this day has {min(sizes)} bars, where about "
                f"{calendar.usual_rows(day):.0f} are usual. It may be cut off or filtered.",
                f"Run `nse-pipeline sync --start {day} --end {day}`, or import the whole file.",
            )


def staleness(
    snapshot: Snapshot, last_bars: dict[Instrument, date], end: date
) -> Iterator[Finding]:
    """`last_bars` holds each checked instrument's last bar up to `end`."""
    stored = identity.last_days(snapshot.connection)
    if stored and (end - max(stored)).days > _STALE_DAYS:
        message = (
            f"The newest bar is of {max(stored)}, {(end - max(stored)).days} days before {end}."
        )
        advice = "Run `nse-pipeline sync`, or turn on the sensors in the UI."
        yield Finding("stale", "warning", None, max(stored) + DAY, end, message, advice)
    coverage = snapshot.coverage
    newest = max([*last_bars.values(), *(day for day in stored if day <= end)], default=end)
    for instrument, last in last_bars.items():
        # A share that the market files show as not trading is suspended or thin, which is no fault.
        since = slice(day_number(last) + 1, day_number(newest) + 1)
        ended = instrument.traded and instrument.traded[1] == last
        if ended and instrument in coverage.windows and not coverage.settled[since][-1:].all():
            message = f"Its last bar is of {last}, while others reach {newest}."
            advice = f"Run `nse-pipeline sync {shlex.quote(instrument.symbol)}`."
            # A few days for which NSE had no row are usual in a thinly traded share.
            thin = (newest - last).days <= _STALE_DAYS and coverage.received(instrument)[since][-1]
            severity: Severity = "info" if thin else "warning"
            yield Finding("stale", severity, instrument.symbol, last + DAY, newest, message, advice)


def unmatched_actions(snapshot: Snapshot, start: date, end: date) -> Iterator[Finding]:
    found = actions.standing(snapshot.connection, start, end)
    if unmatched := actions_by_instrument(snapshot, found).get(None, []):
        symbols = sorted({action.symbol for action in unmatched})
        own = any(action.factor for action in unmatched)
        yield Finding(
            "corporate_action",
            "warning" if own else "info",
            None,
            unmatched[0].ex_date,
            unmatched[-1].ex_date,
            f"{len(unmatched)} actions name no known instrument, such as {', '.join(symbols[:5])}.",
            "`nse-pipeline actions` lists them. They apply once those shares are loaded.",
        )
