"""One share's history: the security-wise download, and the quote page's."""

from urllib.parse import quote, urlencode

from nse_pipeline.datasets.bars import write_bars
from nse_pipeline.datasets.dataset import Dataset
from nse_pipeline.domain.requests import ByShare, Request
from nse_pipeline.formats.bars import read_bars
from nse_pipeline.formats.layouts import bar_layout

SECURITY_WISE = bar_layout(
    "history", "share", date="date", ignored="turnover in lacs|% dly qt to traded qty"
)
QUOTE = bar_layout("quote", "unnamed", date="date", ignored="52w h|52w l|52 week high|52 week low")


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
    write=write_bars,
)
