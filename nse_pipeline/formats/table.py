"""The one reader: finds a known header in a file's text, and gives every cell as text."""

import csv
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from nse_pipeline.domain.bars import Ints
from nse_pipeline.domain.records import Rejection
from nse_pipeline.errors import ContentError
from nse_pipeline.formats import limits
from nse_pipeline.formats.cells import is_blank, trimmed
from nse_pipeline.formats.layouts import Layout

SEPARATORS = ",;\t|"
TITLE_LINES = 50
_LAST_FIELD = re.compile(r",( -| \d+\.\d\d|IN\w{10})$")  # of a full or a legacy bhavcopy


@dataclass
class Table:
    layout: Layout
    cells: dict[str, pa.Array]  # trimmed text by field
    lines: Ints  # each row's line in the file, from 1
    malformed: list[Rejection]
    separator: str = ","
    cut_off: bool = False


def read_table(text: bytes, layouts: Sequence[Layout]) -> Table:
    start = text[:1000].lstrip()
    if not text or text.isspace():
        raise ContentError("EMPTY_RESPONSE", "It is empty. Fetch or download it again.")
    if start.startswith(b"<"):
        raise ContentError(
            "NON_CSV_RESPONSE",
            "It is a web page, not data. NSE sends one when "
            "a file is not published or an address is blocked. Try later, or download the file "
            "in a browser and use `nse-pipeline import`.",
        )
    if start.startswith((b"{", b"[")):
        return _read_json(text, layouts)

    breaks = np.frombuffer(text, np.uint8) == ord("\n")
    limits.require(int(np.count_nonzero(breaks)), limits.LINES, "lines")
    ends = np.flatnonzero(breaks)
    del breaks  # as large as the file
    starts = np.concatenate([[0], ends + 1, [] if text.endswith(b"\n") else [len(text) + 1]])
    starts = starts.astype(np.int64)
    limits.require(int(np.diff(starts).max()), limits.LINE_BYTES, "bytes in a line")
    count = len(starts) - 1

    def line(number: int) -> str:
        return text[starts[number - 1] : starts[number] - 1].decode()

    top = [line(number) for number in range(1, min(count, TITLE_LINES) + 1)]
    layout, separator, header, skipped = _find_header(top, layouts)
    fields = layout.fields_of(header)
    # Some files end only the header, or only the rows, with a separator.
    first = next((_split(row, separator) for row in top[skipped:] if not _is_blank(row)), header)
    if not any(header[len(first) :]) and not any(first[len(header) :]):
        fields = [*fields, *[None] * len(first)][: len(first)]

    cells, bad, rows = _read_rows(memoryview(text)[starts[skipped] :], fields, separator)
    # Only free text may run over a line's end, and then its quotation marks pair up.
    runs_over = rows + len(bad) != count - skipped or line(count).count('"') % 2
    if runs_over and (layout.bars_of or text.count(b'"', starts[skipped]) % 2):
        raise ContentError(
            "MALFORMED_CSV", "A quotation mark is never closed. The file is cut off or damaged."
        )
    lines = np.delete(np.arange(rows + len(bad)), [number - 1 for number in bad]) + skipped + 1
    filled = np.zeros(rows, bool)
    for column in cells.values():
        filled |= filled.all() or ~is_blank(column)
    if not filled.all():
        cells = {field: column.filter(filled) for field, column in cells.items()}
    malformed = [
        Rejection(number + skipped, "MALFORMED_ROW", f"not {len(fields)} fields: {row[:200]}")
        for number, row in bad.items()
        if not _is_blank(row)
    ]
    lines = lines[filled]
    cut_off = bool(malformed) and malformed[-1].line > lines.max(initial=0)
    if not text.endswith(b"\n") and count - skipped > 1:
        # A cut inside the last field leaves the count of fields whole.
        whole = [_LAST_FIELD.search(line(number)) for number in (count - 1, count)]
        cut_off |= bool(whole[0] and not whole[1])
    return Table(layout, cells, lines, malformed, separator, cut_off)


def _read_rows(
    body: memoryview, fields: list[str | None], separator: str
) -> tuple[dict[str, pa.Array], dict[int, str], int]:
    """The cells by field, the rows of another width by their number, and the count of rows."""
    bad: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        bad[row.number] = row.text
        return "skip" if len(bad) <= limits.BAD_ROWS else "error"

    wanted = {field: pa.string() for field in fields if field}
    try:
        table = pa.schema(wanted).empty_table()
        if body:
            table = arrow_csv.read_csv(
                pa.BufferReader(body),
                arrow_csv.ReadOptions(
                    column_names=[field or f"_{n}" for n, field in enumerate(fields)],
                    use_threads=False,  # with threads, Arrow does not number the bad rows
                ),
                arrow_csv.ParseOptions(
                    delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside
                ),
                arrow_csv.ConvertOptions(column_types=wanted, include_columns=list(wanted)),
            )
    except pa.ArrowInvalid:
        raise ContentError(
            "MALFORMED_CSV", "Its rows do not fit its header. Fetch or download it again."
        ) from None
    cells = {field: trimmed(table[field].combine_chunks()) for field in wanted}
    return cells, bad, len(table)


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [" ".join(cell.replace("_", " ").casefold().split()) for cell in cells]


def _is_blank(line: str) -> bool:
    return not line.strip(f' "{SEPARATORS}')


def _find_header(top: list[str], layouts: Sequence[Layout]) -> tuple[Layout, str, list[str], int]:
    """The layout, the separator, the header's names, and how many lines come before the rows."""
    nearest: list[str] = []
    foreign = False  # a header that is no title and none of ours
    for number, line in enumerate(top):
        separator = max(SEPARATORS, key=line.count)
        header = _split(line, separator)
        limits.require(len(header), limits.COLUMNS, "columns")
        if "traded as" in header:
            raise ContentError(
                "UNKNOWN_FORMAT", "It is an export, not one of NSE's files. Import the archive."
            )
        for layout in layouts:
            lacking = layout.lacks(header)
            if not lacking:
                _refuse_duplicates(header, layout)
                return layout, separator, header, number + 1
            if len(lacking) < min(len(layout.required) / 2, len(nearest) or 9):
                nearest = lacking
        named = "\n".join(header).rstrip("\n")
        for layout in layouts:
            if layout.first_row and not foreign and re.fullmatch(layout.first_row, named):
                return layout, separator, list(layout.implied_header), number
        foreign |= sum(map(bool, header)) >= 4 and "new" not in named
    if nearest:
        raise ContentError(
            "MISSING_OR_DUPLICATE_HEADERS",
            f"Its header has no column for {', '.join(nearest)}. Use the file as NSE gives it.",
        )
    if len(layouts) == 1 and "," in top[0]:
        raise ContentError(
            "MISSING_OR_DUPLICATE_HEADERS", "It lacks the header that NSE's file has. Try later."
        )
    raise ContentError(
        "NON_CSV_RESPONSE",
        "It has no header of NSE's bars, lists or corporate actions. Use the file as NSE gives it.",
    )


def _refuse_duplicates(header: list[str], layout: Layout) -> None:
    names = [field or name for field, name in zip(layout.fields_of(header), header, strict=True)]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise ContentError(
            "MISSING_OR_DUPLICATE_HEADERS",
            f"Its header has two columns for '{twice[0]}'. Remove one, or download it again.",
        )


def _read_json(text: bytes, layouts: Sequence[Layout]) -> Table:
    """Corporate actions come as JSON. So does an empty history."""
    limits.require(text.count(b",") // 20, limits.LINES // 10, "records")
    try:
        rows = json.loads(text, parse_float=str, parse_int=str)
        rows = rows["data"] if isinstance(rows, dict) else rows
        layout = next((one for one in layouts if one.as_json), layouts[0])
        if not isinstance(rows, list) or (rows and not layout.as_json):
            raise ValueError
        cells: dict[str, list[str]] = {name: [] for name in (*layout.required, *layout.optional)}
        for row in rows:
            found = dict(
                zip(layout.fields_of([key.lower() for key in row]), row.values(), strict=True)
            )
            if not found.keys() >= layout.required.keys():
                raise ValueError
            for field, column in cells.items():
                column.append((found.get(field) or "").replace("\0", "").strip())
                limits.require(len(column[-1]), limits.LINE_BYTES, "bytes in a line")
        columns = {field: pa.array(column, pa.string()) for field, column in cells.items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ContentError(
            "NON_CSV_RESPONSE",
            "It is JSON, but no list of NSE's corporate actions, and not the CSV of bars. "
            "Fetch or download it again.",
        ) from None
    return Table(layout, columns, np.arange(len(rows)) + 1, [])
