"""The facts about symbols, and the dated symbols derived from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from nse_pipeline.domain.identity import Directory, GlobalId, Listing, Rename, Sighting
from nse_pipeline.domain.lineage import build_directory
from nse_pipeline.domain.records import Parsed
from nse_pipeline.store import bulk, rows, schema
from nse_pipeline.store.database import Connection


def directory(connection: Connection, known: int | None = None) -> Directory:
    return build_directory(
        rows.select(connection, schema.sightings, Sighting, known=known),
        rows.select(connection, schema.renames, Rename, known=known),
        rows.select(connection, schema.listings, Listing, known=known),
        rows.select(connection, schema.global_ids, GlobalId, known=known),
    )


def learn(connection: Connection, batch: Sequence[Parsed]) -> None:
    """Keeps the facts that are new, and brings the dated symbols into line with them."""
    _add_sightings(connection, batch)
    for parsed in batch:
        load, capture = parsed.load, parsed.load.capture
        if parsed.renames:
            new = set(parsed.renames) - set(rows.select(connection, schema.renames, Rename))
            rows.insert(connection, schema.renames, new, load.id)
        if parsed.listings:
            listed = {listing.symbol: listing for listing in parsed.listings}.values()
            unseen = set(listed) - set(rows.select(connection, schema.listings, Listing))
            rows.insert(connection, schema.listings, unseen, load.id)
        if capture.instrument_id and capture.subject and not load.failure_reason:
            used = GlobalId(
                capture.instrument_id, capture.id_issuer or "", capture.subject, capture.day
            )
            ids = schema.global_ids
            if not rows.select(
                connection, ids, GlobalId, ids.c.id == used.id, ids.c.symbol == used.symbol
            ):
                rows.insert(connection, ids, [used], load.id)

    instruments = directory(connection).instruments
    spans = {(*span, instrument.symbol) for instrument in instruments for span in instrument.spans}
    stored = set(map(tuple, connection.execute(schema.symbols.select()).all()))
    _replace(connection, schema.symbols, stored - spans, spans - stored)


def _add_sightings(connection: Connection, batch: Sequence[Parsed]) -> None:
    seen = [
        parsed.sightings.append_column("load_id", [np.full(len(parsed.bars), parsed.load.id)])
        for parsed in batch
        if parsed.sightings
    ]
    if not seen:
        return
    stored = connection.execute(schema.sightings.select()).all()
    if stored:
        seen.append(pa.table(list(zip(*stored, strict=True)), schema=seen[0].schema))
    merged = (
        pa.concat_tables(seen)
        .group_by(["symbol", "isin", "sme"], use_threads=False)
        .aggregate([("first", "min"), ("last", "max"), ("shared", "any"), ("load_id", "min")])
    )
    before = set(map(tuple, stored))
    after = set(zip(*(column.to_pylist() for column in merged.columns), strict=True))
    _replace(connection, schema.sightings, before - after, after - before)


def _replace(
    connection: Connection,
    table: sa.Table,
    old: set[Any],
    new: set[Any],
) -> None:
    """Both tables start with a symbol, and have a few rows for each."""
    if symbols := {row[0] for row in old}:
        named = table.c.symbol.in_(sa.select(bulk.listed(connection, map(str, symbols)).c.value))
        taken = connection.execute(table.delete().where(named).returning(*table.c))
        new = new | (set(map(tuple, taken.all())) - old)
    if new:
        connection.execute(table.insert(), [dict(zip(table.c.keys(), r, strict=True)) for r in new])
