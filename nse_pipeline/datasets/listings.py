"""What is listed today: the shares of the main board and of the SME board, and the ETFs."""

import re

from nse_pipeline.datasets.dataset import Dataset
from nse_pipeline.domain.bars import EQUITY_SERIES, RIGHTS_ENTITLEMENT, SME_SERIES
from nse_pipeline.domain.days import EARLIEST
from nse_pipeline.domain.identity import Kind, ListedSymbols, Listing
from nse_pipeline.domain.records import Parsed
from nse_pipeline.domain.requests import Nightly
from nse_pipeline.formats.layouts import Layout
from nse_pipeline.formats.rows import read_rows
from nse_pipeline.formats.table import Table
from nse_pipeline.store import identity

_PATHS = {
    "main": "/content/equities/EQUITY_L.csv",
    "sme": "/emerge/corporates/content/SME_EQUITY_L.csv",
}
SHARES = Layout(
    "listing",
    {"symbol": "symbol", "name": "name of company", "isin": "isin number"},
    {"board": "series", "date": "date of listing"},
)
FUNDS = Layout(
    "etf_listing",
    {"symbol": "symbol", "name": "security name", "isin": "isin number"},
    {"date": "date of listing"},
)


def _read(table: Table, parsed: Parsed) -> None:
    capture, listed = parsed.load.capture, parsed.of(Listing)
    rows = list(read_rows(table, parsed, needs_date=False))
    series = [row.get("board", "").upper() for _, _, row in rows]
    known = set(series) & set(EQUITY_SERIES)
    # The list says which board it is of, so a row whose series cannot be read is of that too.
    of_sme = capture.subject == "sme" or bool(known and known <= set(SME_SERIES))
    for (_, day, row), own in zip(rows, series, strict=True):
        if (row["name"] or row["isin"]) and not re.search(RIGHTS_ENTITLEMENT, row["symbol"]):
            sme = of_sme or own in SME_SERIES
            listed.append(Listing(row["symbol"], row["isin"], row["name"], sme, day))
    parsed.load.rows_accepted = len(listed)
    if listed:
        small = all(row.sme for row in listed)
        board: Kind = "ETF" if table.layout is FUNDS else "SME" if small else "share"
        newest = min(max(row.listed_on or EARLIEST for row in listed), capture.day)
        symbols = " ".join(sorted({row.symbol for row in listed}))
        dated = newest if capture.imported else capture.day
        parsed.of(ListedSymbols).append(ListedSymbols(board, dated, not capture.imported, symbols))


LISTINGS = Dataset(
    kind="listing",
    title="listed shares",
    host="files",
    path=lambda request: _PATHS[str(request.subject)],
    due=Nightly(tuple(_PATHS)),
    layouts=[SHARES],
    may_be_empty_for=["sme"],
    read=_read,
    write=identity.learn,
)
ETF_LISTINGS = Dataset(
    kind="etf_listing",
    title="listed ETFs",
    host="files",
    path=lambda _: "/content/equities/eq_etfseclist.csv",
    due=Nightly(("etf",)),
    layouts=[FUNDS],
    may_be_empty_for=["etf"],
    read=_read,
    write=identity.learn,
)
