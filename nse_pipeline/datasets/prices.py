"""The day's bhavcopy: every share's prices, exact turnover and ISIN."""

from datetime import date

from nse_pipeline.datasets.dataset import Dataset
from nse_pipeline.domain.days import FIRST_SESSION
from nse_pipeline.domain.records import Parsed
from nse_pipeline.domain.requests import EachSession, Request
from nse_pipeline.errors import ContentError
from nse_pipeline.formats.bars import read_bars
from nse_pipeline.formats.headers import OF_BSE, OF_DERIVATIVES
from nse_pipeline.formats.layouts import bar_layout
from nse_pipeline.formats.table import Table
from nse_pipeline.store import bars

FIRST_UDIFF = date(2024, 7, 8)
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"  # strftime's follow the locale

UDIFF = bar_layout(
    "udiff",
    "market",
    date="traddt",
    ignored="bizdt|fininstrmtp|fininstrmid|xprydt|fininstrmactlxprydt|strkpric|optntp|"
    "undrlygpric|sttlmpric|opnintrst|chnginopnintrst|ssnid|newbrdlotqty|rmks|"
    "rsvd1|rsvd2|rsvd3|rsvd4|rsvd01|rsvd02|rsvd03|rsvd04",
    isin="isin",
    name="fininstrmnm",
    exchange="src",
    segment="sgmt",
)
LEGACY = bar_layout("legacy", "market", date="timestamp", ignored="", isin="isin")


def _path(request: Request) -> str:
    day = request.day
    if day >= FIRST_UDIFF:
        return f"/content/cm/BhavCopy_NSE_CM_0_0_0_{day:%Y%m%d}_F_0000.csv.zip"
    month = _MONTHS.split()[day.month - 1]
    return f"/content/historical/EQUITIES/{day:%Y}/{month}/cm{day:%d}{month}{day:%Y}bhav.csv.zip"


def _read(table: Table, parsed: Parsed) -> None:
    # BSE's files and those of derivatives have the same header.
    for field, other, cause in (
        ("exchange", {"BSE"}, OF_BSE),
        ("segment", {"FO", "CD", "CO"}, OF_DERIVATIVES),
    ):
        found = table.cells[field].unique().to_pylist() if field in table.cells else []
        if not other.isdisjoint(map(str.upper, found)):
            raise ContentError("UNKNOWN_FORMAT", cause)
    read_bars(table, parsed)


PRICES = Dataset(
    kind="prices",
    title="prices",
    host="files",
    path=_path,
    due=EachSession(FIRST_SESSION),
    layouts=[UDIFF, LEGACY],
    read=_read,
    write=bars.learn,
    other_kinds=["probe"],  # looked in for a name, and not stored
)
