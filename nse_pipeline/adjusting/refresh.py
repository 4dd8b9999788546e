"""Keeps the stored steps equal to what would be worked out from nothing.

Only the days near a new market file are looked at again. An instrument whose steps differ there,
or whose actions or identity changed, is then worked out whole.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from hashlib import blake2b
from itertools import islice

from nse_pipeline.adjusting.action_cover import ActionCover
from nse_pipeline.adjusting.factors import is_current
from nse_pipeline.adjusting.finding import find_steps
from nse_pipeline.domain.adjustment import Adjust
from nse_pipeline.domain.days import DAY, LATEST, Span, day_number, from_number
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.domain.inference import DAYS_AFTER, DAYS_BEFORE
from nse_pipeline.store import bars, factors, ledger
from nse_pipeline.store.database import Connection
from nse_pipeline.store.factors import Basis
from nse_pipeline.store.snapshot import Snapshot

_WRITTEN_AT_ONCE = 500  # instruments


def refresh(connection: Connection) -> None:
    """Call it in a write transaction, once a job's loads are in. Empty tables mean all is new."""
    if is_current(connection):
        return
    snapshot = Snapshot(connection, None, None)
    cover, everyone = ActionCover(snapshot), snapshot.directory.instruments
    extents, first_isins = bars.extents(connection), factors.first_isins(connection)
    identities = {instrument.symbol: _identity(instrument, first_isins) for instrument in everyone}

    stale = _stale(snapshot, cover, identities, extents)
    factors.remove(connection, stale)
    found = find_steps(snapshot, cover, [i for i in everyone if i.symbol in stale])
    while some := list(islice(found, _WRITTEN_AT_ONCE)):
        steps = {each.instrument.symbol: each.steps for each in some}
        factors.insert(connection, steps, [row for each in some for row in each.rows])

    breaks, bases = factors.unadjustable(connection), []
    for instrument in everyone:
        name = instrument.symbol
        traded = extents.get(name, (LATEST, LATEST))
        splits, total = (
            max(_loaded_from(cover, instrument, adjust, traded), breaks.get(name, traded[0]))
            for adjust in ("splits", "total")
        )
        bases.append(Basis(name, identities[name], *traded, splits, total))
    factors.finish(connection, bases, ledger.last_load_id(connection))


def _identity(instrument: Instrument, first_isins: dict[str, date]) -> str:
    """Changes with anything that the steps take from the facts about identity."""
    first_isin = min(first_isins.get(symbol, LATEST) for symbol in instrument.symbols)
    joins = [(join.new, join.date) for join in instrument.joins]
    facts = sorted(instrument.spans), joins, instrument.new_isins, instrument.kind, first_isin
    return blake2b(repr(facts).encode(), digest_size=8).hexdigest()


def _stale(
    snapshot: Snapshot, cover: ActionCover, identities: dict[str, str], extents: dict[str, Span]
) -> set[str]:
    """The instruments whose stored steps may be wrong, and those that are no more."""
    connection, everyone = snapshot.connection, snapshot.directory.instruments
    since, before = factors.last_load(connection), factors.identities(connection)
    symbols = factors.symbols_since(connection, since)
    for instrument in everyone:
        if before.get(instrument.symbol) != identities[instrument.symbol]:
            symbols |= instrument.symbols  # which can move an action to or from another holder
    stale = {i.symbol for i in everyone if not symbols.isdisjoint(i.symbols)}
    stale |= before.keys() - identities.keys()
    stale |= factors.unadjustable(connection).keys()  # their days' actions may have come
    if days := factors.market_days_since(connection, since):
        others = [i for i in everyone if i.symbol in extents and i.symbol not in stale]
        stale.update(_changed_by(snapshot, cover, others, days, extents))
    return stale


def _changed_by(
    snapshot: Snapshot,
    cover: ActionCover,
    instruments: Sequence[Instrument],
    loaded: Span,
    extents: dict[str, Span],
) -> Iterator[str]:
    """The instruments whose steps differ, now that market files of these days have come."""
    start, end = loaded[0] - DAYS_AFTER * DAY, loaded[1] + DAYS_BEFORE * DAY
    alive = [instrument for instrument in instruments if extents[instrument.symbol][1] >= start]
    stored = factors.select_steps(snapshot.connection, [i.symbol for i in alive], (start, end))
    for found in find_steps(snapshot, cover, alive, start, end):
        name = found.instrument.symbol
        # Its first bar after those days may come much later, and depends on them too.
        resumes = found.traded and found.traded[1] <= loaded[1] < extents[name][1]
        if resumes or found.steps != stored.get(name, []):
            yield name


def _loaded_from(cover: ActionCover, instrument: Instrument, adjust: Adjust, traded: Span) -> date:
    """The first day whose bar has all later actions loaded, as a read requires."""
    first, last = map(day_number, traded)
    holes = cover.holes(instrument, adjust, first, last)
    return from_number(holes[1] + (holes[1] == last)) if holes else traded[0]
