"""Symbol changes: NSE's list, and the user's own joins and partings."""

from nse_pipeline.datasets.dataset import Dataset
from nse_pipeline.domain.identity import Decision, Naming, Rename, clean_name
from nse_pipeline.domain.records import Parsed, Rejection
from nse_pipeline.domain.requests import Nightly
from nse_pipeline.formats.layouts import Layout
from nse_pipeline.formats.rows import read_rows
from nse_pipeline.formats.table import Table
from nse_pipeline.store import identity

_HEADER = ["name", "sm key symbol", "sm new symbol", "sm applicable from"]
CHANGES = Layout(
    "renames",
    dict(zip(("old", "new", "date"), _HEADER[1:], strict=True)),
    {"name": "name|sm name"},
    may_be_empty=True,
    implied_header=_HEADER,
    first_row=r".*\n(\d*[a-z][\w&-]*\n){2}\w+[-/. ]\w+[-/., ]+\d+( .*)?",
)
DECISIONS = Layout(
    "own_joins",
    {"old": "old|old symbol", "new": "new|new symbol", "decision": "decision"},
    {"date": "date"},
    ignored="note",
)


def _read(table: Table, parsed: Parsed) -> None:
    (_read_decisions if table.layout is DECISIONS else _read_changes)(table, parsed)


def _read_changes(table: Table, parsed: Parsed) -> None:
    for _, day, row in read_rows(table, parsed, needs_date=True):
        # A change that is only announced comes again in a later file.
        if day and row["old"] != row["new"] and day <= parsed.load.capture.day:
            parsed.of(Rename).append(Rename(row["old"], row["new"], day))
            parsed.of(Naming).append(Naming(row["new"], row.get("name", ""), day))
    parsed.load.rows_accepted = len(parsed.of(Rename))


def _read_decisions(table: Table, parsed: Parsed) -> None:
    for line, day, row in read_rows(table, parsed, needs_date=False):
        old, new, word = clean_name(row["old"]), clean_name(row["new"]), row["decision"].lower()
        if word not in ("join", "part"):
            fault = f"decision '{row['decision'][:40]}' is neither join nor part"
        elif old == new and word == "join":
            fault = f"it joins {old} to itself: name its earlier history as {old}~YYYYMMDD"
        elif old == new and not day:
            fault = "to part one symbol, give the first day of its second history as `date`"
        else:
            when = day if day and old == new else parsed.load.capture.day
            parsed.of(Decision).append(Decision(old, new, word == "join", when))
            continue
        parsed.rejections.append(Rejection(line, "INVALID_DATE_OR_VALUE", fault, old))
    parsed.load.rows_accepted = len(parsed.of(Decision))


RENAMES = Dataset(
    kind="renames",
    title="symbol changes",
    host="files",
    path=lambda _: "/content/equities/symbolchange.csv",
    due=Nightly(("renames",)),
    layouts=[CHANGES],
    imported_layouts=[DECISIONS],
    read=_read,
    write=identity.learn,
)
