"""The one way out: stored bars in their public columns, a bounded number at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nse_pipeline.adjusting import steps
from nse_pipeline.domain.adjustment import Adjust
from nse_pipeline.domain.bars import (
    MONEY,
    PLACES,
    PRICES,
    PUBLIC_COLUMNS,
    QUANTITIES,
    UNITS_PER_RUPEE,
    Mask,
    decimals,
    flag_names,
)
from nse_pipeline.domain.days import EARLIEST, LATEST, DateLike, as_range
from nse_pipeline.errors import UsageError
from nse_pipeline.reading.notices import Notices
from nse_pipeline.reading.scaling import ADJUSTED, Scaling
from nse_pipeline.store.histories import Histories
from nse_pipeline.store.snapshot import Snapshot


@dataclass
class Query:
    start: DateLike | None = None
    end: DateLike | None = None
    adjust: Adjust | None = None
    columns: Sequence[str] = PUBLIC_COLUMNS
    exact: bool = True

    def __post_init__(self) -> None:
        self._first, self._last = as_range(self.start, self.end)
        self.notices = Notices(self._first, self._last)
        if self.adjust not in (None, "splits", "total"):
            raise UsageError("INVALID_OPTION", "`adjust` must be None, 'splits' or 'total'.")
        given = [self.columns] if isinstance(self.columns, str) else self.columns
        self.columns = list(dict.fromkeys(given))
        if not self.columns or not set(self.columns) <= set(PUBLIC_COLUMNS):
            raise UsageError(
                "INVALID_OPTION", f"`columns` must be among {', '.join(PUBLIC_COLUMNS)}."
            )

    @property
    def span(self) -> tuple[date, date]:
        return self._first or EARLIEST, self._last or LATEST

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, self._type(name)) for name in self.columns])

    def histories(
        self, snapshot: Snapshot, end: date, columns: Sequence[str]
    ) -> Iterator[Histories]:
        for bars in snapshot.histories(self.span[0], end, columns):
            self.notices.note_unloaded(snapshot, bars)
            yield bars
        if snapshot.names is None:
            self.notices.note_no_bars(snapshot)

    def tables(self, snapshot: Snapshot) -> Iterator[pa.Table]:
        """In order of instrument and date."""
        stored = [name for name in self.columns if name != "traded_as"]
        # The basis is the latest stored bar, so adjusting reads past the end of the range.
        end, needed = (LATEST, steps.COLUMNS) if self.adjust else (self.span[1], ())
        for bars in self.histories(snapshot, end, [*stored, *needed]):
            shown = bars.within(*self.span)
            if shown.any():
                scaling = self.adjust and self._scaling(snapshot, bars, shown, self.adjust)
                columns = [self._column(name, bars, scaling) for name in self.columns]
                yield pa.table(columns, schema=self.schema).filter(shown)

    def _scaling(self, snapshot: Snapshot, bars: Histories, shown: Mask, adjust: Adjust) -> Scaling:
        found = steps.Steps(snapshot, bars)
        # Each step from the first shown bar to the basis counts, and so does the basis's own day.
        later = np.roll(bars.within(self.span[0], LATEST), 1) & bars.follows
        basis = ~np.roll(bars.follows, -1)
        needed = (later | basis) & np.isin(bars.owner, bars.owner[shown])
        found.cover.require(needed, self.span[0])
        self.notices.note_breaks(bars, found.steps, adjust, shown)
        return Scaling(bars, found.steps, adjust)

    def _column(self, name: str, bars: Histories, scaling: Scaling | None) -> pa.Array:
        if name == "symbol":
            return pa.array([instrument.symbol for instrument in bars.instruments]).take(bars.owner)
        if name == "flags":
            flags = bars["flags"] | (scaling.flags if scaling else 0)
            kinds, which = np.unique(flags, return_inverse=True)
            return pa.array(map(flag_names, kinds), pa.string()).take(which)
        if scaling and name in (*PRICES, *QUANTITIES):
            if self.exact:
                return scaling.decimals(name)
            return pa.array(scaling.floats(name), from_pandas=True)
        column = bars.table["symbol" if name == "traded_as" else name]
        if name not in MONEY:
            return column
        if self.exact:
            return decimals(column)
        return pc.divide(column.cast(pa.float64(), safe=False), UNITS_PER_RUPEE)

    def _type(self, name: str) -> pa.DataType:
        if self.adjust and name in (*PRICES, *QUANTITIES):
            return ADJUSTED if self.exact else pa.float64()
        if name in MONEY:
            return pa.decimal128(18, PLACES) if self.exact else pa.float64()
        if name in (*QUANTITIES, "trades"):
            return pa.int64()
        return pa.date32() if name == "date" else pa.string()
