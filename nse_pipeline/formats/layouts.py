"""A file format, described by its header. Names are in lower case, with spaces for `_`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nse_pipeline.domain.records import BarsOf


@dataclass(frozen=True)
class Layout:
    name: str
    required: Mapping[str, str]  # field -> the headers that hold it, separated by |
    optional: Mapping[str, str]
    bars_of: BarsOf = ""
    may_be_empty: bool = False  # a share or a range can have nothing to report
    as_json: bool = False  # NSE also sends its rows as JSON
    implied_header: Sequence[str] = ()  # for a file that NSE sends with no header
    first_row: str = ""  # the pattern of such a file's row, with a line for each cell

    def fields_of(self, header: list[str]) -> list[str | None]:
        """The field in each column, or None for a column that is not read."""
        known = {**self.required, **self.optional}
        field_of = {name: field for field, names in known.items() for name in names.split("|")}
        return [field_of.get(name) for name in header]

    def lacks(self, header: list[str]) -> list[str]:
        fields = self.fields_of(header)
        return [field for field in self.required if field not in fields]


def bar_layout(name: str, bars_of: BarsOf, required: str, **optional: str) -> Layout:
    """Name a turnover only if it is in rupees. One in lakhs is rounded, and never stored."""
    fields = ("symbol", "series", "date", "open", "high", "low", "close")
    headers = zip(fields, required.split(","), strict=True)
    named = {field: header for field, header in headers if header}
    return Layout(name, named, optional, bars_of, may_be_empty=bars_of != "market")
