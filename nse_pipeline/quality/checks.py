"""The one set of checks, for the command, for Dagster and for the report."""

from datetime import date

import numpy as np

from nse_pipeline.domain.bars import VALUES
from nse_pipeline.domain.days import (
    DateLike,
    as_range,
    day_number,
    days_in,
    from_number,
    now,
    today,
)
from nse_pipeline.domain.findings import CHECKS, SEVERITIES, CheckResult, Finding
from nse_pipeline.domain.identity import DAWN, DUSK, Instrument
from nse_pipeline.quality import market_checks
from nse_pipeline.quality.bar_checks import BarChecks
from nse_pipeline.quality.rejected_rows import rejected_rows
from nse_pipeline.reading.snapshot import Names, open_snapshot
from nse_pipeline.settings import Settings


def check(
    instruments: Names = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    *,
    settings: Settings | None = None,
) -> CheckResult:
    """Runs every check on stored data, by default on all of it."""
    since, until = as_range(start, end)
    first, last = since or DAWN, until or DUSK
    findings: list[Finding] = []
    last_bars: dict[Instrument, date] = {}
    traded: set[date] = set()
    count = 0
    with open_snapshot(settings, instruments) as snapshot:
        coverage = snapshot.coverage
        for bars in snapshot.histories(first, last, ("series", *VALUES, "flags")):
            findings += BarChecks(snapshot, bars, first, last).findings()
            shown = bars.within(first, last)
            count += int(shown.sum())
            traded.update(map(from_number, np.unique(bars.days[shown])))
            for row in np.flatnonzero(~np.roll(bars.follows, -1)):
                last_bars[bars.instruments[bars.owner[row]]] = from_number(bars.days[row])

        named = None if instruments is None else set(snapshot.instruments)
        findings += rejected_rows(snapshot, named, first, last)
        findings += market_checks.staleness(snapshot, last_bars, min(last, today()))
        calendar = coverage.calendar
        for finding in (
            *market_checks.missing_sessions(calendar, first, last),
            *market_checks.short_sessions(calendar, first, last),
        ):
            # An instrument's own history stands in for a market file.
            days = slice(day_number(finding.start), day_number(finding.end) + 1)
            if named is None or not all(coverage.received(one)[days].all() for one in named):
                findings.append(finding)
        if named is None and traded:
            findings += market_checks.unmatched_actions(snapshot, min(traded), max(traded))

    order = list(CHECKS)
    findings.sort(
        key=lambda f: (SEVERITIES.index(f.severity), order.index(f.check), f.start, f.symbol or "")
    )
    since = min(traded, default=None)
    until = min(until or max(traded), today()) if traded else None
    states = {
        day: "session" if day in traded else calendar.state(day)
        for day in (days_in(since, until) if since and until else [])
    }
    return CheckResult(now(), since, until, len(last_bars), count, findings, states)
