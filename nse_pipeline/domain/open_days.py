"""Which days of one share may still hold a bar that is not stored."""

from datetime import date
from typing import NamedTuple

import numpy as np

from nse_pipeline.domain.bars import Ints, Mask
from nse_pipeline.domain.coverage import Coverage, Window
from nse_pipeline.domain.days import DAY, Span, day_number, from_number, today
from nse_pipeline.domain.identity import Instrument

RECENT_DAYS = 4  # NSE corrects files for a few days
FINAL_AFTER_DAYS = 7  # from then on, "there is nothing" may be NSE's last word
SHORT_GAP_DAYS = 10


class OpenDays(NamedTuple):
    days: list[date]  # that may hold a bar, or its delivery, not yet stored
    gaps: list[date]  # those of them in a short gap that a broken link points to
    holes: list[Span]  # between bars that do not link, where no market file tells why
    has_bars: bool


def open_days(
    coverage: Coverage,
    undelivered: Mask,
    instrument: Instrument | None,
    bars: Ints,
    broken: Ints,
    span: Span,
) -> OpenDays:
    """All days of the span are open, except those that some evidence closes.

    Args:
        undelivered: The sessions that lack their file of delivery.
        bars: The day numbers of its stored bars.
        broken: The positions in `bars` of those that do not link back.
    """
    own = coverage.windows.get(instrument, [])
    windows = [window for window in own if window.all_series and window.asked_on <= today()]
    wanted, in_market_files = coverage.mask([span]), coverage.settled
    asked = coverage.mask((window.start, window.end) for window in windows)
    linked, in_gap, holes = _linked(coverage, instrument, windows, bars), np.zeros_like(asked), []
    for before, after in zip(bars[broken - 1], bars[broken], strict=True):
        between = slice(before + 1, after)
        linked[between], in_gap[between] = False, after - before <= SHORT_GAP_DAYS
        if (wanted & coverage.weekday & ~in_market_files)[between].any():
            holes.append((from_number(before + 1), from_number(after - 1)))

    done = in_market_files | (asked & linked) | (_seen_empty(coverage, windows, asked) & ~in_gap)
    if len(bars):  # a weekend between two linked bars needs no reply of its own
        done[bars[0] : bars[-1]] |= (linked & ~coverage.weekday)[bars[0] : bars[-1]]
    done[bars] = (asked | ~undelivered)[bars]
    done[day_number(today()) - RECENT_DAYS : day_number(today())] = False
    days, gaps = ([*map(from_number, np.flatnonzero(wanted & ~done & m))] for m in (True, in_gap))
    return OpenDays(days, gaps, holes, bool(wanted[bars].any()))


def _linked(
    coverage: Coverage, instrument: Instrument | None, windows: list[Window], bars: Ints
) -> Mask:
    """The days between its bars, and those before that its listing or first reply vouches for."""
    if not len(bars):
        return coverage.mask([])
    first = from_number(bars[0])
    linked = coverage.mask((w.start, first) for w in windows if w.start <= first <= w.end)
    if instrument and instrument.listed_on:
        linked[: day_number(instrument.listed_on)] = True
    linked[bars[0] :] = True
    linked[bars[-1] :] = False
    return linked


def _seen_empty(coverage: Coverage, windows: list[Window], asked: Mask) -> Mask:
    """Days with no row in late replies (two for a weekday), or in one and in no market file."""
    replies = np.zeros(coverage.size, np.int64)
    for asked_on in {window.asked_on for window in windows}:
        by = asked_on - FINAL_AFTER_DAYS * DAY
        late = ((w.start, min(w.end, by)) for w in windows if w.asked_on == asked_on)
        replies += coverage.mask(late)
    empty: Mask = (replies > coverage.weekday) | (asked & coverage.absent & ~coverage.missing)
    return empty
