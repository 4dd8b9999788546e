"""The checks that look at one bar alone."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from nse_pipeline.domain.bars import MONEY, UNITS_PER_RUPEE, Flag, rupees
from nse_pipeline.domain.findings import Cause, Fault
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.domain.merge import differs
from nse_pipeline.quality.scope import EXPLAIN, REFRESH, Scope, fault, symbol_on
from nse_pipeline.store import suspects

Bar = dict[str, Any]

_SLACK = 0.01  # NSE rounds the average price, and once rounded turnover too
_DIFFER = (Flag.SOURCES_DISAGREE | Flag.REVISED).value
_RANGE = "outside the day's range of {low:money} to {high:money}."
_ADVICE = f"{EXPLAIN} {REFRESH}"

OPEN_OUTSIDE = Cause(
    "open_outside_range",
    "ohlc_range",
    "error",
    "The open {open:money} is " + _RANGE,
    _ADVICE,
    "bars have an open outside the day's range",
)
CLOSE_OUTSIDE = OPEN_OUTSIDE._replace(
    name="close_outside_range",
    message="The close {close:money} is " + _RANGE,
    many="bars have a close outside the day's range",
)
BOTH_OUTSIDE = OPEN_OUTSIDE._replace(
    name="open_and_close_outside_range",
    message="The open {open:money} and close {close:money} are " + _RANGE,
    many="bars have an open and a close outside the day's range",
)
TURNOVER = Cause(
    "turnover_outside_range",
    "turnover",
    "error",
    "Turnover {turnover:money} on {volume} shares is an average " + _RANGE,
    _ADVICE,
    "bars have a turnover that does not fit their volume and prices",
)
AVERAGE = TURNOVER._replace(
    name="average_outside_range",
    message="The average price {vwap:money} is " + _RANGE,
    many="bars have an average price outside the day's range",
)
DELIVERY = Cause(
    "delivery_above_volume",
    "delivery",
    "error",
    "Delivery of {delivered} is above the volume of {volume}.",
    _ADVICE,
    "bars have more delivery than volume",
)
DISAGREE = Cause(
    "sources_differ",
    "sources_disagree",
    "warning",
    "Sources disagree, and by rank {details}.",
    EXPLAIN,
    "bars have sources that give different values",
)
REVISED = Cause(
    "revised",
    "sources_disagree",
    "info",
    "A later file revised it: {details}.",
    EXPLAIN,
    "bars were revised by a later file",
)


def value_faults(scope: Scope) -> Iterator[Fault]:
    connection, directory = scope.snapshot.connection, scope.snapshot.directory
    odd = suspects.suspect_bars(
        connection, scope.symbols, scope.start, scope.end, _SLACK
    ).to_pylist()
    sources, flagged = defaultdict(list), [bar for bar in odd if bar["flags"] & _DIFFER]
    for seen in suspects.observed(connection, [(bar["symbol"], bar["date"]) for bar in flagged]):
        sources[seen["symbol"], seen["date"]].append(seen)
    for bar in odd:
        symbol, day = bar["symbol"], bar["date"]
        owner = directory.holder(symbol, day)
        if owner and owner in scope.instruments and symbol_on(owner, day) == symbol:
            yield from _misfits(owner, bar)
            if bar["flags"] & _DIFFER:
                yield _difference(owner, bar, sources[symbol, day])


def _misfits(owner: Instrument, bar: Bar) -> Iterator[Fault]:
    low, high, volume = bar["low"], bar["high"], bar["volume"]

    def found(cause: Cause, ratio: float, **values: int) -> Fault:
        return fault(cause, owner, bar["date"], ratio, None, low=low, high=high, **values)

    if strays := {name: bar[name] for name in ("open", "close") if not low <= bar[name] <= high}:
        one = OPEN_OUTSIDE if "open" in strays else CLOSE_OUTSIDE
        ratio = max(max(price / high, low / price) for price in strays.values())
        yield found(BOTH_OUTSIDE if len(strays) > 1 else one, ratio, **strays)

    least, most, value, vwap = low * (1 - _SLACK), high * (1 + _SLACK), bar["turnover"], bar["vwap"]
    if None not in (value, volume) and not (
        least * volume - UNITS_PER_RUPEE <= value <= most * volume + UNITS_PER_RUPEE
    ):
        yield found(TURNOVER, value / max(volume, 1) / high, turnover=value, volume=volume)
    elif vwap is not None and not least <= vwap <= most:
        yield found(AVERAGE, vwap / high, vwap=vwap)

    if volume is not None and (delivered := bar["delivery_quantity"] or 0) > volume:
        yield found(DELIVERY, delivered / max(volume, 1), delivered=delivered, volume=volume)


def _difference(owner: Instrument, bar: Bar, sources: list[Bar]) -> Fault:
    def shown(name: str, row: Bar) -> object:
        return rupees(row[name]) if name in MONEY else row[name]

    differences = {
        f"{name} is {shown(name, bar)}, not {shown(name, seen)}"
        for seen in sources
        for name in differs(seen, bar)
    }
    cause = DISAGREE if bar["flags"] & Flag.SOURCES_DISAGREE else REVISED
    return fault(cause, owner, bar["date"], details="; ".join(sorted(differences)[:4]))
