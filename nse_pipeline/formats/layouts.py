"""A file format, described by its header. Case, spaces, dots and underscores count for nothing."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from nse_pipeline.domain.records import BarsOf

Record = tuple[int, list[str]]  # a line's number, and its cells


@lru_cache(maxsize=1024)
def plain(heading: str) -> str:
    return re.sub(r"[\s._]", "", heading.casefold())


@dataclass(frozen=True)
class Layout:
    name: str
    required: Mapping[str, str]  # field -> the headings that hold it, separated by |
    optional: Mapping[str, str]  # where a file has two of a field's headings, the first is read
    bars_of: BarsOf = ""
    may_be_empty: bool = False  # a share or a range can have nothing to report
    as_json: bool = False  # NSE also sends its rows as JSON
    ignored: str = ""  # NSE's other headings, separated by |
    # Given the cells of a row that an unquoted comma made too wide, it joins those that belong.
    mend: Callable[[list[str]], list[str]] | None = None
    implied_header: Sequence[str] = ()  # for a file that NSE sends with no header
    first_row: str = ""  # the pattern of such a file's row, with a line for each cell
    # A file of unlike records is known by how one of its first lines begins. `rows` turns its
    # records into rows: each a line's number, and its cells by field.
    signature: str = ""
    rows: Callable[[list[Record]], Iterable[tuple[int, Mapping[str, str]]]] | None = None

    @cached_property
    def _field_of(self) -> dict[str, str]:
        known = {**self.required, **self.optional}
        return {plain(name): field for field, names in known.items() for name in names.split("|")}

    def fields_of(self, header: Iterable[str]) -> list[str | None]:
        """The field in each column, or None for a column that is not read."""
        names = list(map(plain, header))
        present = set(names)
        found = {name: field for name, field in self._field_of.items() if name in present}
        first = {field: name for name, field in reversed(found.items())}
        read = {
            n: field for n, field in found.items() if field in self.required or first[field] == n
        }
        return [read.get(name) for name in names]

    def lacks(self, header: Iterable[str]) -> list[str]:
        fields = self.fields_of(header)
        return [field for field in self.required if field not in fields]

    def foreign(self, header: Sequence[str]) -> list[str]:
        """The headings that are neither read nor NSE's own."""
        own = {"", *map(plain, self.ignored.split("|"))}
        columns = zip(header, self.fields_of(header), strict=True)
        return [name for name, field in columns if not field and plain(name) not in own]


# What NSE's files, and the libraries that download them, call each value. A turnover in lakhs is
# rounded, and never stored. Two spellings are what Windows makes of the rupee sign.
_HEADINGS = {
    "symbol": "symbol|tckrsymb",
    "series": "series|sctysrs",
    "open": "open|open price|opnpric",
    "high": "high|high price|hghpric",
    "low": "low|low price|lwpric",
    "close": "close|close price|clspric",
}
_SOMETIMES = {
    "last": "lastpric|last price|last|ltp|last traded price",
    "prev_close": "prvsclsgpric|prev close|previous close|prev close price|previous close price",
    "vwap": "avg price|average price|vwap",
    "volume": "ttltradgvol|tottrdqty|ttl trd qnty|total traded quantity|total traded qty|volume",
    "turnover": "ttltrfval|tottrdval|turnover ₹|turnover (₹)|turnover in rs|turnover (in rs)|"
    "turnover (rs)|turnover ?|turnover \u00e2\u201a\u00b9|turnover|total traded value|value",
    "trades": "ttlnboftxsexctd|total trades|no of trades|number of trades|trades",
    "delivery_quantity": "deliv qty|deliverable qty|deliverable quantity|deliverable volume|"
    "delivery qty|delivery quantity",
}


def bar_layout(name: str, bars_of: BarsOf, /, date: str, ignored: str, **more: str) -> Layout:
    """Layouts of bars differ by the heading of their date, and by whether they name the share."""
    required = {**_HEADINGS, "date": date}
    if bars_of == "unnamed":
        del required["symbol"]
    may_be_empty = bars_of != "market"
    return Layout(name, required, _SOMETIMES | more, bars_of, may_be_empty, ignored=ignored)
