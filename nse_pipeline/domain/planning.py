"""What is still to be asked of NSE."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date, datetime
from typing import NamedTuple

import numpy as np

from nse_pipeline.domain.bars import NULL, Ints, Mask
from nse_pipeline.domain.calendar import Calendar, is_lost_gap
from nse_pipeline.domain.coverage import Coverage
from nse_pipeline.domain.days import (
    DAY,
    Span,
    day_number,
    from_number,
    india_day,
    is_weekday,
    today,
)
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.domain.records import NO_SUCH_FILE

FIRST_DELIVERY_FILE = date(2020, 1, 1)
RECENT_DAYS = 4  # NSE corrects files for a few days
FINAL_AFTER_DAYS = 7  # from then on, "there is nothing" may be NSE's last word
SHORT_GAP_DAYS = 10


class MarketPlan:
    """Which market files a day still needs."""

    def __init__(
        self,
        calendar: Calendar,
        requests: Iterable[tuple[str, date, datetime, str | None]],
        refresh: bool = False,
    ) -> None:
        self.calendar = calendar
        self._refresh = refresh
        self.lost_gaps = list(filter(is_lost_gap, calendar.gaps()))
        self._asked: set[tuple[str, date]] = set()
        self._final: dict[tuple[str, date], set[date]] = defaultdict(set)
        for kind, day, moment, refusal in requests:
            self._asked.add((kind, day))
            if (
                refusal in (None, *NO_SUCH_FILE)
                and (india_day(moment) - day).days >= FINAL_AFTER_DAYS
            ):
                self._final[kind, day].add(india_day(moment))

    def is_lost(self, day: date) -> bool:
        """Whether the day lies in a short gap that must hold a session."""
        return any(start <= day <= end for start, end in self.lost_gaps)

    def files(self, day: date, recheck: bool = True) -> list[str]:
        """`recheck` asks for the last few days again."""
        kinds: list[str] = ["prices"]
        if day >= FIRST_DELIVERY_FILE:
            kinds.append("delivery")
        if self.calendar.state(day) == "closed" or day > today():
            return []
        if (
            self._refresh
            or self.is_lost(day)
            or (recheck and 0 < (today() - day).days <= RECENT_DAYS)
        ):
            return kinds
        session = self.calendar.sessions.get(day)
        if session:
            kinds = [kind for kind in kinds if not self.calendar.has(kind, day)]
            if "prices" in kinds and ("prices", day) in self._asked and "delivery" not in kinds:
                return []  # filled from the other file
        # Nothing proves these days closed, so the same answer on three days has to do.
        enough = 3 if session or is_weekday(day) else 1
        return [kind for kind in kinds if len(self._final[kind, day]) < enough]

    def cost(self, days: Collection[date]) -> int:
        """Requests, if the links prove the weekends closed."""
        known = {*days, *self.calendar.sessions}

        def is_asked_for(day: date) -> bool:
            friday = day - (day.weekday() - 4) * DAY
            enclosed = not is_weekday(day) and {friday, friday + 3 * DAY} <= known
            return not enclosed or day in self.calendar.sessions or self.is_lost(day)

        return sum(len(self.files(day)) for day in days if is_asked_for(day))


def broken_links(closes: Ints, previous_closes: Ints) -> Ints:
    """The rows of one instrument's bars whose previous close is not the close before them."""
    stated = previous_closes[1:]
    return np.flatnonzero((stated != NULL) & (stated != closes[:-1])) + 1


def undelivered_days(coverage: Coverage) -> Mask:
    """Sessions whose prices are stored and whose delivery file is not."""
    return coverage.mask(
        (day, day)
        for day in coverage.calendar.sessions
        if day >= FIRST_DELIVERY_FILE and not coverage.calendar.has("delivery", day)
    )


class OpenDays(NamedTuple):
    days: list[date]  # that may hold a bar, or its delivery, not yet stored
    gaps: list[date]  # those of them in a short gap that a broken link points to
    holes: list[Span]  # between bars that do not link, where no market file tells why


def open_days(
    coverage: Coverage,
    undelivered: Mask,
    instrument: Instrument | None,
    days: Ints,
    broken: Ints,
    span: Span,
) -> OpenDays:
    """`days` are its bars' day numbers, and `broken` the rows that do not link back."""
    windows = [window for window in coverage.windows.get(instrument, []) if window.all_series]
    asked = coverage.mask((window.start, window.end) for window in windows)
    final = np.zeros(coverage.size, np.int64)
    for asked_on in {window.asked_on for window in windows}:
        by = asked_on - FINAL_AFTER_DAYS * DAY
        final += coverage.mask((w.start, min(w.end, by)) for w in windows if w.asked_on == asked_on)

    wanted, settled = coverage.mask([span]), coverage.settled & ~coverage.lost
    linked, gap = np.zeros_like(asked), np.zeros_like(asked)
    holes: list[Span] = []
    if len(days):
        # No link reaches before the first bar: its own reply, or the listing day, vouches for that.
        listed_on = instrument and instrument.listed_on
        linked[: day_number(listed_on) if listed_on else 0] = True
        first = from_number(days[0])
        linked |= coverage.mask((w.start, first) for w in windows if w.start <= first <= w.end)
        linked[days[0] :] = True
        linked[days[-1] :] = False
    for before, after in zip(days[broken - 1], days[broken], strict=True):
        between = slice(before + 1, after)
        linked[between] = False
        gap[between] = after - before <= SHORT_GAP_DAYS
        if (wanted & coverage.weekday & ~settled)[between].any():
            holes.append((from_number(before + 1), from_number(after - 1)))
    # With no link to vouch for it, an empty stretch is believed when it is seen on two days, or
    # when the market has no file for it either. A short gap stays open.
    empty = (final >= 1 + coverage.weekday) | (asked & coverage.absent & ~coverage.missing)
    done = settled | (asked & linked) | (empty & ~gap)
    if len(days):
        done[days[0] : days[-1]] |= (linked & ~coverage.weekday)[days[0] : days[-1]]
    done[days] = (asked | ~undelivered)[days]
    done[day_number(today()) - RECENT_DAYS : day_number(today())] = False
    still, in_gaps = (np.flatnonzero(wanted & ~done & mask) for mask in (True, gap))
    return OpenDays([*map(from_number, still)], [*map(from_number, in_gaps)], holes)


def windows_over(days: list[date], limit: int) -> list[Span]:
    """The fewest windows of at most `limit` days that hold the sorted days, newest first."""
    windows: list[Span] = []
    for day in reversed(days):
        if windows and (windows[-1][1] - day).days < limit:
            windows[-1] = (day, windows[-1][1])
        else:
            windows.append((day, day))
    return windows
