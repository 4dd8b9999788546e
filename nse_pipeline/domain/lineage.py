"""Builds the directory from the facts, in whatever order they were learned.

Each symbol's timeline is cut wherever it may have changed hands. A rename or a shared ISIN then
joins the pieces that belong to one instrument.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import pairwise

from nse_pipeline.domain.days import DAY, EARLIEST, LATEST
from nse_pipeline.domain.identity import (
    Directory,
    GlobalId,
    Instrument,
    Listing,
    Rename,
    Sighting,
    SymbolSpan,
)

Periods = dict[str, dict[str, tuple[date, date]]]


def build_directory(
    sightings: Sequence[Sighting],
    renames: Sequence[Rename],
    listings: Sequence[Listing],
    ids: Sequence[GlobalId],
) -> Directory:
    """Renames, listings and ids come oldest news first."""
    renames = _corrected(renames)
    assumed = [sighting for sighting in sightings if sighting.assumed]
    sightings = [sighting for sighting in sightings if not sighting.assumed]
    shared = {sighting.isin for sighting in sightings if sighting.shared} | {""}
    identified = [sighting for sighting in sightings if sighting.isin not in shared]
    pieces = _Pieces(_cuts(identified, renames, listings))

    for rename in renames:
        pieces.join(pieces.at(rename.old, rename.date - DAY), pieces.at(rename.new, rename.date))
    by_isin: dict[str, SymbolSpan] = {}
    latest: dict[SymbolSpan, date] = {}
    seen: list[tuple[date, SymbolSpan, Sighting]] = []
    for sighting in sightings:
        # Bars can lie in any piece between the first and the last, whoever held it.
        during = pieces.during(sighting.symbol, sighting.first, sighting.last)
        for day, piece in ((sighting.first, during[0]), (sighting.last, during[-1])):
            seen.append((day, piece, sighting))
            latest[piece] = max(day, latest.get(piece, day))
            if sighting.isin not in shared:
                pieces.join(piece, by_isin.setdefault(sighting.isin, piece))

    for symbol, isin in _new_names(sightings, listings):
        if isin in by_isin:
            pieces.adopt(by_isin[isin], symbol)
    listed = _place(listings, identified, pieces, by_isin)
    for global_id in ids:
        pieces.listed(global_id.symbol, None, pieces.held(global_id.symbol))
    for sighting in assumed:
        # Rows that were given a symbol before it was anyone's are no company of their own.
        pieces.listed(sighting.symbol, None, pieces.held(sighting.symbol))
        for piece in pieces.held(sighting.symbol):
            first, last = max(sighting.first, piece.start), min(sighting.last, piece.until - DAY)
            seen += [(day, piece, sighting) for day in (first, last) if first <= last]

    instruments: dict[SymbolSpan, Instrument] = {}
    for group in pieces.groups():
        group.sort(key=lambda piece: (piece.until, latest.get(piece, EARLIEST), piece.symbol))
        symbol, _, until = group[-1]
        instrument = Instrument(symbol if until == LATEST else f"{symbol}~{until:%Y%m%d}", group)
        instruments.update(dict.fromkeys(group, instrument))
    # What traded last says more about an instrument than a list of unknown age.
    for piece, listing in listed:
        instruments[piece].name, instruments[piece].listed_on = listing.name, listing.listed_on
        _describe(instruments[piece], listing.isin, listing.sme)
    for day, piece, sighting in sorted(seen, key=lambda item: (item[0], item[2].isin, item[2].sme)):
        instrument = instruments[piece]
        instrument.traded = (instrument.traded[0] if instrument.traded else day, day)
        _describe(instrument, sighting.isin, sighting.sme)

    directory = Directory(list(set(instruments.values())))
    for global_id in ids:
        directory.name_by_id(global_id)
    return directory


def _describe(instrument: Instrument, isin: str, sme: bool) -> None:
    if isin:
        instrument.isins = [*(known for known in instrument.isins if known != isin), isin]
    fund = bool(instrument.isins) and instrument.isins[-1].startswith("INF")
    instrument.kind = "ETF" if fund else "SME" if sme else "share"


def _place(
    listings: Sequence[Listing],
    identified: Sequence[Sighting],
    pieces: "_Pieces",
    by_isin: dict[str, SymbolSpan],
) -> list[tuple[SymbolSpan, Listing]]:
    """A list has no date, so where a symbol has changed hands, the ISIN tells whose row it is."""
    held = {row.symbol: pieces.held(row.symbol) for row in listings}
    paired = {(row.symbol, row.isin[:7]) for rows in (listings, identified) for row in rows}
    issuers: dict[int, set[str]] = defaultdict(set)
    for isin, piece in by_isin.items():
        issuers[pieces.holder(piece)].add(isin[:7])
    listed_as: dict[str, set[str]] = defaultdict(set)
    for row in listings:
        listed_as[row.isin].add(row.symbol)
    for isin, symbols in listed_as.items():
        holders = set.intersection(*({*map(pieces.holder, held[symbol])} for symbol in symbols))
        still_held = any(piece.until == LATEST for symbol in symbols for piece in held[symbol])
        if isin and len(holders) == 1 and (still_held or len(symbols) > 1):
            issuers[holders.pop()].add(isin[:7])

    def place(row: Listing) -> SymbolSpan:
        known = [(piece, issuers[pieces.holder(piece)]) for piece in held[row.symbol]]
        for piece, its_issuers in known:
            if row.isin[:7] in its_issuers:
                return piece
        # Its last holder had the symbol under another issuer.
        newcomer = row.isin and known and any((row.symbol, own) in paired for own in known[0][1])
        return pieces.listed(row.symbol, LATEST if newcomer else row.listed_on, held[row.symbol])

    return [(by_isin.get(row.isin) or place(row), row) for row in listings]


def _new_names(sightings: Sequence[Sighting], listings: Sequence[Listing]) -> list[tuple[str, str]]:
    """Listed symbols with their ISINs, unless bars or lists hint at another holder."""
    by_symbol: dict[str, list[Sighting]] = defaultdict(list)
    by_isin: dict[str, list[Sighting]] = defaultdict(list)
    for sighting in sightings:
        by_symbol[sighting.symbol].append(sighting)
        by_isin[sighting.isin].append(sighting)
    issuers: dict[str, set[str]] = defaultdict(set)
    for listing in listings:
        issuers[listing.symbol].add(listing.isin[:7])
    return [
        (symbol, isin)
        for symbol, isin, *_ in listings
        if isin
        and isin in by_isin
        and len(issuers[symbol]) == 1
        and not any(own.isin for own in by_symbol[symbol])
        and not any(
            own.first <= other.last and other.first <= own.last
            for own in by_symbol[symbol]
            for known in by_isin[isin]
            for other in by_symbol[known.symbol]
        )
    ]


def _corrected(renames: Sequence[Rename]) -> list[Rename]:
    """One rename under two dates close together was corrected, unless it was undone in between."""
    days: dict[tuple[str, str], list[date]] = defaultdict(list)
    undone: dict[tuple[str, str], list[date]] = defaultdict(list)
    for old, new, day in renames:
        undone[new, old].append(day)
    for old, new, day in renames:
        days[old, new] = [
            other
            for other in days[old, new]
            if abs((other - day).days) > 90
            or any(min(day, other) < back < max(day, other) for back in undone[old, new])
        ] + [day]
    return [Rename(old, new, day) for (old, new), kept in days.items() for day in kept]


def _periods(sightings: Iterable[tuple[str, str, date, date]]) -> Periods:
    periods: Periods = defaultdict(dict)
    for outer, inner, first, last in sightings:
        known = periods[outer].get(inner)
        periods[outer][inner] = (
            (min(first, known[0]), max(last, known[1])) if known else (first, last)
        )
    return {outer: inner for outer, inner in periods.items() if len(inner) > 1}


def _cuts(
    sightings: Sequence[Sighting], renames: Sequence[Rename], listings: Sequence[Listing]
) -> dict[str, set[date]]:
    cuts: dict[str, set[date]] = defaultdict(set)
    for old, new, day in renames:
        cuts[old].add(day)
        cuts[new].add(day)

    # An ISIN that continues under a new symbol was renamed at some time between the two. That
    # is only a bound, and yields to a rename whose day is known.
    inferred = []
    for symbols in _periods((s.isin, s.symbol, s.first, s.last) for s in sightings).values():
        for old, new in pairwise(sorted(symbols, key=symbols.__getitem__)):
            last, first = symbols[old][1], symbols[new][0]
            for symbol, day in ((old, first), (new, last + DAY)):
                if last < first and not any(last < cut <= first for cut in cuts[symbol]):
                    inferred.append((symbol, day))
    for symbol, day in inferred:
        cuts[symbol].add(day)

    # A split keeps the company's part of the ISIN. A new one, after a pause, is a new company.
    issuers = [(s.symbol, s.isin[:7], s.first, s.last) for s in sightings]
    # A company that came by its symbol in a rename was listed under another.
    taken = {new: day for _, new, day in sorted(renames, key=lambda rename: rename.date)}
    issuers += [
        (symbol, isin[:7], day, day)
        for symbol, isin, _, _, day in listings
        if day and day >= taken.get(symbol, EARLIEST)
    ]
    for symbol, held in _periods(row for row in issuers if row[1].startswith("INE")).items():
        for (_, last), (first, _) in pairwise(sorted(held.values())):
            if (first - last).days > 7 and not any(last < cut <= first for cut in cuts[symbol]):
                cuts[symbol].add(first)
    return cuts


class _Pieces:
    """The pieces of symbols' timelines that someone held, in groups by holder."""

    def __init__(self, cuts: dict[str, set[date]]) -> None:
        self._edges = {symbol: sorted({EARLIEST, *days, LATEST}) for symbol, days in cuts.items()}
        self._group: dict[SymbolSpan, list[SymbolSpan]] = {}

    def _span(self, symbol: str, day: date) -> SymbolSpan:
        edges = self._edges.get(symbol)
        if edges is None:
            return SymbolSpan(symbol, EARLIEST, LATEST)
        after = bisect_right(edges, day)
        return SymbolSpan(symbol, edges[after - 1], edges[after])

    def at(self, symbol: str, day: date) -> SymbolSpan:
        piece = self._span(symbol, day)
        self._group.setdefault(piece, [piece])
        return piece

    def during(self, symbol: str, first: date, last: date) -> list[SymbolSpan]:
        pieces = [self.at(symbol, first)]
        while pieces[-1].until <= last:
            pieces.append(self.at(symbol, pieces[-1].until))
        return pieces

    def held(self, symbol: str) -> list[SymbolSpan]:
        """Newest first."""
        edges = self._edges.get(symbol, (EARLIEST, LATEST))
        spans = [SymbolSpan(symbol, start, until) for start, until in pairwise(edges)]
        return [span for span in reversed(spans) if span in self._group]

    def holder(self, piece: SymbolSpan) -> int:
        """The same for all pieces of one group, until the next join."""
        return id(self._group[piece])

    def listed(self, symbol: str, listed_on: date | None, held: list[SymbolSpan]) -> SymbolSpan:
        """A list can be old: a freed symbol means its last holder, unless listed since."""
        piece = self._span(symbol, LATEST - DAY)
        while piece not in held and piece.start > (listed_on or EARLIEST):
            piece = self._span(symbol, piece.start - DAY)
        return self.at(symbol, piece.start)

    def adopt(self, known: SymbolSpan, symbol: str) -> None:
        """A list gives a known ISIN a symbol that never changed hands: it is one of its names."""
        if self._span(symbol, LATEST - DAY).start == EARLIEST:
            self.join(known, self.at(symbol, EARLIEST))

    def join(self, one: SymbolSpan, other: SymbolSpan) -> None:
        kept, merged = self._group[one], self._group[other]
        if kept is not merged:
            kept.extend(merged)
            self._group.update(dict.fromkeys(merged, kept))

    def groups(self) -> list[list[SymbolSpan]]:
        return list({id(group): group for group in self._group.values()}.values())
