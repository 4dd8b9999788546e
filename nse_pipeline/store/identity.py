"""The facts about symbols, and the dated symbols derived from them."""

from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from nse_pipeline.domain.days import EARLIEST, LATEST
from nse_pipeline.domain.identity import Directory, GlobalId, Listing, Rename, Sighting, clean_name
from nse_pipeline.domain.lineage import build_directory
from nse_pipeline.domain.records import Parsed
from nse_pipeline.store import bulk, rows
from nse_pipeline.store.database import Connection
from nse_pipeline.store.tables.identity import global_ids, listings, renames, sightings, symbols

_SIGHTING_KEY = [column.name for column in sightings.primary_key]


def directory(
    connection: Connection, known: int | None = None, about: Iterable[str] | None = None
) -> Directory:
    """With `about`, only the instruments that those names have anything to do with."""
    names = None if about is None else _related(connection, map(clean_name, about))
    return _directory(connection, names, known)


def _directory(
    connection: Connection, names: set[str] | None, known: int | None = None
) -> Directory:
    def select(table: sa.Table, shape: type[rows.Row], column: str = "symbol") -> list[rows.Row]:
        where = [] if names is None else [bulk.among(connection, table.c[column], names)]
        return rows.select(connection, table, shape, *where, known=known)

    return build_directory(
        select(sightings, Sighting),
        select(renames, Rename, "old"),
        select(listings, Listing),
        select(global_ids, GlobalId),
    )


def _related(connection: Connection, names: Iterable[str]) -> set[str]:
    """The names, and every symbol, ISIN and id that a chain of facts ties to them."""
    ties = sa.union_all(
        sa.select(renames.c.old.label("one"), renames.c.new.label("other")),
        sa.select(sightings.c.symbol, sightings.c.isin).where(sightings.c.isin != ""),
        sa.select(listings.c.symbol, listings.c.isin).where(listings.c.isin != ""),
        sa.select(global_ids.c.symbol, global_ids.c.id),
    )
    tied: dict[str, list[str]] = {}
    for one, other in connection.execute(ties).all():
        tied.setdefault(one, []).append(other)
        tied.setdefault(other, []).append(one)
    found: set[str] = set()
    new = {form for name in names for form in (name, name.rpartition("~")[0])}
    while new:
        found |= new
        new = {other for name in new for other in tied.get(name, ())} - found
    return found


def last_days(connection: Connection) -> list[date]:
    """The days on which some symbol had its latest bar."""
    return list(connection.scalars(sa.select(sightings.c.last).distinct()))


def learn(connection: Connection, batch: Sequence[Parsed]) -> None:
    """Keeps the facts that are new, and brings the dated symbols into line with them."""
    changed = _add_sightings(connection, batch)
    for parsed in batch:
        load, capture = parsed.load, parsed.load.capture
        listed = {listing.symbol: listing for listing in parsed.of(Listing)}.values()
        used = []
        if capture.instrument_id and capture.subject and not load.failure_reason:
            issuer = capture.id_issuer or ""
            used.append(GlobalId(capture.instrument_id, issuer, capture.subject, capture.day))
        changed |= {r.old for r in _add(connection, renames, set(parsed.of(Rename)), load.id)}
        changed |= {row.symbol for row in _add(connection, listings, set(listed), load.id)}
        changed |= {row.symbol for row in _add(connection, global_ids, set(used), load.id, 3)}
    if changed:
        family = _related(connection, changed)
        connection.execute(symbols.delete().where(bulk.among(connection, symbols.c.symbol, family)))
        found = _directory(connection, family).instruments
        if spans := [(*span, one.symbol) for one in found for span in one.spans]:
            dated = pa.table(list(zip(*spans, strict=True)), names=symbols.c.keys())
            bulk.store(connection, symbols, dated)


def _add(
    connection: Connection, table: sa.Table, facts: set[rows.Row], load_id: int, key: int = 9
) -> list[rows.Row]:
    """Stores and gives the facts that are new, going by their first `key` fields."""
    if not facts:
        return []
    known = {row[:key] for row in rows.select(connection, table, type(next(iter(facts))))}
    new = [fact for fact in facts if fact[:key] not in known]
    rows.insert(connection, table, new, load_id)
    return new


def _add_sightings(connection: Connection, batch: Sequence[Parsed]) -> set[str]:
    """Gives the symbols whose holders may have changed."""
    seen = [
        parsed.sightings.select(range(7)).append_column(
            "load_id", [np.full(len(parsed.bars), parsed.load.id)]
        )
        for parsed in batch
        if parsed.sightings
    ]
    if not seen:
        return set()
    new = _widest(pa.concat_tables(seen))
    named = bulk.among(connection, sightings.c.symbol, new["symbol"].to_pylist())
    before = bulk.fetch(connection, sa.select(*sightings.c).where(named), new.schema)
    after = _widest(pa.concat_tables([before, new]))
    connection.execute(sightings.delete().where(named))
    bulk.store(connection, sightings, after)

    # More days of a symbol that has only ever been its own instrument change nothing.
    whole = (symbols.c.valid_from == EARLIEST) & (symbols.c.valid_until == LATEST)
    alone = sa.select(symbols.c.instrument).group_by(symbols.c.instrument)
    alone = alone.having(sa.func.sum(sa.case((whole, 1), else_=2)) == 1)
    unseen = after.join(before, [*_SIGHTING_KEY, "shared"], join_type="left anti")
    entangled = set(after["symbol"].to_pylist()) - set(connection.scalars(alone).all())
    return entangled | set(unseen["symbol"].to_pylist())


def _widest(seen: pa.Table) -> pa.Table:
    ends = {"first": "min", "last": "max", "shared": "any", "load_id": "min"}
    merged = seen.group_by(_SIGHTING_KEY, use_threads=False).aggregate(list(ends.items()))
    return merged.rename_columns([*_SIGHTING_KEY, *ends]).select(seen.column_names)
