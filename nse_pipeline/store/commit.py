"""The one way into the database."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from nse_pipeline.domain.days import now
from nse_pipeline.domain.records import Parsed
from nse_pipeline.store import actions, bars, calendar, identity, ledger
from nse_pipeline.store.database import Connection


def write_batch(
    connection: Connection, batch: Sequence[Parsed], stored_at: datetime | None = None
) -> None:
    """Writes the captures' contents, and completes their loads. A replay gives `stored_at`."""
    loads = [parsed.load for parsed in batch]
    last = ledger.last_load_id(connection)
    tables = []
    for number, parsed in enumerate(batch, last + 1):
        parsed.load.id = number
        numbered = [np.full(len(parsed.bars), number)]
        tables.append(parsed.bars.drop_columns("load_id").append_column("load_id", numbered))
        ledger.add_rejections(connection, parsed.rejections, number)
        actions.learn(connection, parsed)
    incoming = pa.concat_tables(tables)
    if len(incoming):
        bars.upsert(connection, incoming, loads)
    if any(not load.failure_reason and "actions" not in load.layout for load in loads):
        identity.learn(connection, batch)
    calendar.learn(connection, batch)

    # Stamped last, so that `as_of` a moment gives what a reader saw then. Clocks can disagree.
    earlier = (load.stored_at for load in ledger.loads_by_id(connection, [last]).values())
    stored_at = stored_at or max([now(), *(t + timedelta(microseconds=1) for t in earlier if t)])
    for load in loads:
        load.stored_at = stored_at
    ledger.record(connection, loads)
