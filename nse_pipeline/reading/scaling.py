"""Multiplies columns of bars by the exact factors of the steps after them."""

from fractions import Fraction
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nse_pipeline.domain.adjustment import ONE, Adjust, Step
from nse_pipeline.domain.bars import NULL, PLACES, QUANTITIES, Flag, Mask
from nse_pipeline.errors import ContentError
from nse_pipeline.store.histories import Histories

ADJUSTED_PLACES = 10
ADJUSTED = pa.decimal128(38, ADJUSTED_PLACES)
Run = tuple[int, int, Fraction]  # rows from, rows up to, and their factor


class Scaling:
    """Puts each instrument's rows on the basis of its last row."""

    def __init__(self, bars: Histories, steps: list[Step], adjust: Adjust) -> None:
        self._bars, self._steps, self._adjust = bars, steps, adjust
        self.flags = np.zeros(len(bars.days), np.int64)
        self.unadjustable = np.zeros(len(bars.days), bool)
        for step in steps:
            if step.flags:
                self.flags[step.row] |= step.flags_for(adjust)
            if step.unadjustable:
                self.unadjustable[bars.bounds[bars.owner[step.row]] : step.row] = True
        self.flags[self.unadjustable] |= Flag.UNADJUSTABLE

    def floats(self, column: str) -> NDArray[np.float64]:
        values = self._bars[column]
        numerators, denominators = np.ones(len(values)), np.ones(len(values))
        for start, stop, factor in self._runs(column):
            # Whole numbers give the float nearest the exact value, while they fit in one.
            small = max(factor.numerator, factor.denominator) < 2**20
            pair = factor.as_integer_ratio() if small else (float(factor), 1)
            numerators[start:stop], denominators[start:stop] = pair
        denominators *= 1 if column in QUANTITIES else 10**PLACES
        return np.where(self._absent(column), np.nan, values * numerators / denominators)

    def decimals(self, column: str) -> pa.Array:
        """Rounded once, half up, at the tenth decimal."""
        values = self._bars[column]
        shift = 10 ** (ADJUSTED_PLACES - (0 if column in QUANTITIES else PLACES))
        scaled = values.astype(object) * shift
        for start, stop, factor in self._runs(column):
            doubled = scaled[start:stop] * (2 * factor.numerator) + factor.denominator
            scaled[start:stop] = doubled // (2 * factor.denominator)
        try:
            whole = pa.array(scaled, pa.decimal128(38, 0))
        except pa.ArrowInvalid:
            raise ContentError(
                "FACTOR_TOO_LARGE",
                f"An adjusted {column} has too many digits, so some action's factor is wrong. "
                "`nse-pipeline check` names it.",
            ) from None
        return pc.if_else(self._absent(column), None, whole).view(ADJUSTED)

    def _absent(self, column: str) -> Mask:
        absent: Mask = (self._bars[column] == NULL) | self.unadjustable
        if column == "prev_close":
            absent[1:] |= self.unadjustable[
                :-1
            ]  # the jump's own previous close is on the unknown basis
        return absent

    def _runs(self, column: str) -> list[Run]:
        """Later runs come first, and none overlaps another."""
        bars, runs = self._bars, []
        basis: Adjust = "splits" if column in QUANTITIES else self._adjust
        steps = [step for step in reversed(self._steps) if step.factor(basis) != 1]
        for owner, own in groupby(steps, lambda step: bars.owner[step.row]):
            edges = [(step.row + self._lags(column, step), step.factor(basis)) for step in own]
            edges.sort(key=lambda edge: -edge[0])
            factor = ONE
            starts = [*(row for row, _ in edges[1:]), bars.bounds[owner]]
            for start, (stop, change) in zip(starts, edges, strict=True):
                factor *= change
                runs.append((start, stop, 1 / factor if column in QUANTITIES else factor))
        return runs

    def _lags(self, column: str, step: Step) -> bool:
        """An ex-date's previous close is on the old basis, unless NSE has restated it."""
        if column != "prev_close" or step.flags & Flag.AFTER_GAP:
            return False
        stated, opened = (self._bars.table[name][step.row].as_py() for name in (column, "open"))
        if (
            self._bars.follows[step.row]
            and stated == self._bars.table["close"][step.row - 1].as_py()
        ):
            return True
        return bool(stated) and abs(stated * step.total - opened) <= abs(stated - opened)
