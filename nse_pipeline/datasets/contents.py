"""From a capture's bytes to its contents."""

from collections import Counter
from collections.abc import Callable, Sequence

from nse_pipeline.datasets.catalog import DATASETS, LAYOUTS
from nse_pipeline.domain.identity import SymbolSpan
from nse_pipeline.domain.records import Capture, Load, Parsed
from nse_pipeline.errors import ContentError
from nse_pipeline.formats import limits
from nse_pipeline.formats.containers import text_of
from nse_pipeline.formats.layouts import Layout
from nse_pipeline.formats.table import read_table


def read_contents(
    capture: Capture, data: bytes, symbols: Callable[[], list[SymbolSpan]] = list
) -> Parsed:
    """Never raises for bad bytes: the load then carries the reason, and nothing is accepted.

    `symbols` gives the dated symbols of the capture's instrument, if its rows need them.
    """
    load = Load(capture)
    try:
        if (capture.http_status or 0) >= 300:
            raise ContentError(
                f"HTTP_{capture.http_status}", f"NSE answered {capture.http_status}."
            )
        table = read_table(text_of(data), _expected(capture))
        load = new_load(capture, table.layout.name)
        parsed = Parsed(load)
        if capture.kind == "history" or load.bars_of == "unnamed":
            load.symbols = symbols()
        if not load.bars_of:
            limits.require(len(table.lines), limits.LIST_ROWS, "rows in a list")
        parsed.rejections = list(table.malformed)
        DATASETS[load.dataset].read(table, parsed)
    except ContentError as error:
        return refused(new_load(capture, load.layout), error)

    parsed.rejections.sort(key=lambda rejection: rejection.line)
    load.rows_parsed = len(table.lines) + len(table.malformed)
    load.rows_rejected = len(parsed.rejections)
    load.rows_set_aside = load.rows_parsed - load.rows_accepted - load.rows_rejected
    load.rejection_reasons = dict(Counter(rejection.reason for rejection in parsed.rejections))
    may_be_empty = table.layout.may_be_empty
    may_be_empty |= (capture.kind, capture.subject) == ("listing", "sme")  # a board can be bare
    if not load.rows_accepted and (parsed.rejections or not may_be_empty):
        first = "".join(f" Line {row.line}: {row.detail}." for row in parsed.rejections[:1])
        message = f"None of its {load.rows_parsed} rows is usable.{first} Check the source."
        return refused(load, ContentError("NO_VALID_HISTORY", message), parsed)
    return parsed


def _expected(capture: Capture) -> Sequence[Layout]:
    if capture.imported:
        return [layout for _, layout in LAYOUTS.values()]
    # A probe is a file of prices that was looked in for a name, and not stored.
    return DATASETS["prices" if capture.kind == "probe" else capture.kind].layouts


def new_load(capture: Capture, layout: str) -> Load:
    """A load that knows its layout's dataset, if the layout is known."""
    if layout not in LAYOUTS:
        return Load(capture, layout)
    dataset, found = LAYOUTS[layout]
    return Load(capture, layout, dataset=dataset.kind, bars_of=found.bars_of)


def refused(load: Load, error: ContentError, parsed: Parsed | None = None) -> Parsed:
    load.failure_reason, load.message = error.reason, error.message
    return Parsed(load, rejections=parsed.rejections if parsed else [])


def source_line(data: bytes, line: int) -> str:
    return text_of(data).split(b"\n", line)[line - 1].decode()
