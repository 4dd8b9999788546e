"""The shares listed today, on the main board and on the SME board."""

import re

from nse_pipeline.datasets.dataset import Dataset
from nse_pipeline.domain.bars import RIGHTS_ENTITLEMENT, SME_SERIES
from nse_pipeline.domain.identity import Listing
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
    {"series": "series", "date": "date of listing"},
)


def _read(table: Table, parsed: Parsed) -> None:
    for _, day, row in read_rows(table, parsed, needs_date=False):
        if (row["name"] or row["isin"]) and not re.search(RIGHTS_ENTITLEMENT, row["symbol"]):
            sme = row.get("series") in SME_SERIES or parsed.load.capture.subject == "sme"
            parsed.of(Listing).append(Listing(row["symbol"], row["isin"], row["name"], sme, day))
    parsed.load.rows_accepted = len(parsed.of(Listing))


LISTINGS = Dataset(
    kind="listing",
    title="listed shares",
    host="files",
    path=lambda request: _PATHS[str(request.subject)],
    due=Nightly(tuple(_PATHS)),
    layouts=[SHARES],
    read=_read,
    write=identity.learn,
)
