"""Corporate actions: the site's list, and the user's own."""

import re
from collections.abc import Sequence
from fractions import Fraction
from urllib.parse import urlencode

from nse_pipeline.datasets.dataset import Dataset
from nse_pipeline.domain.actions import Action, ActionCoverage, Segment
from nse_pipeline.domain.bars import EQUITY_SERIES, SME_SERIES
from nse_pipeline.domain.identity import clean_name
from nse_pipeline.domain.records import Parsed, Rejection
from nse_pipeline.domain.requests import ByRange, Request
from nse_pipeline.formats.layouts import Layout
from nse_pipeline.formats.rows import read_rows
from nse_pipeline.formats.table import Table
from nse_pipeline.store import actions
from nse_pipeline.store.database import Connection

_RATIO = re.compile(r"(\d{1,12}(?:\.\d{1,18})?|\.\d{1,18})(?: ?/ ?(\d{1,12}))?", re.ASCII)
_MOST = 10**6  # no factor or face value is this far from 1

NSE_ACTIONS = Layout(
    "actions",
    {"symbol": "symbol", "text": "purpose|subject", "date": "ex-date|ex date|exdate"},
    {"series": "series", "face_value": "face value|faceval"},
    may_be_empty=True,
    as_json=True,
)
OWN_ACTIONS = Layout(
    "own_actions",
    {"symbol": "symbol", "date": "ex-date|ex date|exdate", "factor": "factor"},
    {"text": "note"},
    may_be_empty=True,
)


def _path(request: Request) -> str:
    query = {
        "index": "equities" if request.subject == "main" else request.subject,
        "from_date": f"{request.start:%d-%m-%Y}",
        "to_date": f"{request.end:%d-%m-%Y}",
    }
    return f"/api/corporates-corporateActions?{urlencode(query)}"


def _read(table: Table, parsed: Parsed) -> None:
    capture, own = parsed.load.capture, table.layout is OWN_ACTIONS
    asked: Segment | None = (
        None if capture.imported else "sme" if capture.subject == "sme" else "main"
    )
    days = []
    for line, day, row in read_rows(table, parsed, needs_date=True):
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
            parsed.of(Action).append(
                Action(segment, symbol, day, text, face_value, factor, line, capture.retrieved_at)
            )
    parsed.load.rows_accepted = len(parsed.of(Action))

    start, end = capture.start or min(days, default=None), capture.end or max(days, default=None)
    parsed.load.first_date, parsed.load.last_date = start, end
    if start and end and (not own or capture.start):
        # A download for one company, or the user's own file, speaks for its symbols alone.
        narrow = own or len({action.symbol for action in parsed.of(Action)}) == 1
        scopes = {(a.segment, a.symbol if narrow else "") for a in parsed.of(Action)}
        if not days and not own:
            scopes = {("main", capture.subject or "")}  # nothing happened in the stated range
        parsed.facts[ActionCoverage] = [
            ActionCoverage(segment, symbol, start, end, capture.retrieved_at, bool(asked))
            for segment, symbol in ([(asked, "")] if asked else sorted(scopes))
        ]


def _ratio(text: str) -> str | None:
    found = _RATIO.fullmatch(text)
    if not found or not int(found[2] or 1):
        return None
    ratio = Fraction(found[1]) / int(found[2] or 1)
    return str(ratio) if Fraction(1, _MOST) <= ratio <= _MOST else None


def _write(connection: Connection, batch: Sequence[Parsed]) -> None:
    for parsed in batch:
        actions.learn(connection, parsed)


ACTIONS = Dataset(
    kind="actions",
    title="corporate actions",
    host="site",
    path=_path,
    due=ByRange(("main", "sme"), days=365),
    layouts=[NSE_ACTIONS],
    imported_layouts=[OWN_ACTIONS],
    read=_read,
    write=_write,
)
