"""Instruments' histories: bars joined to the directory, a bounded number at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nse_pipeline.domain.bars import Ints, Mask, ints
from nse_pipeline.domain.days import FIRST_SESSION, day_number, today
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.store import bars
from nse_pipeline.store.database import Connection

_DAYS_AT_ONCE = 300_000  # instruments times calendar days


@dataclass
class Histories:
    """Bars in order of instrument and date, with each instrument's last bar before the range."""

    instruments: Sequence[Instrument]
    table: pa.Table
    owner: Ints  # each row's index into `instruments`
    days: Ints

    def __getitem__(self, column: str) -> Ints:
        return ints(self.table[column])

    @cached_property
    def bounds(self) -> list[int]:
        """Instrument n has the rows from bounds[n] up to bounds[n + 1]."""
        bounds: list[int] = np.searchsorted(self.owner, range(len(self.instruments) + 1)).tolist()
        return bounds

    @cached_property
    def follows(self) -> Mask:
        """Whether the row before is the same instrument's."""
        return np.asarray(np.diff(self.owner, prepend=-1) == 0)

    def row_from(self, number: int, day: date) -> int | None:
        """The row of instrument `number`'s first bar on or after the day."""
        first, stop = self.bounds[number : number + 2]
        row = first + int(self.days[first:stop].searchsorted(day_number(day)))
        return row if row < stop else None

    def within(self, start: date, end: date) -> Mask:
        return (self.days >= day_number(start)) & (self.days <= day_number(end))


def histories(
    connection: Connection,
    instruments: Sequence[Instrument],
    start: date,
    end: date,
    columns: Sequence[str],
    known: int | None = None,
) -> Iterator[Histories]:
    first = FIRST_SESSION if known is not None else start
    chunk: list[Instrument] = []
    size = 0
    for number, instrument in enumerate(instruments, 1):
        chunk.append(instrument)
        traded = instrument.traded or (today(), today())
        size += max((min(end, traded[1]) - max(first, traded[0])).days, 0) + 1
        if size >= _DAYS_AT_ONCE or number == len(instruments):
            symbols = {symbol for instrument in chunk for symbol in instrument.symbols}
            names = list(dict.fromkeys(["symbol", "date", *columns]))
            yield _arrange(chunk, bars.bars(connection, symbols, start, end, names, known), start)
            chunk, size = [], 0


def _arrange(instruments: list[Instrument], table: pa.Table, start: date) -> Histories:
    spans = sorted((*span, n) for n, found in enumerate(instruments) for span in found.spans)
    symbols = list(dict.fromkeys(span[0] for span in spans))
    code = {symbol: n << 20 for n, symbol in enumerate(symbols)}
    starts = np.array([code[symbol] + max(day_number(day), 0) for symbol, day, _, _ in spans])
    untils = np.array([code[symbol] + day_number(day) for symbol, _, day, _ in spans])
    days = ints(table["date"])
    keys = ints(pc.index_in(table["symbol"], pa.array(symbols))) << 20 | days
    at = np.searchsorted(starts, keys, side="right") - 1
    owner = np.array([span[3] for span in spans])[at]

    rows = np.flatnonzero((at >= 0) & (keys < untils[at]))
    rows = rows[np.argsort(owner[rows] << 20 | days[rows], kind="stable")]
    early = days[rows] < day_number(start)
    superfluous = np.append(early[1:] & (np.diff(owner[rows]) == 0), False)[: len(rows)]
    rows = rows[~superfluous]
    return Histories(instruments, table.take(rows), owner[rows], days[rows])
