"""The one way into the database."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from nse_pipeline.datasets.catalog import DATASETS
from nse_pipeline.domain.days import now
from nse_pipeline.domain.records import Parsed
from nse_pipeline.store import ledger
from nse_pipeline.store.database import Connection


def write_batch(
    connection: Connection, batch: Sequence[Parsed], stored_at: datetime | None = None
) -> None:
    """Writes the captures' contents, and completes their loads. A replay gives `stored_at`."""
    loads = [parsed.load for parsed in batch]
    last = ledger.last_load_id(connection)
    for number, parsed in enumerate(batch, last + 1):
        parsed.load.id = number
        ledger.add_rejections(connection, parsed.rejections, number)
    accepted = [
        parsed for parsed in batch if parsed.load.dataset and not parsed.load.failure_reason
    ]
    # Datasets that share a writer are written together.
    for write in dict.fromkeys(dataset.write for dataset in DATASETS.values()):
        if own := [parsed for parsed in accepted if DATASETS[parsed.load.dataset].write is write]:
            write(connection, own)

    # Stamped last, so that `as_of` a moment gives what a reader saw then. Clocks can disagree.
    earlier = (load.stored_at for load in ledger.loads_by_id(connection, [last]).values())
    stored_at = stored_at or max([now(), *(t + timedelta(microseconds=1) for t in earlier if t)])
    for load in loads:
        load.stored_at = stored_at
    ledger.record(connection, loads)
