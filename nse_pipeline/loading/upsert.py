"""Upsert: one transaction for some parsed captures, then their outcome into the archive."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nse_pipeline.archive.archive import outcome_name
from nse_pipeline.domain.records import Capture, Load, Parsed
from nse_pipeline.errors import StorageError
from nse_pipeline.loading.commit import write_batch
from nse_pipeline.loading.storage import Storage
from nse_pipeline.store import ledger
from nse_pipeline.store.database import Connection

log = logging.getLogger(__name__)


def upsert(storage: Storage, batch: Sequence[Parsed]) -> list[Load]:
    """Stores parsed captures, all or none. A job calls `finish` after its last."""
    with committing(storage) as connection:
        write_batch(connection, batch)
    return [parsed.load for parsed in batch]


@contextmanager
def committing(storage: Storage) -> Iterator[Connection]:
    """The transaction of at most one commit, whose outcome then goes to the archive."""
    with storage.database.write() as connection:
        last = ledger.last_load_id(connection)
        storage.require_pair(connection, None if last else storage.archive.outcome_names())
        record_last_outcome(storage, connection)
        yield connection
        added = ledger.history(connection, after=last)
    record_outcome(storage, added)


def record_outcome(storage: Storage, loads: list[Load]) -> None:
    try:
        storage.archive.record_outcome(loads)
    except StorageError as error:
        log.warning("The load is stored, and the next one will record its outcome. %s", error)


def record_last_outcome(storage: Storage, connection: Connection) -> None:
    """A crash can come between a commit and its outcome. The next writer closes that gap."""
    storage.archive.record_outcome(ledger.last_commit(connection))


def unloaded(storage: Storage) -> list[Capture]:
    """The archive's captures that this database has no load of."""
    archived = set(storage.archive.arrival_ids())
    with storage.database.read() as connection:
        return [storage.archive.capture(name) for name in archived - ledger.capture_ids(connection)]


def pending(storage: Storage) -> list[str]:
    """The ids of captures that were archived but never loaded, here or into another database."""
    archived = storage.archive.arrival_ids()
    with storage.database.read() as connection:
        waiting = set(archived) - ledger.capture_ids(connection)
        here = set(map(outcome_name, ledger.commits(connection))) if waiting else set()
    for name in storage.archive.outcome_names() if waiting else []:
        if name not in here:
            waiting -= {load.capture.id for load in storage.archive.outcome(name)}
    return sorted(waiting)
