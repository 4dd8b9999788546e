"""What the quality checks report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")

CHECKS = {
    "missing_session": "No session is missing between two stored sessions.",
    "row_count": "No session has far fewer rows than the sessions around it.",
    "ohlc_range": "Open and close lie between low and high, and no row was impossible.",
    "rejected_rows": "No row of a loaded file was rejected.",
    "instrument_gap": "Each bar's previous close is the close of the bar before it.",
    "turnover": "Turnover divided by volume, and the average price, lie in the day's range.",
    "delivery": "The delivered quantity is at most the volume.",
    "sources_disagree": "Every source of a bar gives the same values.",
    "unexplained_jump": "Each overnight move of over 30% is explained by a corporate action.",
    "corporate_action": "Each corporate action was read, and its factor fits the price move.",
    "stale": "The store, and each instrument in it, is up to date.",
}


@dataclass(frozen=True)
class Finding:
    check: str  # a key of CHECKS
    severity: Severity
    symbol: str | None  # None for the whole market
    start: date
    end: date
    message: str  # what is wrong; can hold text from a file
    advice: str  # what to do about it
    size: int = 0  # how far off a value is, in per cent, to rank findings of one check


@dataclass(frozen=True)
class CheckResult:
    checked_at: datetime
    start: date | None  # None when nothing is stored
    end: date | None
    instruments: int
    bars: int
    findings: list[Finding]  # the most serious first
    # Each day from start to end: session, closed, missing, pending or not_loaded.
    days: Mapping[date, str] = field(repr=False)

    @property
    def passed(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)
