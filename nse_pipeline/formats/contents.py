"""From a capture's bytes to its contents."""

from collections import Counter
from collections.abc import Callable, Sequence

from nse_pipeline.domain.identity import SymbolSpan
from nse_pipeline.domain.records import Capture, CaptureKind, Load, Parsed
from nse_pipeline.errors import ContentError
from nse_pipeline.formats import layouts, limits, reference
from nse_pipeline.formats.bars import read_bars
from nse_pipeline.formats.containers import text_of
from nse_pipeline.formats.table import Table, read_table

_EXPECTED: dict[CaptureKind, Sequence[layouts.Layout]] = {
    "history": [layouts.HISTORY],
    "prices": [layouts.UDIFF, layouts.LEGACY],
    "probe": [layouts.UDIFF, layouts.LEGACY],
    "delivery": [layouts.FULL],
    "listing": [layouts.LISTING],
    "renames": [layouts.RENAMES],
    "index": [layouts.INDEX],
    "actions": [layouts.ACTIONS],
    "file": layouts.ALL,
}
_READERS: dict[str, Callable[[Table, Parsed], None]] = {
    **{layout.name: read_bars for layout in layouts.BARS},
    "listing": reference.read_listings,
    "index": reference.read_members,
    "renames": reference.read_renames,
    "actions": reference.read_actions,
    "own_actions": reference.read_actions,
}


def read_contents(
    capture: Capture, data: bytes, symbols: Callable[[], list[SymbolSpan]] = list
) -> Parsed:
    """Never raises for bad bytes: the load then carries the reason, and nothing is accepted.

    `symbols` gives the dated symbols of the capture's instrument, if its rows need them.
    """
    load = Load(capture)
    parsed = Parsed(load)
    try:
        if (capture.http_status or 0) >= 300:
            raise ContentError(
                f"HTTP_{capture.http_status}", f"NSE answered {capture.http_status}."
            )
        table = read_table(text_of(data), _EXPECTED[capture.kind])
        load.layout = table.layout.name
        if capture.kind == "history" or table.layout is layouts.QUOTE:
            load.symbols = symbols()
        if table.layout not in layouts.BARS:
            limits.require(len(table.lines), limits.LIST_ROWS, "rows in a list")
        parsed.rejections = list(table.malformed)
        _READERS[load.layout](table, parsed)
    except ContentError as error:
        return refused(Load(capture, load.layout), error)

    parsed.rejections.sort(key=lambda rejection: rejection.line)
    load.rows_parsed = len(table.lines) + len(table.malformed)
    load.rows_rejected = len(parsed.rejections)
    load.rows_set_aside = load.rows_parsed - load.rows_accepted - load.rows_rejected
    load.rejection_reasons = dict(Counter(rejection.reason for rejection in parsed.rejections))
    # A share or a range can have nothing to report. A market or a list cannot.
    may_be_empty = load.layout in ("history", "quote", "actions", "own_actions", "renames")
    may_be_empty |= (capture.kind, capture.subject) == ("listing", "sme")  # a board can be bare
    if not load.rows_accepted and (parsed.rejections or not may_be_empty):
        first = "".join(f" Line {row.line}: {row.detail}." for row in parsed.rejections[:1])
        message = f"None of its {load.rows_parsed} rows is usable.{first} Check the source."
        return refused(load, ContentError("NO_VALID_HISTORY", message), parsed)
    return parsed


def refused(load: Load, error: ContentError, parsed: Parsed | None = None) -> Parsed:
    load.failure_reason, load.message = error.reason, error.message
    return Parsed(load, rejections=parsed.rejections if parsed else [])


def source_line(data: bytes, line: int) -> str:
    return text_of(data).split(b"\n", line)[line - 1].decode()
