"""The rejected rows that no later load has put right."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date

from nse_pipeline.domain.days import Span
from nse_pipeline.domain.findings import Finding
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.domain.records import Load, Rejection
from nse_pipeline.store import bars, ledger
from nse_pipeline.store.snapshot import Snapshot

_ADVICE = "Run `nse-pipeline sync --refresh` for that day, or import a corrected file."


def rejected_rows(
    snapshot: Snapshot, instruments: Collection[Instrument] | None, start: date, end: date
) -> Iterator[Finding]:
    rejected = ledger.rejected_rows(snapshot.connection, start, end)
    loads = {load.id: load for load in ledger.loads_after(snapshot.connection)} if rejected else {}
    alike: dict[object, list[Load]] = defaultdict(list)
    for load in loads.values():
        alike[_source(load)].append(load)
    rejected = [
        (load_id, row)
        for load_id, row in rejected
        if not any(
            _supersedes(other, loads[load_id], row) for other in alike[_source(loads[load_id])]
        )
    ]
    stored = _loads_of_bars(snapshot, [row for _, row in rejected])

    told: set[object] = set()
    for load_id, row in rejected:
        load = loads[load_id]
        first, last = (row.day, row.day) if row.day else _span(load)
        symbol = load.capture.subject if load.capture.kind == "history" else row.symbol
        owner = snapshot.directory.holder(symbol, last) if symbol else None
        of_bars = bool(load.bars_of)
        bar_from = stored.get((row.symbol, row.day), 0) if of_bars else 0
        if last < start or end < first or bar_from > load_id:
            continue
        if instruments is not None and owner not in instruments:
            continue
        # One bar is one finding, however many lines and files spoil it.
        fault = (row.symbol, row.day, row.reason, row.impossible, of_bars)
        if row.symbol and row.day and fault in told:
            continue
        told.add(fault)
        finding = Finding(
            "rejected_rows",
            "error" if of_bars and not bar_from else "warning",
            owner.symbol if owner else symbol,
            first,
            last,
            f"{row.reason}: {row.detail} (line {row.line} of {load.capture.source}).",
            _ADVICE,
        )
        yield finding
        if row.impossible:
            yield replace(finding, check="ohlc_range", message=f"An impossible row: {row.detail}.")


def _source(load: Load) -> object:
    """What a corrected version of this capture would have in common with it."""
    if load.bars_of == "market":
        return load.layout, load.capture.imported and load.capture.source
    return load.layout, load.capture.source if load.capture.imported else load.capture.subject


def _span(load: Load) -> Span:
    capture = load.capture
    return (
        capture.start or load.first_date or capture.day,
        capture.end or load.last_date or capture.day,
    )


def _supersedes(later: Load, load: Load, row: Rejection) -> bool:
    if later.id <= load.id or not later.rows_parsed:
        return False
    if (
        load.dataset != "actions" and not load.bars_of
    ) or later.capture.sha256 == load.capture.sha256:
        return True
    (start, end), (first, last) = _span(later), _span(load)
    if row.day and first <= row.day <= last:
        first = last = row.day
    return start <= first and last <= end


def _loads_of_bars(snapshot: Snapshot, rows: list[Rejection]) -> dict[object, int]:
    """The load that gave the stored bar, for each of these rows that has one."""
    symbols: dict[date, set[str]] = defaultdict(set)
    for row in rows:
        if row.symbol and row.day:
            symbols[row.day].add(row.symbol)
    found: dict[object, int] = {}
    for day, named in symbols.items():
        for seen in bars.observations(snapshot.connection, named, day, day).to_pylist():
            found[seen["symbol"], day] = max(seen["load_id"], found.get((seen["symbol"], day), 0))
    return found
