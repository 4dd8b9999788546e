"""The members of an index today."""

from nse_pipeline.datasets.dataset import Dataset
from nse_pipeline.domain.identity import Member
from nse_pipeline.domain.records import Parsed
from nse_pipeline.domain.requests import Nightly
from nse_pipeline.formats.layouts import Layout
from nse_pipeline.formats.rows import read_rows
from nse_pipeline.formats.table import Table
from nse_pipeline.store import identity

INDEX = Layout("index", {"symbol": "symbol", "name": "company name", "isin": "isin code"}, {})


def _read(table: Table, parsed: Parsed) -> None:
    symbols = (row["symbol"] for _, _, row in read_rows(table, parsed, needs_date=False))
    parsed.of(Member).extend(
        [Member(symbol) for symbol in symbols if not symbol.startswith("DUMMY")]
    )
    parsed.load.rows_accepted = len(parsed.of(Member))


MEMBERS = Dataset(
    kind="index",
    title="index members",
    host="files",
    path=lambda request: f"/content/indices/ind_{request.subject}list.csv",
    due=Nightly(()),
    layouts=[INDEX],
    read=_read,
    write=identity.learn,
)
