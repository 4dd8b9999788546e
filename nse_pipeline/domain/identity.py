"""Who is who: the facts about symbols, and the directory of instruments that they imply."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from difflib import get_close_matches
from typing import Literal, NamedTuple
from uuid import UUID

from nse_pipeline.domain.days import LATEST
from nse_pipeline.errors import InstrumentError

Kind = Literal["share", "SME", "ETF", "REIT", "InvIT"]


class Sighting(NamedTuple):
    """A symbol had bars from `first` to `last` with this ISIN, which is blank if none was given."""

    symbol: str
    isin: str
    sme: bool
    first: date
    last: date
    shared: bool  # another symbol had the ISIN on the same day, so it identifies nothing
    assumed: bool = False  # the file had no symbol column, so its rows were given this one


class Rename(NamedTuple):
    old: str
    new: str
    date: date  # the first session under the new symbol


class Listing(NamedTuple):
    symbol: str
    isin: str
    name: str
    sme: bool
    listed_on: date | None


class Naming(NamedTuple):
    """A file of that day gave this name to whoever held the symbol."""

    symbol: str
    name: str
    date: date


class Member(NamedTuple):
    """A share in an index."""

    symbol: str


class GlobalId(NamedTuple):
    """An id that a fetch used, tied to whoever held the symbol on that day."""

    id: str
    issuer: str
    symbol: str
    date: date


class SymbolSpan(NamedTuple):
    symbol: str
    start: date
    until: date  # exclusive


class Join(NamedTuple):
    """A share came back under a new symbol. That proves the company, and not the return."""

    old: str
    new: str
    date: date  # the first bar under the new symbol
    evidence: str


class Doubt(NamedTuple):
    """Two histories that are kept apart, though something ties them."""

    kind: Literal["suggested", "successor", "refused"]
    old: str
    new: str
    date: date
    message: str  # the evidence, and what the user can do


@dataclass(eq=False)
class Instrument:
    symbol: str  # the present one, with ~DATE added if it has since gone to another company
    spans: list[SymbolSpan]
    name: str | None = None
    listed_on: date | None = None
    isins: list[str] = field(default_factory=list)  # the present one last
    kind: Kind = "share"
    ids: list[GlobalId] = field(default_factory=list)
    traded: tuple[date, date] | None = None  # its first and last bar, as far as sightings show
    joins: list[Join] = field(default_factory=list)  # oldest first
    successor: str | None = None  # the same issuer's next share, which has a history of its own

    @property
    def symbols(self) -> set[str]:
        return {span.symbol for span in self.spans}


def clean_name(name: str) -> str:
    """An instrument as typed, in its one spelling: a lower-case id, or upper-case without .NS."""
    return as_global_id(name) or name.strip().upper().removesuffix(".NS")


def as_global_id(name: str) -> str | None:
    try:
        return str(UUID(name.strip()))
    except ValueError:
        return None


class Directory:
    """Finds instruments by any name that they have had."""

    def __init__(self, instruments: list[Instrument]) -> None:
        self.instruments = sorted(instruments, key=lambda instrument: instrument.symbol)
        self.doubts: list[Doubt] = []
        self._names: dict[str, Instrument] = {}
        self._holders: dict[str, list[tuple[date, Instrument]]] = defaultdict(list)
        for instrument in self.instruments:
            for span in instrument.spans:
                self._holders[span.symbol].append((span.start, instrument))
            for name in (*instrument.isins, instrument.symbol):
                self._names[name] = instrument
        for holders in self._holders.values():
            holders.sort(key=lambda holder: holder[0])

    def name_by_id(self, global_id: GlobalId) -> None:
        if instrument := self.holder(global_id.symbol, global_id.date):
            instrument.ids.append(global_id)
            self._names[global_id.id] = instrument

    def holder(self, symbol: str, day: date, listed_by: date = LATEST) -> Instrument | None:
        """Who had the symbol on that day or last before it, of those there by `listed_by`."""
        holders = self._holders.get(symbol, [])
        count = bisect_right(holders, day, key=lambda holder: holder[0])
        for _, instrument in [*reversed(holders[:count]), *holders[count:]]:
            if any(span.start <= listed_by for span in instrument.spans):
                return instrument
        return None

    def get(self, name: str) -> Instrument | None:
        name = clean_name(name)
        return self._names.get(name) or self.holder(name, LATEST)

    def find(self, name: str) -> Instrument:
        if instrument := self.get(name):
            return instrument
        raise self.unknown(name, "Load it with `nse-pipeline fetch` or `nse-pipeline sync`.")

    def unknown(self, name: str, next_step: str) -> InstrumentError:
        name = clean_name(name)[:60]
        close = get_close_matches(name, self._holders, n=5, cutoff=0.7)
        hint = f" Did you mean {', '.join(close)}?" if close else ""
        return InstrumentError(
            "UNKNOWN_INSTRUMENT", f"'{name}' is not a known instrument.{hint} {next_step}"
        )
