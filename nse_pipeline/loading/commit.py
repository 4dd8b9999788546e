"""The one way into the database."""

from collections.abc import Sequence

from nse_pipeline.datasets.catalog import DATASETS
from nse_pipeline.domain.days import now
from nse_pipeline.domain.records import UPGRADE, WITHDRAWN, Load, Parsed
from nse_pipeline.store import calendar, identity, ledger, rereads
from nse_pipeline.store.database import Connection


def write_batch(connection: Connection, batch: Sequence[Parsed], same_commit: bool = False) -> None:
    """Stores new loads as one commit, or as more of the one that this transaction has begun."""
    withdrawn = {load.capture.id for load in ledger.withdrawals(connection)}
    for parsed in batch:
        if parsed.load.capture.id in withdrawn:
            refusal = Load(parsed.load.capture, failure_reason=WITHDRAWN)
            refusal.message = "It was withdrawn. Import or fetch it again to restore it."
            parsed.load, parsed.rejections = refusal, []
    loads, last = [parsed.load for parsed in batch], ledger.last_load(connection)
    moment, era = now(), last.era if last else 0
    if last and last.stored_at and same_commit:
        moment = last.stored_at
    elif last and last.stored_at and moment <= last.stored_at:
        era += 1
    for number, load in enumerate(loads, last.id + 1 if last else 1):
        load.id, load.stored_at, load.era = number, moment, era
    write_contents(connection, batch)

    # Stamped again last, so that `as_of` a moment gives what a reader saw then.
    moment = moment if same_commit else max(moment, now())
    for load in loads:
        load.stored_at = moment
    ledger.record(connection, loads)
    if any(load.dataset and not load.failure_reason for load in loads):
        identity.refresh(connection)


def write_contents(connection: Connection, batch: Sequence[Parsed]) -> None:
    """Writes what numbered loads hold, and fills in their counts."""
    accepted = [
        parsed for parsed in batch if parsed.load.dataset and not parsed.load.failure_reason
    ]
    # Datasets that share a writer are written together.
    for write in dict.fromkeys(dataset.write for dataset in DATASETS.values()):
        if own := [parsed for parsed in accepted if DATASETS[parsed.load.dataset].write is write]:
            write(connection, own)
    calendar.learn(connection, accepted)
    for parsed in batch:
        ledger.add_rejections(connection, parsed.rejections, parsed.load.id)
        if parsed.load.capture.kind == UPGRADE:
            rereads.add(connection, parsed.bars, parsed.load.id)
