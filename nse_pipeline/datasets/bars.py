"""The writer that all datasets of bars share."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nse_pipeline.domain.records import Parsed
from nse_pipeline.store import bars, identity
from nse_pipeline.store.database import Connection


def write_bars(connection: Connection, batch: Sequence[Parsed]) -> None:
    incoming = pa.concat_tables(
        parsed.bars.drop_columns("load_id").append_column(
            "load_id", [np.full(len(parsed.bars), parsed.load.id)]
        )
        for parsed in batch
    )
    if len(incoming):
        bars.upsert(connection, incoming, [parsed.load for parsed in batch])
    identity.learn(connection, batch)
