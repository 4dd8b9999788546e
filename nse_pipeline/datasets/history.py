"""One share's history: the security-wise download, and the quote page's."""

import re
from urllib.parse import quote, unquote, urlencode

from nse_pipeline.datasets.dataset import Dataset
from nse_pipeline.domain.bars import EQUITY_SERIES
from nse_pipeline.domain.requests import ByShare, Request
from nse_pipeline.formats.bars import read_bars
from nse_pipeline.formats.layouts import bar_layout
from nse_pipeline.store import bars

SECURITY_WISE = bar_layout(
    "history", "share", date="date", ignored="turnover in lacs|% dly qt to traded qty"
)
QUOTE = bar_layout("quote", "unnamed", date="date", ignored="52w h|52w l|52 week high|52 week low")

_SYMBOL = r"([A-Z\d&]+(?:-[A-Z\d&]+)??)"
_DAY = r"\d\d-\d\d-\d{4}"
# The series can be blank, or left out. No symbol ends in a dash and two characters but -RE.
_NAMES = (
    rf"QUOTE-EQUITY-{_SYMBOL}(?:-(?:(?!RE)[A-Z\d]{{2}}|ALL|UNDEFINED|NULL|))?-{_DAY}-(?:TO-)?{_DAY}",
    rf"{_DAY}-TO-{_DAY}-?{_SYMBOL}-?(?:{'|'.join(EQUITY_SERIES)}|ALL)-?N\b",
)


def symbol_in_name(file_name: str) -> str | None:
    """The symbol in NSE's name for a download, or None if the name is not understood."""
    name = unquote(file_name).upper().replace("&AMP;", "&")
    found = (re.search(pattern, name, re.ASCII) for pattern in _NAMES)
    return next((match[1] for match in found if match), None)


def _path(request: Request) -> str:
    query = {
        "from": f"{request.start:%d-%m-%Y}",
        "to": f"{request.end:%d-%m-%Y}",
        "symbol": request.subject,
        "type": "priceVolumeDeliverable",
        "series": request.series,
        "csv": "true",
    }
    api = "/api/historicalOR/generateSecurityWiseHistoricalData"
    return f"{api}?{urlencode(query, quote_via=quote)}"


HISTORY = Dataset(
    kind="history",
    title="a share's history",
    host="site",
    path=_path,
    due=ByShare(),
    layouts=[SECURITY_WISE],
    imported_layouts=[QUOTE],
    read=read_bars,
    write=bars.learn,
)
