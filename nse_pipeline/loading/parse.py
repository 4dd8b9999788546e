"""Parse: from an archived capture to exact values, with no network."""

from collections.abc import Callable

import pyarrow.compute as pc

from nse_pipeline.datasets.contents import new_load, read_contents, refused
from nse_pipeline.datasets.history import symbol_in_name
from nse_pipeline.domain.days import DAY, EARLIEST, LATEST
from nse_pipeline.domain.identity import Directory, SymbolSpan
from nse_pipeline.domain.records import Capture, Load, Parsed
from nse_pipeline.errors import ContentError
from nse_pipeline.loading.storage import Storage
from nse_pipeline.store import bars, ledger


def parse(storage: Storage, capture: Capture) -> Parsed:
    """Reads a capture. Bad bytes raise nothing: the load then carries the reason."""
    data = storage.archive.body(capture)
    parsed = read_contents(capture, data, lambda: _symbols(capture, storage.directory))
    if parsed.load.bars_of == "unnamed" and len(parsed.bars):
        try:
            _refuse_another_share(storage, parsed)
        except ContentError as error:
            return refused(new_load(capture, parsed.load.layout), error)
    return parsed


def outdated_quotes(storage: Storage) -> list[Capture]:
    """Files with no symbol column whose rows, by a rename learned since, have other symbols."""
    with storage.database.read() as connection:
        stored = [load for load in ledger.latest_loads(connection, "quote") if load.rows_accepted]
    if not stored:
        return []
    directory = storage.directory({span.symbol for load in stored for span in load.symbols})

    def during(load: Load, spans: list[SymbolSpan]) -> set[SymbolSpan]:
        assert load.first_date and load.last_date
        first, until = load.first_date, load.last_date + DAY
        clipped = (SymbolSpan(s.symbol, max(s.start, first), min(s.until, until)) for s in spans)
        return {span for span in clipped if span.start < span.until}

    return [
        load.capture
        for load in stored
        if during(load, _symbols(load.capture, lambda _: directory)) != during(load, load.symbols)
    ]


def _symbols(
    capture: Capture, directory_about: Callable[[list[str]], Directory]
) -> list[SymbolSpan]:
    symbol = capture.subject or (symbol_in_name(capture.source) if capture.imported else None)
    if not symbol:
        raise ContentError(
            "NO_SYMBOL", "Neither its columns nor its name give a symbol. Pass --symbol."
        )
    directory = directory_about([symbol])
    instrument = directory.holder(symbol, capture.day) or directory.get(symbol)
    if instrument is None:
        return [SymbolSpan(symbol, EARLIEST, LATEST)]
    freed = [span.until for span in instrument.spans if span.symbol == symbol]
    if not capture.imported and freed and max(freed) <= capture.day:
        # The gate vouches for the symbol, so it may have a new holder that no list has shown yet.
        return [*instrument.spans, SymbolSpan(symbol, max(freed), LATEST)]
    return instrument.spans


def _refuse_another_share(storage: Storage, parsed: Parsed) -> None:
    """A file with no symbol column is believed only as far as the stored bars allow."""
    load, key = parsed.load, ["symbol", "date"]
    assert load.first_date and load.last_date
    with storage.database.read() as connection:
        symbols = {span.symbol for span in load.symbols}
        stored = bars.bars(connection, symbols, load.first_date, load.last_date, [*key, "close"])
    both = parsed.bars.select([*key, "close"]).join(
        stored, key, join_type="inner", right_suffix="2"
    )
    differing = both.filter(pc.field("close") != pc.field("close2"))
    if len(differing) > len(both) / 10:
        raise ContentError(
            "CONTRADICTS_STORED_BARS",
            f"Its closes differ from those stored for {load.symbols[-1].symbol} on "
            f"{len(differing)} of {len(both)} days, so it is another share's file, or adjusted. "
            "Pass the right --symbol.",
        )
