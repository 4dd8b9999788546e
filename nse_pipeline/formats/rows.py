"""Reads a small file that holds no bars, a row at a time."""

from collections.abc import Iterator
from datetime import date

import pyarrow.compute as pc

from nse_pipeline.domain.days import from_number
from nse_pipeline.domain.records import Parsed, Rejection
from nse_pipeline.formats import cells
from nse_pipeline.formats.table import Table


def read_rows(
    table: Table, parsed: Parsed, needs_date: bool
) -> Iterator[tuple[int, date | None, dict[str, str]]]:
    """The line, date and cells of each row that has its symbols, and its date if it needs one."""
    capture, columns = parsed.load.capture, dict(table.cells)
    symbols = [name for name in ("symbol", "old", "new") if name in columns]
    for name in symbols:
        columns[name] = cells.read_symbols(columns[name])
    garbled = set()
    if "series" in columns:
        garbled = set(table.lines[cells.is_garbled(columns["series"])].tolist())
        columns["series"] = pc.ascii_upper(columns["series"])
    if "isin" in columns:
        columns["isin"] = cells.read_isins(columns["isin"])
    days = [-1] * len(table.lines)
    if "date" in columns:
        day_first = capture.day_first if capture.imported else True
        days = cells.read_dates(columns["date"], day_first).tolist()
    texts = zip(*(column.to_pylist() for column in columns.values()), strict=True)
    for line, day, values in zip(table.lines.tolist(), days, texts, strict=True):
        row = {name: " ".join(text.split()) for name, text in zip(columns, values, strict=True)}
        symbol = row.get("symbol") or None
        if line in garbled:
            detail = f"series '{row['series'][:40]}' is not a series"
            parsed.rejections.append(Rejection(line, "MALFORMED_ROW", detail, symbol))
        elif all(row[name] for name in symbols) and (day > 0 or not needs_date):
            yield line, from_number(day) if day > 0 else None, row
        else:
            detail = f"no readable symbol or date: {', '.join(values)[:200]}"
            parsed.rejections.append(Rejection(line, "INVALID_DATE_OR_VALUE", detail, symbol))
