"""The checks that compare a bar with the one before it."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from nse_pipeline.domain.adjustment import Step
from nse_pipeline.domain.bars import Ints, Mask
from nse_pipeline.domain.coverage import broken_links
from nse_pipeline.domain.days import DAY, from_number
from nse_pipeline.domain.findings import Cause, Fault
from nse_pipeline.domain.inference import JUMP, TWO_TICKS, is_gap
from nse_pipeline.quality.action_checks import step_faults
from nse_pipeline.quality.scope import EXPLAIN, REFRESH, Scope, fault
from nse_pipeline.store.histories import Histories

COLUMNS = ("open", "close", "prev_close")
_TICK = TWO_TICKS // 2
_PAUSE_DAYS = 10  # some shares trade only weekly

_UNLINKED = "The previous close on {day} is {stated:money}, but {before} closed at {close:money}: "
BAR_LOST = Cause(
    "bar_lost",
    "instrument_gap",
    "error",
    _UNLINKED + "NSE's history lacks a bar.",
    "Run `nse-pipeline sync {symbol} --start {start} --end {day}`.",
    "previous closes show a bar that NSE's history lacks",
)
UNLINKED = Cause(
    "previous_close_differs",
    "instrument_gap",
    "warning",
    _UNLINKED + "a row is missing or wrong, or NSE restated it.",
    f"{EXPLAIN} {REFRESH}",
    "previous closes are not the close before them",
)
RESTATED = Cause(
    "restated_after_pause",
    "instrument_gap",
    "info",
    _UNLINKED + "NSE may restate it after a pause.",
    EXPLAIN,
    "previous closes were restated after a pause",
)
ORDINARY = Cause(
    "ordinary_jump",
    "unexplained_jump",
    "info",
    "It opened at {opened:money} after closing at {close:money}. That is no break: it was undone "
    "the same day, or the share often jumps so.",
    EXPLAIN,
    "opens far from the close before are stray trades, or usual for a thin share",
)


def history_faults(scope: Scope, bars: Histories, shown: Mask) -> Iterator[Fault]:
    steps, compared = scope.factors.placed(bars), shown & bars.follows
    opens, closes, stated = (bars[name] for name in COLUMNS)

    def found(cause: Cause, row: int, price: int, start: date | None, **values: object) -> Fault:
        owner, close = bars.instruments[bars.owner[row]], int(closes[row - 1])
        return fault(cause, owner, _day(bars, row), price / close, start, close=close, **values)

    unlinked = broken_links(closes, stated)
    unlinked = unlinked[compared[unlinked]]
    for row in unlinked[~_across_unknown_days(scope, bars, unlinked)].tolist():
        close, previous = int(closes[row - 1]), int(stated[row])
        if cause := _why_unlinked(scope, bars, row, close, previous, steps.get(row)):
            before = _day(bars, row - 1)
            yield found(cause, row, previous, before + DAY, stated=previous, before=before)

    far = np.flatnonzero(abs(opens[1:] - closes[:-1]) > JUMP * closes[:-1]) + 1
    for row in far[compared[far] & is_gap(opens[far], closes[far - 1])].tolist():
        if row not in steps:
            yield found(ORDINARY, row, opened := int(opens[row]), None, opened=opened)

    for row, step in steps.items():
        if shown[row] and (step.flags or step.unadjustable):
            before = _day(bars, row - 1) if bars.follows[row] else step.day
            owner = bars.instruments[bars.owner[row]]
            yield from step_faults(
                scope, owner, step, before, (step.day - before).days > _PAUSE_DAYS
            )


def _across_unknown_days(scope: Scope, bars: Histories, rows: Ints) -> Mask:
    """Days that are missing or were never asked for have a finding of their own."""
    coverage, owners = scope.snapshot.coverage, bars.owner[rows]
    unknown = (~coverage.settled & coverage.weekday) | coverage.lost

    def crosses(days: Mask, rows: Ints) -> Mask:
        count = np.cumsum(days)
        return np.asarray(count[bars.days[rows] - 1] > count[bars.days[rows - 1]])

    found = crosses(unknown, rows)
    for number, instrument in enumerate(bars.instruments):
        if instrument in coverage.windows:
            own = owners == number
            found[own] = crosses(unknown & ~coverage.received(instrument), rows[own])
    return found


def _why_unlinked(
    scope: Scope, bars: Histories, row: int, close: int, stated: int, step: Step | None
) -> Cause | None:
    """A previous close that is not the close before it betrays a bar that is not stored."""
    coverage, between = scope.snapshot.coverage, slice(bars.days[row - 1] + 1, bars.days[row])
    unproved = ~coverage.settled[between] & coverage.weekday[between]
    # NSE restates a previous close for some actions, and when a share's tick grows.
    if step and step.total != 1:
        days = map(from_number, range(between.start, between.stop))
        adjacent = not unproved.any() and coverage.calendar.sessions.keys().isdisjoint(days)
        if adjacent or abs(close * step.total - stated) <= TWO_TICKS:
            return None
    if close % _TICK and not stated % _TICK and abs(close - stated) < _TICK:
        return None
    paused = between.stop - between.start >= _PAUSE_DAYS
    return BAR_LOST if unproved.any() else RESTATED if paused else UNLINKED


def _day(bars: Histories, row: int) -> date:
    return from_number(bars.days[row])
