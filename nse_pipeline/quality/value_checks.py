"""The checks that look at one bar alone."""

from collections import defaultdict
from collections.abc import Iterator

from nse_pipeline.domain.bars import MONEY, NULL, OHLC, UNITS_PER_RUPEE, Flag, outside_range, rupees
from nse_pipeline.domain.days import from_number
from nse_pipeline.domain.findings import Finding
from nse_pipeline.domain.merge import differs
from nse_pipeline.quality.batch import EXPLAIN, Batch
from nse_pipeline.store import bars as stored

_SLACK = 0.01  # NSE rounds the average price, and once rounded turnover too
_REFETCH = f"{EXPLAIN} If NSE has corrected it since, `nse-pipeline sync --refresh` takes that."


def ohlc_range(batch: Batch) -> Iterator[Finding]:
    opens, high, low, close = (batch.bars[name] for name in OHLC)
    for row in batch.rows(outside_range(opens, high, low, close)):
        strays = [
            f"{name} {rupees(price)}"
            for name, price in (("open", opens[row]), ("close", close[row]))
            if not low[row] <= price <= high[row]
        ]
        subject = f"The {' and '.join(strays)} {'are' if strays[1:] else 'is'}"
        message = f"{subject} outside {_range(low[row], high[row])}."
        ends = opens[row], close[row]
        ratio = max(max(ends) / high[row], low[row] / min(ends))
        yield batch.finding(row, "ohlc_range", "error", message, _REFETCH, ratio)


def turnover(batch: Batch) -> Iterator[Finding]:
    low, high, volume, value, vwap = (
        batch.bars[name] for name in ("low", "high", "volume", "turnover", "vwap")
    )
    least, most = low * (1 - _SLACK), high * (1 + _SLACK)
    bad_value = (value < least * volume - UNITS_PER_RUPEE) | (
        value > most * volume + UNITS_PER_RUPEE
    )
    bad_value &= (value != NULL) & (volume != NULL)
    bad_vwap = (vwap != NULL) & ((vwap < least) | (vwap > most))
    for row in batch.rows(bad_value | bad_vwap):
        if bad_value[row]:
            what = f"Turnover {rupees(value[row])} on {volume[row]} shares is an average"
            average = value[row] / max(volume[row], 1)
        else:
            what = f"The average price {rupees(vwap[row])} is"
            average = vwap[row]
        message = f"{what} outside {_range(low[row], high[row])}."
        yield batch.finding(row, "turnover", "error", message, _REFETCH, average / high[row])


def delivery(batch: Batch) -> Iterator[Finding]:
    volume, delivered = batch.bars["volume"], batch.bars["delivery_quantity"]
    for row in batch.rows((volume != NULL) & (delivered > volume)):
        message = f"Delivery of {delivered[row]} is above the volume of {volume[row]}."
        ratio = delivered[row] / max(volume[row], 1)
        yield batch.finding(row, "delivery", "error", message, _REFETCH, ratio)


def sources_disagree(batch: Batch) -> Iterator[Finding]:
    rows = batch.rows((batch.bars["flags"] & (Flag.SOURCES_DISAGREE | Flag.REVISED)) != 0)
    if not rows:
        return
    table, days, key = batch.bars.table.take(rows), batch.bars.days[rows], ["symbol", "date"]
    span = from_number(days.min()), from_number(days.max())
    observed = stored.observations(
        batch.snapshot.connection, set(table["symbol"].to_pylist()), *span
    )
    sources = defaultdict(list)
    for seen in observed.join(table.select(key), key, join_type="left semi").to_pylist():
        sources[seen["symbol"], seen["date"]].append(seen)

    for row, bar in zip(rows, table.to_pylist(), strict=True):
        differences = {
            f"{name} is {_shown(name, bar[name])}, not {_shown(name, seen[name])}"
            for seen in sources[bar["symbol"], bar["date"]]
            for name in differs(seen, bar)
        }
        details = "; ".join(sorted(differences)[:4])
        if bar["flags"] & Flag.SOURCES_DISAGREE:
            message = f"Sources disagree, and by rank {details}."
            yield batch.finding(row, "sources_disagree", "warning", message, EXPLAIN)
        else:
            message = f"A later file revised it: {details}."
            yield batch.finding(row, "sources_disagree", "info", message, EXPLAIN)


def _range(low: int, high: int) -> str:
    return f"the day's range of {rupees(low)} to {rupees(high)}"


def _shown(name: str, value: int | str) -> object:
    return rupees(int(value)) if name in MONEY else value
