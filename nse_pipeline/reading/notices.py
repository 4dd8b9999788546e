"""Gathers what a read must tell its caller into one warning."""

import shlex
import warnings
from collections.abc import Sequence
from datetime import date

import numpy as np

from nse_pipeline.domain.adjustment import Adjust, Step
from nse_pipeline.domain.bars import Flag, Mask, flag_names
from nse_pipeline.domain.coverage import spans_in
from nse_pipeline.domain.days import day_number, describe_span, from_number, today
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.errors import NsePipelineWarning
from nse_pipeline.reading.snapshot import Snapshot
from nse_pipeline.store.histories import Histories

_NAMED = 25


class Notices:
    def __init__(self) -> None:
        self._unloaded = ""
        self._breaks: list[str] = []

    def note_unloaded(self, snapshot: Snapshot, start: date | None, end: date | None) -> None:
        """An open end of the range means as far as there are bars."""
        coverage = snapshot.coverage
        days, lacking = np.zeros(coverage.size, bool), []
        instruments: Sequence[Instrument | None] = snapshot.instruments
        for instrument in instruments or [None] * (snapshot.names is None):
            traded = instrument and instrument.traded
            first = start or (traded[0] if traded else end)
            last = end or (traded[1] if traded and first and traded[1] >= first else today())
            if first:
                asked = slice(max(day_number(first), 0), max(day_number(last) + 1, 0))
                if (unloaded := coverage.unloaded(instrument)[asked]).any():
                    days[asked] |= unloaded
                    lacking += [instrument.symbol] if instrument and snapshot.names else []
        if spans := spans_in(days, 0, len(days)):
            named = list(map(shlex.quote, lacking)) if len(lacking) <= _NAMED else []
            command = ["nse-pipeline sync", *named, f"--start {spans[0][0]} --end {spans[-1][1]}"]
            self._unloaded = (
                f"Bars of {_some([describe_span(*span) for span in spans], 5)} were never loaded. "
                f"Run `{' '.join(command)}`."
            )

    def note_breaks(self, bars: Histories, steps: list[Step], adjust: Adjust, shown: Mask) -> None:
        """The breaks among the shown rows, and later ones that spoil their values."""
        owners = set(np.unique(bars.owner[shown]).tolist())
        for step in steps:
            flags = step.flags and step.flags_for(adjust)
            spoils = step.blind or step.flags & (Flag.DOUBTFUL_FACTOR | Flag.ESTIMATED).value
            later = bars.follows[step.row] and bars.owner[step.row] in owners
            if flags and (shown[step.row] or (spoils and later)):
                symbol = bars.instruments[bars.owner[step.row]].symbol
                nulls = "; earlier adjusted values are null" if step.blind else ""
                day = from_number(bars.days[step.row])
                self._breaks.append(f"{symbol} {day} ({flag_names(flags)}{nulls})")

    def warn(self) -> None:
        parts = [self._unloaded] if self._unloaded else []
        if self._breaks:
            parts.append(
                f"The adjusted history has breaks at {_some(self._breaks, _NAMED)}. "
                "`nse-pipeline actions SYMBOL` explains each, and `nse-pipeline check` lists all."
            )
        if parts:
            warnings.warn(" ".join(parts), NsePipelineWarning, stacklevel=3)


def _some(items: list[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")
