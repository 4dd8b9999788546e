"""Which days have been loaded, for the market and for each instrument."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nse_pipeline.domain.bars import Mask
from nse_pipeline.domain.calendar import Calendar
from nse_pipeline.domain.days import (
    DAY,
    FIRST_SESSION,
    Span,
    day_number,
    today,
)
from nse_pipeline.domain.identity import Directory, Instrument


class Window(NamedTuple):
    """Days for which one instrument's history was received."""

    symbol: str
    held_on: date  # a day on which the symbol was the instrument's
    start: date
    end: date
    asked_on: date
    all_series: bool


class Coverage:
    """Answers are masks indexed by day number."""

    def __init__(
        self,
        runs: Sequence[Span],
        calendar: Callable[[], Calendar],
        directory: Directory,
        windows: Iterable[Window],
        absent: Iterable[date],
    ) -> None:
        """`runs` are the stretches of linked sessions, in order, which is all that a read needs.

        `absent` are days for which NSE had no market file, when asked a while later.
        """
        self._calendar = calendar
        self.windows: dict[Instrument | None, list[Window]] = defaultdict(list)
        for window in windows:
            if holder := directory.holder(window.symbol, window.held_on):
                self.windows[holder].append(window)

        gaps = [(before[1] + DAY, after[0] - DAY) for before, after in pairwise(runs)]
        self.size = day_number(max([today(), *(end for _, end in runs)])) + 2
        self.settled, self.missing = self.mask(runs), self.mask(gaps)
        # With no proof either way, only a past weekday is expected to have bars.
        self.weekday = np.is_busday(np.arange(self.size).astype("datetime64[D]"))
        self._open = self.weekday & self.mask([(FIRST_SESSION, today() - DAY)])
        self.absent = self.mask((day, day) for day in absent)
        self._open &= ~self.absent & ~self.settled
        for start, end in gaps:
            gap = slice(day_number(start), day_number(end) + 1)
            self._open[gap] |= (end - start).days < 7 or not self._open[gap].any()

    @cached_property
    def calendar(self) -> Calendar:
        return self._calendar()

    @cached_property
    def lost(self) -> Mask:
        """Days on which the market's files fall short: a gap, or a session with too few rows."""
        sessions = self.calendar.sessions.values()
        short = (s.day for s in sessions if self.calendar.is_short(s.day, s.rows))
        return self.missing | self.mask((day, day) for day in short)

    def mask(self, spans: Iterable[Span]) -> Mask:
        mask = np.zeros(self.size, bool)
        for start, end in spans:
            mask[max(day_number(start), 0) : max(day_number(end) + 1, 0)] = True
        return mask

    def received(self, instrument: Instrument | None) -> Mask:
        return self.mask((window.start, window.end) for window in self.windows.get(instrument, []))

    def unloaded(self, instrument: Instrument | None) -> Mask:
        """Days that may hold a bar which was never loaded."""
        if instrument not in self.windows:
            return self._open
        return self._open & ~self.received(instrument)
