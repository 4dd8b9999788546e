"""Each file format, described by its header. Names are in lower case, with spaces for `_`."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    name: str
    required: Mapping[str, str]  # field -> the headers that hold it, separated by |
    optional: Mapping[str, str]

    def fields_of(self, header: list[str]) -> list[str | None]:
        """The field in each column, or None for a column that is not read."""
        known = {**self.required, **self.optional}
        field_of = {name: field for field, names in known.items() for name in names.split("|")}
        return [field_of.get(name) for name in header]

    def lacks(self, header: list[str]) -> list[str]:
        fields = self.fields_of(header)
        return [field for field in self.required if field not in fields]


def _bars(name: str, required: str, **optional: str) -> Layout:
    fields = ("symbol", "series", "date", "open", "high", "low", "close")
    headers = zip(fields, required.split(","), strict=True)
    return Layout(name, {field: header for field, header in headers if header}, optional)


# Only headers known to be in rupees are read as turnover. One in lakhs is never named here.
UDIFF = _bars(
    "udiff",
    "tckrsymb,sctysrs,traddt,opnpric,hghpric,lwpric,clspric",
    last="lastpric",
    prev_close="prvsclsgpric",
    volume="ttltradgvol",
    turnover="ttltrfval",
    trades="ttlnboftxsexctd",
    isin="isin",
)
LEGACY = _bars(
    "legacy",
    "symbol,series,timestamp,open,high,low,close",
    last="last",
    prev_close="prevclose",
    volume="tottrdqty",
    turnover="tottrdval",
    trades="totaltrades",
    isin="isin",
)
FULL = _bars(
    "full",
    "symbol,series,date1,open price,high price,low price,close price",
    last="last price",
    prev_close="prev close",
    vwap="avg price",
    volume="ttl trd qnty",
    trades="no of trades",
    delivery_quantity="deliv qty",
)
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
HISTORY = _bars("history", f"symbol,{_ONE_SHARE}", **_ONE_SHARE_OPTIONAL)
QUOTE = _bars("quote", f",{_ONE_SHARE}", **_ONE_SHARE_OPTIONAL)

LISTING = Layout(
    "listing",
    {"symbol": "symbol", "name": "name of company", "isin": "isin number"},
    {"series": "series", "date": "date of listing"},
)
INDEX = Layout("index", {"symbol": "symbol", "name": "company name", "isin": "isin code"}, {})
# NSE's file often has no header. The reader then supplies this one.
RENAMES_HEADER = ["name", "sm key symbol", "sm new symbol", "sm applicable from"]
RENAMES = Layout("renames", dict(zip(("old", "new", "date"), RENAMES_HEADER[1:], strict=True)), {})
ACTIONS = Layout(
    "actions",
    {"symbol": "symbol", "text": "purpose|subject", "date": "ex-date|ex date|exdate"},
    {"series": "series", "face_value": "face value|faceval"},
)
OWN_ACTIONS = Layout(
    "own_actions",
    {"symbol": "symbol", "date": "ex-date|ex date|exdate", "factor": "factor"},
    {"text": "note"},
)

MARKET = (UDIFF, LEGACY, FULL)
BARS = (*MARKET, HISTORY, QUOTE)
ALL = (*BARS, LISTING, INDEX, OWN_ACTIONS, ACTIONS, RENAMES)
