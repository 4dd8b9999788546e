"""The one set of checks, for the command, for Dagster and for the report."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import date

import numpy as np

from nse_pipeline.adjusting.steps import Steps
from nse_pipeline.domain.bars import VALUES
from nse_pipeline.domain.calendar import is_lost_gap
from nse_pipeline.domain.coverage import Coverage
from nse_pipeline.domain.days import (
    DAY,
    EARLIEST,
    LATEST,
    DateLike,
    as_range,
    day_number,
    days_in,
    from_number,
    now,
    today,
)
from nse_pipeline.domain.findings import CHECKS, SEVERITIES, CheckResult, Finding
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.quality import history_checks, market_checks, value_checks
from nse_pipeline.quality.batch import Batch
from nse_pipeline.quality.rejected_rows import rejected_rows
from nse_pipeline.reading.opening import open_snapshot
from nse_pipeline.settings import Settings
from nse_pipeline.store.snapshot import Names

_BAR_CHECKS = (
    value_checks.ohlc_range,
    value_checks.turnover,
    value_checks.delivery,
    value_checks.sources_disagree,
    history_checks.instrument_gaps,
    history_checks.breaks,
)


def check(
    instruments: Names = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    *,
    settings: Settings | None = None,
) -> CheckResult:
    """Runs every check on stored data, by default on all of it."""
    since, until = as_range(start, end)
    first, last = since or EARLIEST, until or LATEST
    findings: list[Finding] = []
    last_bars: dict[Instrument, date] = {}
    traded: Counter[date] = Counter()  # bars by day
    instrument_count = 0
    with open_snapshot(settings, instruments) as snapshot:
        coverage = snapshot.coverage
        for bars in snapshot.histories(first, last, ("series", *VALUES, "flags")):
            batch = Batch(snapshot, bars, bars.within(first, last), Steps(snapshot, bars))
            findings += [finding for run in _BAR_CHECKS for finding in run(batch)]
            instrument_count += len(np.unique(bars.owner[batch.shown]))
            numbers, counts = np.unique(bars.days[batch.shown], return_counts=True)
            traded.update(dict(zip(map(from_number, numbers), counts.tolist(), strict=True)))
            for row in np.flatnonzero(~np.roll(bars.follows, -1)).tolist():
                last_bars[batch.instrument(row)] = batch.day(row)

        named = None if instruments is None else set(snapshot.instruments)
        rejected = list(rejected_rows(snapshot, named, first, last))
        findings = [*_without_gaps_left_by(rejected, findings), *rejected]
        findings += market_checks.staleness(snapshot, last_bars, min(last, today()))
        findings += _session_findings(coverage, named, traded, first, last)
        if named is None and traded:
            findings += market_checks.unmatched_actions(snapshot, min(traded), max(traded))

    order = list(CHECKS)
    findings.sort(
        key=lambda f: (SEVERITIES.index(f.severity), order.index(f.check), f.start, f.symbol or "")
    )
    since = min(traded, default=None)
    until = min(until or max(traded), today()) if traded else None
    days = days_in(since, until) if since and until else []
    states = _day_states(coverage, last_bars, traded, days)
    return CheckResult(now(), since, until, instrument_count, traded.total(), findings, states)


def _without_gaps_left_by(rejected: list[Finding], findings: list[Finding]) -> Iterator[Finding]:
    """A rejected row is the cause of the gap after it, and is reported in its place."""
    lost = defaultdict(list)
    for row in rejected:
        if row.severity == "error" and row.start == row.end:
            lost[row.symbol].append(row.end)
    for finding in findings:
        days = lost[finding.symbol] if finding.check == "instrument_gap" else []
        if not any(finding.start <= day < finding.end for day in days):
            yield finding


def _session_findings(
    coverage: Coverage,
    named: Collection[Instrument] | None,
    traded: Counter[date],
    start: date,
    end: date,
) -> Iterator[Finding]:
    for run in (market_checks.missing_sessions, market_checks.short_sessions):
        for finding in run(coverage.calendar, start, end):
            if named is None:
                yield finding
                continue
            # A short file may still hold these instruments, or their own histories stand in.
            days = slice(day_number(finding.start), day_number(finding.end) + 1)
            whole = finding.check == "row_count" and traded[finding.start] == len(named)
            if not (whole or all(coverage.received(one)[days].all() for one in named)):
                yield finding


def _day_states(
    coverage: Coverage, instruments: Collection[Instrument], traded: Counter[date], days: list[date]
) -> dict[date, str]:
    calendar = coverage.calendar
    skipped = coverage.mask(gap for gap in calendar.gaps() if not is_lost_gap(gap))
    windows = (window for one in instruments for window in coverage.windows.get(one, []))
    received = coverage.mask((window.start, min(window.end, today() - DAY)) for window in windows)

    def state(day: date) -> str:
        if day in traded:
            return "session"
        known = "not_loaded" if skipped[day_number(day)] else calendar.state(day)
        # With no market file to prove it, NSE's history had no bar for anyone on that day.
        quiet = known in ("not_loaded", "pending") and received[day_number(day)]
        return "closed" if quiet else known

    return {day: state(day) for day in days}
