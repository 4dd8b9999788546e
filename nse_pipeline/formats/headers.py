"""Finds the header among a file's first lines, and the layout that it belongs to."""

import csv
import re
from collections.abc import Sequence

from nse_pipeline.errors import ContentError
from nse_pipeline.formats import limits
from nse_pipeline.formats.layouts import Layout, plain

SEPARATORS = ",;\t|"
TITLE_LINES = 50
OF_BSE = "It is BSE's file. Only NSE's prices are stored, and the two differ: download NSE's."
OF_DERIVATIVES = "It holds futures or options, which are not stored. Download the equity file."
# Files that are easily taken for ours, by a heading that only they have.
_LOOKALIKES = {
    **dict.fromkeys(("sccode", "noofshares"), OF_BSE),
    **dict.fromkeys(("expirydt", "expiry", "expirydate"), OF_DERIVATIVES),
}


def split_line(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def is_empty_line(line: str) -> bool:
    return not line.strip(f' "{SEPARATORS}')


def find_header(top: list[str], layouts: Sequence[Layout]) -> tuple[Layout, str, list[str], int]:
    """The layout, the separator, the header's names, and how many lines come before the rows."""
    nearest: list[str] = []  # what is lacking in the layout that the most columns fit
    most = 0
    foreign = False  # a header that is no title and none of ours
    for number, line in enumerate(top):
        separator = max(SEPARATORS, key=line.count)
        header = split_line(line, separator)
        limits.require(len(header), limits.COLUMNS, "columns")
        names = list(map(plain, header))
        if "tradedas" in names:
            raise ContentError(
                "UNKNOWN_FORMAT", "It is an export, not one of NSE's files. Import the archive."
            )
        for layout in layouts:
            if layout.signature:
                if re.match(layout.signature, ",".join(header), re.IGNORECASE):
                    return layout, separator, header, number
                continue
            lacking = layout.lacks(header)
            if not lacking:
                _refuse_duplicates(header, layout)
                return layout, separator, header, number + 1
            fitting = len(set(layout.fields_of(header)) - {None})
            if len(lacking) < len(layout.required) / 2 and fitting > most:
                nearest, most = lacking, fitting
        if cause := next(filter(None, map(_LOOKALIKES.get, names)), None):
            raise ContentError("UNKNOWN_FORMAT", cause)
        named = "\n".join(" ".join(n.replace("_", " ").casefold().split()) for n in header).rstrip()
        for layout in layouts:
            if layout.first_row and not foreign and re.fullmatch(layout.first_row, named):
                return layout, separator, list(layout.implied_header), number
        foreign |= sum(map(bool, header)) >= 4 and "new" not in named
    if nearest:
        raise ContentError(
            "MISSING_OR_DUPLICATE_HEADERS",
            f"Its header has no column for {', '.join(nearest)}. Use the file as NSE gives it.",
        )
    if len(layouts) == 1 and "," in top[0]:
        raise ContentError(
            "MISSING_OR_DUPLICATE_HEADERS", "It lacks the header that NSE's file has. Try later."
        )
    raise ContentError(
        "NON_CSV_RESPONSE",
        "It has no header of NSE's bars, lists, indices or corporate actions, and not just the "
        "four columns of its symbol changes. Use the file as NSE gives it.",
    )


def _refuse_duplicates(header: list[str], layout: Layout) -> None:
    names = [field for field in layout.fields_of(header) if field]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ContentError(
            "MISSING_OR_DUPLICATE_HEADERS",
            f"Its header has two columns for '{twice[0]}'. Remove one, or download it again.",
        )
