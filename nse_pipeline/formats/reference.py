"""Reads the files that hold no bars: lists, symbol changes and corporate actions."""

import re
from collections.abc import Iterator
from datetime import date
from fractions import Fraction

from nse_pipeline.domain.actions import Action, ActionCoverage, Segment
from nse_pipeline.domain.bars import EQUITY_SERIES, RIGHTS_ENTITLEMENT, SME_SERIES
from nse_pipeline.domain.days import from_number
from nse_pipeline.domain.identity import Listing, Rename, clean_name
from nse_pipeline.domain.records import Parsed, Rejection
from nse_pipeline.formats import cells
from nse_pipeline.formats.layouts import OWN_ACTIONS
from nse_pipeline.formats.table import Table

_RATIO = re.compile(r"(\d{1,12}(?:\.\d{1,18})?|\.\d{1,18})(?: ?/ ?(\d{1,12}))?", re.ASCII)
_MOST = 10**6  # no factor or face value is this far from 1


def read_listings(table: Table, parsed: Parsed) -> None:
    for _, day, row in _rows(table, parsed, needs_date=False):
        if (row["name"] or row["isin"]) and not re.search(RIGHTS_ENTITLEMENT, row["symbol"]):
            sme = row.get("series") in SME_SERIES or parsed.load.capture.subject == "sme"
            parsed.listings.append(Listing(row["symbol"], row["isin"], row["name"], sme, day))
    parsed.load.rows_accepted = len(parsed.listings)


def read_members(table: Table, parsed: Parsed) -> None:
    symbols = (row["symbol"] for _, _, row in _rows(table, parsed, needs_date=False))
    parsed.members = [symbol for symbol in symbols if not symbol.startswith("DUMMY")]
    parsed.load.rows_accepted = len(parsed.members)


def read_renames(table: Table, parsed: Parsed) -> None:
    for _, day, row in _rows(table, parsed, needs_date=True):
        # A change that is only announced comes again in a later file.
        if day and row["old"] != row["new"] and day <= parsed.load.capture.day:
            parsed.renames.append(Rename(row["old"], row["new"], day))
    parsed.load.rows_accepted = len(parsed.renames)


def read_actions(table: Table, parsed: Parsed) -> None:
    capture, own = parsed.load.capture, table.layout is OWN_ACTIONS
    asked: Segment | None = (
        None if capture.imported else "sme" if capture.subject == "sme" else "main"
    )
    days = []
    for line, day, row in _rows(table, parsed, needs_date=True):
        assert day
        days.append(day)
        symbol, series = clean_name(row["symbol"]), row.get("series")
        factor = _ratio(row.get("factor", ""))
        if own and not factor:
            detail = f"factor '{row['factor'][:40]}' is not a price factor, such as 0.1 or 1/3"
            parsed.rejections.append(Rejection(line, "INVALID_DATE_OR_VALUE", detail, symbol, day))
        elif series and series != "-" and not series.isalnum():
            detail = f"series '{series}' is not a series"
            parsed.rejections.append(Rejection(line, "MALFORMED_ROW", detail, symbol, day))
        elif series in (None, "", "-", *EQUITY_SERIES):
            segment = "user" if own else asked or ("sme" if series in SME_SERIES else "main")
            text = " ".join(row.get("text", "").split())
            face_value = _ratio(row.get("face_value", ""))
            parsed.actions.append(
                Action(segment, symbol, day, text, face_value, factor, line, capture.retrieved_at)
            )
    parsed.load.rows_accepted = len(parsed.actions)

    start, end = capture.start or min(days, default=None), capture.end or max(days, default=None)
    parsed.load.first_date, parsed.load.last_date = start, end
    if start and end and (not own or capture.start):
        # A download for one company, or the user's own file, speaks for its symbols alone.
        narrow = own or len({action.symbol for action in parsed.actions}) == 1
        scopes = {(a.segment, a.symbol if narrow else "") for a in parsed.actions}
        if not days and not own:
            scopes = {("main", capture.subject or "")}  # nothing happened in the stated range
        parsed.action_coverage = [
            ActionCoverage(segment, symbol, start, end, capture.retrieved_at, bool(asked))
            for segment, symbol in ([(asked, "")] if asked else sorted(scopes))
        ]


def _ratio(text: str) -> str | None:
    found = _RATIO.fullmatch(text)
    if not found or not int(found[2] or 1):
        return None
    ratio = Fraction(found[1]) / int(found[2] or 1)
    return str(ratio) if Fraction(1, _MOST) <= ratio <= _MOST else None


def _rows(
    table: Table, parsed: Parsed, needs_date: bool
) -> Iterator[tuple[int, date | None, dict[str, str]]]:
    """The line, date and cells of each row that has its symbols, and its date if it needs one."""
    capture, columns = parsed.load.capture, dict(table.cells)
    symbols = [name for name in ("symbol", "old", "new") if name in columns]
    for name in columns.keys() & {*symbols, "series"}:
        columns[name] = cells.read_symbols(columns[name])
    if "isin" in columns:
        columns["isin"] = cells.read_isins(columns["isin"])
    days = [-1] * len(table.lines)
    if "date" in columns:
        day_first = capture.day_first if capture.imported else True
        days = cells.read_dates(columns["date"], day_first).tolist()
    texts = zip(*(column.to_pylist() for column in columns.values()), strict=True)
    for line, day, values in zip(table.lines.tolist(), days, texts, strict=True):
        row = dict(zip(columns, values, strict=True))
        if all(row[name] for name in symbols) and (day > 0 or not needs_date):
            yield line, from_number(day) if day > 0 else None, row
        else:
            detail = f"no readable symbol or date: {', '.join(values)[:200]}"
            symbol = row.get("symbol") or None
            parsed.rejections.append(Rejection(line, "INVALID_DATE_OR_VALUE", detail, symbol))
