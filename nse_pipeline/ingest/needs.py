"""What each instrument of a sync still lacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise

import numpy as np

from nse_pipeline.domain.bars import Ints
from nse_pipeline.domain.calendar import LONGEST_LOST_DAYS
from nse_pipeline.domain.days import DAY, FIRST_SESSION, LATEST, Span, day_number, days_in
from nse_pipeline.domain.gate import Resolved
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.domain.planning import broken_links, open_days, undelivered_days
from nse_pipeline.ingest.home import Home
from nse_pipeline.store import calendar, identity
from nse_pipeline.store.database import Connection
from nse_pipeline.store.histories import histories


@dataclass
class Target:
    name: str
    resolved: Resolved | None = None
    gated: bool = True  # False if the gate refuses it, so that only market files can serve
    instrument: Instrument | None = None
    span: Span | None = None
    days: list[date] = field(default_factory=list)  # that may hold a bar not yet stored
    gaps: list[date] = field(default_factory=list)  # those of them that a broken link points to
    holes: list[Span] = field(default_factory=list)  # where broken links show bars to be missing
    has_bars: bool = False  # in its span

    @property
    def has_new_id(self) -> bool:
        if not self.resolved or self.resolved.id_issuer != "portfolio":
            return False
        ids = self.instrument.ids if self.instrument else []
        return all(known.id != self.resolved.global_instrument_id for known in ids)


def default_start(stored: Span | None, end: date) -> date:
    """Far enough back into what is stored to retry a late file, or else a year."""
    if stored is None or stored[0] > end:
        return max(end - 365 * DAY, FIRST_SESSION)
    return max(stored[0], min(stored[1], end) - LONGEST_LOST_DAYS * DAY)


def assess(
    home: Home, targets: Sequence[Target], start: date | None, end: date, refresh: bool
) -> None:
    """Fills in each target's instrument, span and days from what is stored now."""
    names = [t.resolved.provider_symbol if t.resolved else t.name for t in targets]
    with home.database.read() as connection:
        directory = identity.directory(connection, about=names)
        coverage = calendar.coverage(connection, directory)
        undelivered = undelivered_days(coverage)
        for target, name in zip(targets, names, strict=True):
            found = target.instrument = directory.get(name)
            first = start or default_start(found.traded if found else None, end)
            target.span = target.span or (first, end)
        for target, days, broken in _stored(connection, targets):
            assert target.span
            first = target.span[0]
            target.has_bars = bool(((days >= day_number(first)) & (days <= day_number(end))).any())
            target.days, target.gaps, target.holes = open_days(
                coverage, undelivered, target.instrument, days, broken, target.span
            )
            if refresh:
                target.days = days_in(first, end)
            elif target.has_new_id and not target.days:
                target.days = [end]  # only a reply ties an id to its symbol


def _stored(
    connection: Connection, targets: Sequence[Target]
) -> Iterator[tuple[Target, Ints, Ints]]:
    """Each target with the days of its bars, and the rows of them that do not link back."""
    groups: dict[date, dict[Instrument, list[Target]]] = defaultdict(lambda: defaultdict(list))
    for target in targets:
        if target.instrument and target.span:
            groups[target.span[0]][target.instrument].append(target)
        else:
            yield target, np.zeros(0, np.int64), np.zeros(0, np.int64)
    for first, group in groups.items():
        for bars in histories(connection, list(group), first, LATEST, ["close", "prev_close"]):
            closes, stated = bars["close"], bars["prev_close"]
            for instrument, ends in zip(bars.instruments, pairwise(bars.bounds), strict=True):
                rows = slice(*ends)
                for target in group[instrument]:
                    yield target, bars.days[rows], broken_links(closes[rows], stated[rows])
