"""Gathers what a read must tell its caller into one warning."""

import shlex
import warnings
from collections import defaultdict
from datetime import date

import numpy as np

from nse_pipeline.domain.adjustment import Adjust, Step
from nse_pipeline.domain.bars import Flag, Mask, flag_names
from nse_pipeline.domain.days import DAY, day_number, describe_span, from_number, spans_of, today
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.domain.wording import some_of
from nse_pipeline.errors import NsePipelineWarning
from nse_pipeline.store.histories import Histories
from nse_pipeline.store.snapshot import Snapshot

_NAMED = 40
_SPOILS_EARLIER_VALUES = (Flag.DOUBTFUL_FACTOR | Flag.ESTIMATED).value


class Notices:
    def __init__(self, start: date | None, end: date | None) -> None:
        self._start, self._end = start, end
        self._reached = False  # whether any bar is of the start or later
        self._unloaded: Mask | None = None  # by day number
        self._short: list[str] = []  # the named instruments that lack those days
        self._breaks: dict[str, list[str]] = defaultdict(list)  # by kind

    def note_unloaded(self, snapshot: Snapshot, bars: Histories) -> None:
        """An open end of the range means as far as there are bars."""
        start = None if self._start is None else day_number(self._start)
        end = None if self._end is None else day_number(self._end)
        for number, instrument in enumerate(bars.instruments):
            days = bars.days[bars.bounds[number] : bars.bounds[number + 1]]
            if len(days) and (start or 0) <= days[-1] and (end is None or days[0] <= end):
                self._reached = True
                first, last = days[0] if start is None else start, days[-1] if end is None else end
                self._note_days(snapshot, instrument, first, last)
            elif snapshot.names is not None:
                self.note_no_bars(snapshot, instrument)

    def note_no_bars(self, snapshot: Snapshot, instrument: Instrument | None = None) -> None:
        """Of one instrument, or once all are read, of the whole market if none had a bar."""
        if (self._start or self._end) and (instrument or not self._reached):
            last = self._end or today()
            first = self._start or last - 6 * DAY
            self._note_days(snapshot, instrument, day_number(first), day_number(last))

    def _note_days(
        self, snapshot: Snapshot, instrument: Instrument | None, first: int, last: int
    ) -> None:
        asked = slice(max(first, 0), max(last + 1, 0))
        if (unloaded := snapshot.coverage.unloaded(instrument)[asked]).any():
            if self._unloaded is None:
                self._unloaded = np.zeros(snapshot.coverage.size, bool)
            self._unloaded[asked] |= unloaded
            if instrument and snapshot.names:
                self._short.append(instrument.symbol)

    def note_breaks(self, bars: Histories, steps: list[Step], adjust: Adjust, shown: Mask) -> None:
        """The breaks among the shown rows, and later ones that spoil their values."""
        owners = set(np.unique(bars.owner[shown]).tolist())
        for step in steps:
            if not (flags := step.flags and step.flags_for(adjust)):
                continue
            spoils = step.unadjustable or flags & _SPOILS_EARLIER_VALUES
            later = bars.follows[step.row] and bars.owner[step.row] in owners
            if shown[step.row] or (spoils and later):
                kind = (
                    flag_names(flags) + ", so earlier adjusted values are null" * step.unadjustable
                )
                symbol = bars.instruments[bars.owner[step.row]].symbol
                self._breaks[kind].append(f"{symbol} {from_number(bars.days[step.row])}")

    def warn(self) -> None:
        parts = []
        if self._unloaded is not None:
            spans = spans_of(map(from_number, np.flatnonzero(self._unloaded)), reach=3)
            named = map(shlex.quote, self._short if len(self._short) <= _NAMED else [])
            command = ["nse-pipeline sync", *named, f"--start {spans[0][0]} --end {spans[-1][1]}"]
            days = some_of([describe_span(*span) for span in spans], 5)
            parts.append(f"Bars of {days} were never loaded. Run `{' '.join(command)}`.")
        if self._breaks:
            kinds = (f"{some_of(each, _NAMED)} ({kind})" for kind, each in self._breaks.items())
            parts.append(
                f"The adjusted history has breaks at {'; '.join(kinds)}. "
                "`nse-pipeline actions SYMBOL` explains each, and `nse-pipeline check` lists all."
            )
        if parts:
            warnings.warn(" ".join(parts), NsePipelineWarning, stacklevel=3)
