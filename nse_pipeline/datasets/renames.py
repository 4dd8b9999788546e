"""NSE's list of symbol changes."""

from nse_pipeline.datasets.dataset import Dataset
from nse_pipeline.domain.identity import Rename
from nse_pipeline.domain.records import Parsed
from nse_pipeline.domain.requests import Nightly
from nse_pipeline.formats.layouts import Layout
from nse_pipeline.formats.rows import read_rows
from nse_pipeline.formats.table import Table
from nse_pipeline.store import identity

_HEADER = ["name", "sm key symbol", "sm new symbol", "sm applicable from"]
CHANGES = Layout(
    "renames",
    dict(zip(("old", "new", "date"), _HEADER[1:], strict=True)),
    {},
    may_be_empty=True,
    implied_header=_HEADER,
    first_row=r".*\n(\d*[a-z][\w&-]*\n){2}\w+[-/. ]\w+[-/., ]+\d+( .*)?",
)


def _read(table: Table, parsed: Parsed) -> None:
    for _, day, row in read_rows(table, parsed, needs_date=True):
        # A change that is only announced comes again in a later file.
        if day and row["old"] != row["new"] and day <= parsed.load.capture.day:
            parsed.of(Rename).append(Rename(row["old"], row["new"], day))
    parsed.load.rows_accepted = len(parsed.of(Rename))


RENAMES = Dataset(
    kind="renames",
    title="symbol changes",
    host="files",
    path=lambda _: "/content/equities/symbolchange.csv",
    due=Nightly(("renames",)),
    layouts=[CHANGES],
    read=_read,
    write=identity.learn,
)
