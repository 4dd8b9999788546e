"""What a job of many captures reports."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from nse_pipeline.domain.records import Counts, Load

Progress = Callable[[int, int, str], None]  # steps done, steps in all, and the one at hand


def quiet(done: int, total: int, step: str) -> None:
    """Shows no progress."""


@dataclass(frozen=True)
class Failure:
    subject: str  # a file, an instrument or a day
    reason: str
    message: str


@dataclass
class Summary(Counts):
    """PARTIAL means that the job ran to its end, with rows rejected or some of it failed."""

    status: Literal["SUCCESS", "PARTIAL", "FAILED"] = "SUCCESS"
    files: int = 0
    first_trading_date: date | None = None
    last_trading_date: date | None = None
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def count(self, loads: Iterable[Load]) -> None:
        """Adds up the stored loads, and sets the status. The counts are of bars alone."""
        stored = [load for load in loads if load.dataset and not load.failure_reason]
        bars = [load for load in stored if load.bars_of]
        self.files = len(stored)
        for load in bars:
            self.add(load)
        self.first_trading_date = min((b.first_date for b in bars if b.first_date), default=None)
        self.last_trading_date = max((b.last_date for b in bars if b.last_date), default=None)
        for load in stored:
            source = load.capture.source
            if load.message:
                self.notes.append(f"{source}: {load.message}")
            if load.rows_rejected:
                self.notes.append(
                    f"{source}: {load.rows_rejected} rejected. `nse-pipeline check` lists the rows."
                )
        if self.status == "SUCCESS" and (self.failures or any(s.rows_rejected for s in stored)):
            self.status = "PARTIAL"
