"""What the files say of an index's levels: for `explain`, and for the checks."""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from nse_pipeline.domain.bars import NULL, OHLC, ints, outside_range, rupees
from nse_pipeline.domain.days import FIRST_SESSION, from_number
from nse_pipeline.domain.indices import FIGURES, Index, LevelSource
from nse_pipeline.domain.records import Load
from nse_pipeline.store import indices, ledger
from nse_pipeline.store.index_histories import standing
from nse_pipeline.store.snapshot import Snapshot

Values = dict[str, Decimal | int | str | None]


class LevelLine(NamedTuple):
    role: str  # used, agrees, earlier (since corrected) or disagrees
    load: Load
    line: int
    values: Values


def level_lines(snapshot: Snapshot, index: Index, day: date) -> tuple[Values, list[LevelLine]]:
    """The day's figures, and every line that gave any. Both are empty if there is none."""
    rows = indices.observed(snapshot.connection, index, day, day, snapshot.known).to_pylist()
    loads = ledger.loads_by_id(snapshot.connection, {row["load_id"] for row in rows})
    level: Values = {"traded_as": rows[0]["name"], "flags": ""} if rows else {}
    used: dict[bool, dict[str, Any]] = {}
    lines = []
    for row in rows:
        given = {name: row[name] for name in FIGURES if row[name] is not None}
        values: Values = {name: v if name == "volume" else rupees(v) for name, v in given.items()}
        best = used.setdefault(row["source"] == LevelSource.TOTAL_RETURN, row)
        role = "used" if best is row else "agrees"
        if any(best[name] not in (None, value) for name, value in given.items()):
            role = "earlier" if best["source"] == row["source"] else "disagrees"
        if best is row:
            level |= values
        lines.append(LevelLine(role, loads[row["load_id"]], row["line"], values))
    return level and dict.fromkeys(FIGURES) | level, lines


def level_faults(
    snapshot: Snapshot, index: Index, start: date, end: date
) -> Iterator[tuple[date, str, str]]:
    """Each day whose level cannot be right: the day, the cause's name, and a sentence."""
    observed = indices.observed(snapshot.connection, index, start, end, snapshot.known)
    prices, _ = standing(observed)
    days, (opens, high, low, close) = ints(prices["date"]), (ints(prices[name]) for name in OHLC)

    opens = np.where(opens == NULL, close, opens)
    for row in np.flatnonzero((high > 0) & (low > 0) & outside_range(opens, high, low, close)):
        span = f"{rupees(low[row])} to {rupees(high[row])}"
        yield from_number(days[row]), "index_range", f"Its open or close lies outside {span}."

    others = observed.filter(ints(observed["source"]) == LevelSource.PROVIDER)
    rows, offered = days.searchsorted(ints(others["date"])), ints(others["close"])
    for at in np.flatnonzero(offered != close[rows]):
        message = (
            f"It closed at {rupees(close[rows[at]])}; the provider says {rupees(offered[at])}."
        )
        yield from_number(days[rows[at]]), "index_sources_disagree", message

    calendar = snapshot.coverage.calendar
    for day in sorted({*prices["date"].to_pylist()} - calendar.sessions.keys()):
        if day >= FIRST_SESSION and calendar.state(day) == "closed":  # indices were worked back
            yield day, "index_on_closed_day", "It has a level on a day when the market was closed."
