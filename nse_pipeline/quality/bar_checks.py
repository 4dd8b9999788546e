"""The checks that look at each bar, and at the bar before it."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

import numpy as np

from nse_pipeline.domain.adjustment import Step
from nse_pipeline.domain.bars import MONEY, NULL, OHLC, UNITS_PER_RUPEE, Flag, Mask, rupees
from nse_pipeline.domain.days import DAY, from_number
from nse_pipeline.domain.findings import Finding, Severity
from nse_pipeline.domain.merge import differs
from nse_pipeline.domain.planning import SHORT_GAP_DAYS, broken_links
from nse_pipeline.reading.snapshot import Snapshot
from nse_pipeline.reading.steps import Steps
from nse_pipeline.store import bars as stored
from nse_pipeline.store.histories import Histories

_SLACK = 0.01  # NSE rounds the average price, and once rounded turnover too
_EXPLAIN = "`nse-pipeline explain SYMBOL DATE` shows NSE's line."
_REFETCH = f"{_EXPLAIN} If NSE has corrected it since, `nse-pipeline sync --refresh` takes that."
_OWN_ACTION = "Supply the factor in a CSV of symbol, ex-date, factor and note, and import it."


class BarChecks:
    def __init__(self, snapshot: Snapshot, bars: Histories, start: date, end: date) -> None:
        self._snapshot, self._bars = snapshot, bars
        self._shown = bars.within(start, end)
        self._steps = Steps(snapshot, bars)

    def findings(self) -> Iterator[Finding]:
        yield from self._values()
        yield from self._sources()
        yield from self._links()
        for step in self._steps.steps:
            if step.flags and self._shown[step.row] and not step.flags & Flag.AFTER_GAP:
                yield self._break(step)

    def _finding(
        self, row: int, check: str, severity: Severity, message: str, advice: str
    ) -> Finding:
        symbol, day = self._bars.instruments[self._bars.owner[row]].symbol, self._day(row)
        return Finding(check, severity, symbol, day, day, message, advice)

    def _day(self, row: int) -> date:
        return from_number(self._bars.days[row])

    def _rows(self, faulty: Mask) -> list[int]:
        rows: list[int] = np.flatnonzero(faulty & self._shown).tolist()
        return rows

    def _values(self) -> Iterator[Finding]:
        opens, high, low, close = (self._bars[name] for name in OHLC)
        volume, turnover, vwap = (self._bars[name] for name in ("volume", "turnover", "vwap"))
        delivered = self._bars["delivery_quantity"]

        def day_range(row: int) -> str:
            return f"the day's range of {rupees(low[row])} to {rupees(high[row])}"

        for row in self._rows((np.minimum(opens, close) < low) | (np.maximum(opens, close) > high)):
            prices = f"Open {rupees(opens[row])} or close {rupees(close[row])}"
            yield self._finding(
                row, "ohlc_range", "error", f"{prices} is outside {day_range(row)}.", _REFETCH
            )

        least, most = low * (1 - _SLACK), high * (1 + _SLACK)
        outside = (turnover < least * volume - UNITS_PER_RUPEE) | (
            turnover > most * volume + UNITS_PER_RUPEE
        )
        outside &= (turnover != NULL) & (volume != NULL)
        for row in self._rows(outside):
            message = f"Turnover {rupees(turnover[row])} on {volume[row]} shares"
            message += f" is an average outside {day_range(row)}."
            yield self._finding(row, "turnover", "error", message, _REFETCH)
        for row in self._rows((vwap != NULL) & ((vwap < least) | (vwap > most)) & ~outside):
            message = f"The average price {rupees(vwap[row])} is outside {day_range(row)}."
            yield self._finding(row, "turnover", "error", message, _REFETCH)

        for row in self._rows((volume != NULL) & (delivered > volume)):
            message = f"Delivery of {delivered[row]} is above the volume of {volume[row]}."
            yield self._finding(row, "delivery", "error", message, _REFETCH)

    def _sources(self) -> Iterator[Finding]:
        flags = self._bars["flags"]
        rows = self._rows(flags & (Flag.SOURCES_DISAGREE | Flag.REVISED) != 0)
        if not rows:
            return
        table, days = self._bars.table.take(rows), self._bars.days[rows]
        symbols, span = set(table["symbol"].to_pylist()), map(from_number, (days.min(), days.max()))
        said = stored.observations(self._snapshot.connection, symbols, *span)
        others = defaultdict(list)
        for seen in said.join(
            table.select(["symbol", "date"]), ["symbol", "date"], join_type="left semi"
        ).to_pylist():
            others[seen["symbol"], seen["date"]].append(seen)
        for row, bar in zip(rows, table.to_pylist(), strict=True):
            details = sorted(
                {
                    f"{name} is {_shown(name, bar[name])}, not {_shown(name, seen[name])}"
                    for seen in others[bar["symbol"], bar["date"]]
                    for name in differs(seen, bar)
                }
            )
            disagree = flags[row] & Flag.SOURCES_DISAGREE
            cause = "Sources disagree, and by rank" if disagree else "A later file revised it:"
            severity: Severity = "warning" if disagree else "info"
            yield self._finding(
                row, "sources_disagree", severity, f"{cause} {'; '.join(details[:4])}.", _EXPLAIN
            )

    def _links(self) -> Iterator[Finding]:
        bars, coverage = self._bars, self._snapshot.coverage
        closes, stated = bars["close"], bars["prev_close"]
        restated = {step.row for step in self._steps.steps if step.splits != 1}
        for row in broken_links(closes, stated).tolist():
            if not (bars.follows[row] and self._shown[row]):
                continue
            instrument = bars.instruments[bars.owner[row]]
            between = slice(bars.days[row - 1] + 1, bars.days[row])
            unproved = ~coverage.settled[between] & coverage.weekday[between]
            received = (
                coverage.received(instrument)[between] if instrument in coverage.windows else False
            )
            if (coverage.lost[between] & ~np.asarray(received)).any():
                continue  # the market's finding covers it, once for all shares
            if row in restated and not unproved.any():
                continue
            before, day = self._day(row - 1), self._day(row)
            message = (
                f"The previous close on {day} is {rupees(stated[row])}, but {before} closed at "
                f"{rupees(closes[row - 1])}"
            )
            severity: Severity = "warning"
            if unproved.any():
                asked = bool((unproved & received).any())
                severity = "error" if asked else "warning"
                message += (
                    ": NSE's history lacks a bar." if asked else ": days between were never loaded."
                )
                advice = "`nse-pipeline sync SYMBOL --start DATE` fills the gap."
            else:
                message += ": NSE restated it, or it traded in between."
                advice = f"Usually harmless. {_EXPLAIN}"
            start = min(before + DAY, day)
            yield Finding(
                "instrument_gap", severity, instrument.symbol, start, day, message, advice
            )

    def _break(self, step: Step) -> Finding:
        row, move = step.row, f"{step.move - 1:+.0%}"
        texts = "; ".join(dict.fromkeys(f"'{applied.action.text}'" for applied in step.applied))
        if step.flags & Flag.UNEXPLAINED_JUMP:
            message = (
                f"It opened {move} from the close before, and no corporate action explains that."
            )
            paused = self._bars.days[row] - self._bars.days[row - 1] > SHORT_GAP_DAYS
            advice = (
                f"If it was a split or a bonus: {_OWN_ACTION} A factor of 1 says the move was real."
            )
            if self._steps.lacking[row]:
                advice = (
                    "No actions are loaded for this date. Run `nse-pipeline sync --only-actions`."
                )
            message += f" Listed for that day: {texts}." if texts else ""
            return self._finding(
                row, "unexplained_jump", "info" if paused else "warning", message, advice
            )
        if step.flags & Flag.DOUBTFUL_FACTOR:
            message = (
                f"After the factor {float(step.total):.4g} for {texts}, it still opened {move}."
            )
        elif step.flags & Flag.DEMERGER:
            message = f"A demerger. Its factor is estimated from the open: {float(step.total):.4g}."
        else:
            message = f"{texts} could not be read, so it is not adjusted for."
        return self._finding(row, "corporate_action", "warning", message, _OWN_ACTION)


def _shown(name: str, value: int | str) -> object:
    return rupees(int(value)) if name in MONEY else value
