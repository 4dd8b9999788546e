"""The one reader: finds a known header in a file's text, and gives every cell as text."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from nse_pipeline.domain.bars import Ints
from nse_pipeline.domain.records import Rejection
from nse_pipeline.errors import ContentError
from nse_pipeline.formats import limits
from nse_pipeline.formats.cells import is_blank, trimmed
from nse_pipeline.formats.layouts import Layout, plain

SEPARATORS = ",;\t|"
TITLE_LINES = 50
_LAST_FIELD = re.compile(r",( -| \d+\.\d\d|IN\w{10})$")  # a padded percentage, or an ISIN

OF_BSE = "It is BSE's file. Only NSE's prices are stored, and the two differ: download NSE's."
OF_DERIVATIVES = "It holds futures or options, which are not stored. Download the equity file."
# Files that are easily taken for ours, by a heading that only they have.
_LOOKALIKES = {
    **dict.fromkeys(("sccode", "noofshares"), OF_BSE),
    **dict.fromkeys(("expirydt", "expiry", "expirydate"), OF_DERIVATIVES),
}


@dataclass
class Table:
    layout: Layout
    cells: dict[str, pa.Array]  # trimmed text by field
    lines: Ints  # each row's line in the file, from 1
    malformed: list[Rejection]
    separator: str = ","
    cut_off: bool = False
    header: Sequence[str] = ()  # as it is written
    name: str = ""  # of the file, or of the member of a zip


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
    if is_json(text):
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
    if layout.rows:
        filled_lines = ((n, line(n)) for n in range(1, count + 1) if not _is_blank(line(n)))
        limits.require(count, limits.LIST_ROWS, "rows in a list")
        return _table_of(layout, layout.rows([(n, _split(t, separator)) for n, t in filled_lines]))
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
            "MALFORMED_CSV",
            "A quotation mark is never closed, or a cell holds a line break. Download it again.",
        )
    lines = np.delete(np.arange(rows + len(bad)), [number - 1 for number in bad]) + skipped + 1
    if layout.mend and bad:
        mended = {number: layout.mend(_split(row, separator)) for number, row in bad.items()}
        mended = {number: row for number, row in mended.items() if len(row) == len(fields)}
        bad = {number: row for number, row in bad.items() if number not in mended}
        lines = np.append(lines, np.array(list(mended), np.int64) + skipped)
        for field, column in cells.items():
            more = pa.array([row[fields.index(field)] for row in mended.values()], pa.string())
            cells[field] = pa.concat_arrays([column, more]).take(np.argsort(lines))
        lines.sort()
    filled = np.zeros(len(lines), bool)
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
    return Table(layout, cells, lines, malformed, separator, cut_off, header)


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
    except pa.ArrowInvalid as error:
        message = "Its rows do not fit its header. Fetch or download it again."
        raise ContentError("MALFORMED_CSV", message) from error
    cells = {field: trimmed(table[field].combine_chunks()) for field in wanted}
    return cells, bad, len(table)


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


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
        names = list(map(plain, header))
        if "tradedas" in names:
            raise ContentError(
                "UNKNOWN_FORMAT", "It is an export, not one of NSE's files. Import the archive."
            )
        for layout in layouts:
            if layout.signature:
                if re.match(layout.signature, ",".join(header), re.IGNORECASE):
                    return layout, separator, header, number
                continue
            lacking = layout.lacks(header)
            if not lacking:
                _refuse_duplicates(header, layout)
                return layout, separator, header, number + 1
            if len(lacking) < min(len(layout.required) / 2, len(nearest) or 9):
                nearest = lacking
        if cause := next(filter(None, map(_LOOKALIKES.get, names)), None):
            raise ContentError("UNKNOWN_FORMAT", cause)
        named = "\n".join(" ".join(n.replace("_", " ").casefold().split()) for n in header).rstrip()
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
        "It has no header of NSE's bars, lists, indices or corporate actions, and not just the "
        "four columns of its symbol changes. Use the file as NSE gives it.",
    )


def _refuse_duplicates(header: list[str], layout: Layout) -> None:
    names = [field for field in layout.fields_of(header) if field]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ContentError(
            "MISSING_OR_DUPLICATE_HEADERS",
            f"Its header has two columns for '{twice[0]}'. Remove one, or download it again.",
        )


def _table_of(layout: Layout, rows: Iterable[tuple[int, Mapping[str, str]]]) -> Table:
    numbered = dict(rows)
    cells = {
        field: pa.array([row.get(field, "") for row in numbered.values()], pa.string())
        for field in (*layout.required, *layout.optional)
    }
    return Table(layout, cells, np.array(list(numbered), np.int64), [])


def is_json(text: bytes) -> bool:
    return text[:1000].lstrip().startswith((b"{", b"["))


def json_records(text: bytes) -> Any:
    """A bare list, the site's `{"data": [...]}`, or the index provider's `{"d": "[...]"}`."""
    load = partial(json.loads, parse_float=str, parse_int=str)
    found = load(text)
    if isinstance(found, dict):
        # The provider's empty list must not pass for an empty list of actions.
        return found["data"] if "data" in found else load(found["d"]) or None
    return found


def _read_json(text: bytes, layouts: Sequence[Layout]) -> Table:
    """A record's place in the list stands for its line. An empty history comes as JSON too."""
    limits.require(text.count(b",") // 20, limits.LINES // 10, "records")
    try:
        records = json_records(text)
        fitting = [one for one in layouts if one.as_json and not any(map(one.lacks, records[:1]))]
        layout = (fitting or layouts)[0]
        if not isinstance(records, list) or (records and not fitting):
            raise ValueError
        rows = []
        for record in records:
            found = zip(layout.fields_of(record), record.values(), strict=True)
            row = {
                field: (value or "").replace("\0", "").strip() for field, value in found if field
            }
            if not row.keys() >= layout.required.keys():
                raise ValueError
            limits.require(max(map(len, row.values())), limits.LINE_BYTES, "bytes in a line")
            rows.append(row)
        return _table_of(layout, enumerate(rows, 1))
    except json.JSONDecodeError as error:
        message = f"Its JSON is cut off or damaged: {error}. Fetch or download it again."
        raise ContentError("NON_CSV_RESPONSE", message) from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ContentError(
            "NON_CSV_RESPONSE",
            "It is JSON, but no list of corporate actions or of an index's levels, and not the "
            "CSV of bars. Fetch or download it again.",
        ) from error
