"""NSE's lists of shares, symbol changes and index members. Each is kept for a day."""

import re
from dataclasses import dataclass, field

from nse_pipeline.domain.days import DAY, now
from nse_pipeline.domain.identity import Listing, Member
from nse_pipeline.domain.records import Parsed
from nse_pipeline.errors import ContentError, NsePipelineError, TransportError, UsageError
from nse_pipeline.ingest.capture import capture_list
from nse_pipeline.ingest.home import Home
from nse_pipeline.loading.parse import parse
from nse_pipeline.loading.upsert import upsert
from nse_pipeline.store import ledger

LISTS: dict[str, str] = {"main": "listing", "sme": "listing", "renames": "renames"}


@dataclass
class Lists:
    listed: list[Listing] = field(default_factory=list)
    failures: list[NsePipelineError] = field(default_factory=list)


def current_lists(home: Home) -> Lists:
    """Today's listed shares, with the symbol changes stored beside them."""
    lists = Lists()
    for subject, kind in LISTS.items():
        try:
            lists.listed += current_list(home, kind, subject).of(Listing)
        except (TransportError, ContentError) as error:
            lists.failures.append(error)
            if isinstance(error, TransportError) and error.status != 404:
                break  # the next would fail the same way
    return lists


def current_list(home: Home, kind: str, subject: str, refresh: bool = False) -> Parsed:
    if not refresh and (kept := kept_list(home, kind, subject)):
        return kept
    parsed = parse(home, capture_list(home, kind, subject))
    [load] = upsert(home, [parsed])
    if load.failure_reason:
        raise ContentError(load.failure_reason, f"{load.capture.source}: {load.message}")
    return parsed


def kept_list(home: Home, kind: str, subject: str) -> Parsed | None:
    """The list as fetched or imported within the last day."""
    with home.database.read() as connection:
        captures = [load.capture for load in ledger.loads_since(connection, [kind], now() - DAY)]
    for capture in reversed(captures):
        if capture.imported or capture.subject == subject:
            parsed = parse(home, capture)
            if not capture.imported or _subject_of_import(parsed) == subject:
                return parsed
    return None


def _subject_of_import(parsed: Parsed) -> str:
    if parsed.of(Listing):
        return "sme" if parsed.of(Listing)[0].sme else "main"
    if parsed.of(Member):
        return re.sub(r".*ind_|list\b.*", "", parsed.load.capture.source.lower())
    return "renames"


def as_index(name: str) -> str:
    index = re.sub(r"[\s-]", "", name.lower())
    if not re.fullmatch(r"[a-z0-9_]{1,60}", index):
        raise UsageError("UNKNOWN_INDEX", f"'{name}' is no index name. Try nifty50 or nifty500.")
    return index
