"""Some instruments' bars under check."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from nse_pipeline.adjusting.steps import Steps
from nse_pipeline.domain.bars import Mask
from nse_pipeline.domain.days import from_number
from nse_pipeline.domain.findings import Finding, Severity
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.domain.planning import SHORT_GAP_DAYS
from nse_pipeline.store.histories import Histories
from nse_pipeline.store.snapshot import Snapshot

EXPLAIN = "`nse-pipeline explain SYMBOL DATE` shows NSE's line."


@dataclass(frozen=True)
class Batch:
    snapshot: Snapshot
    bars: Histories
    shown: Mask  # the rows within the dates to check
    steps: Steps

    def rows(self, faulty: Mask) -> list[int]:
        rows: list[int] = np.flatnonzero(faulty & self.shown).tolist()
        return rows

    def instrument(self, row: int) -> Instrument:
        return self.bars.instruments[int(self.bars.owner[row])]

    def day(self, row: int) -> date:
        return from_number(self.bars.days[row])

    def after_pause(self, row: int) -> bool:
        """Whether the share had not traded for a while, being suspended or thin."""
        return bool(self.bars.days[row] - self.steps.cover.previous_day[row] > SHORT_GAP_DAYS)

    def finding(
        self, row: int, check: str, severity: Severity, message: str, advice: str, ratio: float = 1
    ) -> Finding:
        """`ratio` is the value over what it should be."""
        day, size = self.day(row), round(100 * max(ratio, 1 / max(ratio, 1e-9)) - 100)
        return Finding(
            check, severity, self.instrument(row).symbol, day, day, message, advice, size
        )
