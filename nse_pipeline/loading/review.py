"""Takes loads back, and judges again the files whose reading depended on what else is stored.

One share's file is read by that share's dated symbols, and one with no symbol column stands only
while the other files agree with it. Both can change with any later load.
"""

from collections.abc import Sequence
from dataclasses import replace

from nse_pipeline.datasets.contents import read_contents
from nse_pipeline.domain.days import DAY
from nse_pipeline.domain.identity import SymbolSpan
from nse_pipeline.domain.records import CONTRADICTED, Load, Parsed
from nse_pipeline.loading.parse import contradiction, dated_symbols, parse, symbol_of
from nse_pipeline.loading.playback import replay
from nse_pipeline.loading.storage import Storage
from nse_pipeline.loading.summary import Progress, quiet
from nse_pipeline.store import identity, ledger
from nse_pipeline.store.database import Connection


def after_loads(storage: Storage, connection: Connection) -> list[Parsed]:
    """The loads that are called for by those stored since the last review."""
    unnamed = ledger.latest_loads(connection, "unnamed")
    if not unnamed:
        return []
    news = ledger.loads_after(connection, int(ledger.note(connection, ledger.REVIEWED) or 0))
    ledger.set_note(connection, ledger.REVIEWED, str(ledger.last_load_id(connection)))
    # A rename is news, so a file's earlier reading stays for `as_of`.
    renamed = _with_other_symbols(connection, unnamed) if news else []
    touched = [load for load in unnamed if any(_bears_on(new, load) for new in news)]
    return _judge(storage, connection, [], touched, renamed, quiet)


def take_back(
    storage: Storage, connection: Connection, withdrawals: Sequence[Load], progress: Progress
) -> list[Parsed]:
    """Replays the ledger without some captures. Gives their loads, and those that follow."""
    fetched = [load for load in ledger.latest_loads(connection, "share") if load.symbols]
    before = _symbols_today(connection, fetched)
    replay(storage.archive, connection, ledger.history(connection), progress, withdrawals)

    unnamed = ledger.latest_loads(connection, "unnamed")
    leaving = {load.capture.id for load in withdrawals}
    fetched = [
        replace(load, symbols=symbols)
        for load, symbols in zip(fetched, before, strict=True)
        if load.capture.id not in leaving
    ]
    misread = _with_other_symbols(connection, [*fetched, *unnamed])
    misread = [replace(load, replaces=True) for load in misread]
    return _judge(storage, connection, withdrawals, unnamed, misread, progress, misread)


def _judge(
    storage: Storage,
    connection: Connection,
    withdrawals: Sequence[Load],
    unnamed: Sequence[Load],
    again: Sequence[Load],
    progress: Progress,
    replaced: Sequence[Load] = (),
) -> list[Parsed]:
    """Drops or admits `unnamed` files, and reads others `again`, `replaced` ones from scratch."""
    read = {load.capture.id: parse(storage, load.capture, connection) for load in again}
    dropped = [p.load for p in read.values() if p.load.failure_reason] if not replaced else []
    for load in unnamed:
        if load.rows_accepted and load.capture.id not in read:
            data = storage.archive.body(load.capture)
            parsed = read_contents(load.capture, data, load.symbols.copy)
            if len(parsed.bars) and (refusal := contradiction(connection, parsed, stored=True)):
                dropped.append(refusal.load)
    dropped = [replace(load, replaces=True) for load in dropped]
    if dropped or replaced:
        coming = [*withdrawals, *dropped, *replaced]
        replay(storage.archive, connection, ledger.history(connection), progress, coming)

    batch = {load.capture.id: Parsed(load) for load in (*withdrawals, *dropped)}
    for load in again:
        if load.capture.id not in batch:
            batch[load.capture.id] = parsed = parse(storage, load.capture, connection)
            parsed.load.replaces = bool(replaced)
    for load in unnamed:
        if load.failure_reason == CONTRADICTED:
            parsed = parse(storage, load.capture, connection)
            if not parsed.load.failure_reason:
                batch[load.capture.id] = parsed
    return list(batch.values())


def _bears_on(new: Load, unnamed: Load) -> bool:
    if not (new.bars_of and new.first_date and new.last_date):
        return False
    if not (unnamed.first_date and unnamed.last_date):
        return True
    return new.first_date <= unnamed.last_date and unnamed.first_date <= new.last_date


def _with_other_symbols(connection: Connection, loads: Sequence[Load]) -> list[Load]:
    """The loads whose share, on their days, has other symbols than those they were read by."""
    stored = [load for load in loads if load.rows_accepted]
    return [
        load
        for load, symbols in zip(stored, _symbols_today(connection, stored), strict=True)
        if _during(load, symbols) != _during(load, load.symbols)
    ]


def _symbols_today(connection: Connection, loads: Sequence[Load]) -> list[list[SymbolSpan]]:
    if not loads:
        return []
    names = {symbol_of(load.capture) or "" for load in loads}
    directory = identity.directory(connection, about=names)
    return [dated_symbols(load.capture, directory) for load in loads]


def _during(load: Load, spans: list[SymbolSpan]) -> set[SymbolSpan]:
    asked = not load.capture.imported
    first = (asked and load.capture.start) or load.first_date
    last = (asked and load.capture.end) or load.last_date
    assert first and last
    clipped = (SymbolSpan(s.symbol, max(s.start, first), min(s.until, last + DAY)) for s in spans)
    return {span for span in clipped if span.start < span.until}
