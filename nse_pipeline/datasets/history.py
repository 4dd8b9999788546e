"""One share's history: the security-wise download, and the quote page's."""

from urllib.parse import quote, urlencode

from nse_pipeline.datasets.bars import write_bars
from nse_pipeline.datasets.dataset import Dataset
from nse_pipeline.domain.requests import ByShare, Request
from nse_pipeline.formats.bars import read_bars
from nse_pipeline.formats.layouts import bar_layout

_ONE_SHARE = "series,date,open|open price,high|high price,low|low price,close|close price"
_ONE_SHARE_OPTIONAL = {
    "last": "last price|last|ltp",
    "prev_close": "prev close|prev. close|previous close",
    "vwap": "average price|vwap",
    "volume": "total traded quantity|volume",
    "turnover": "turnover ₹|turnover|turnover (₹)|turnover (in rs)|turnover (rs)|value",
    "trades": "no. of trades|no of trades",
    "delivery_quantity": "deliverable qty|deliverable quantity",
}
SECURITY_WISE = bar_layout("history", "share", f"symbol,{_ONE_SHARE}", **_ONE_SHARE_OPTIONAL)
QUOTE = bar_layout("quote", "unnamed", f",{_ONE_SHARE}", **_ONE_SHARE_OPTIONAL)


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
