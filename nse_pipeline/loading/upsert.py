"""Upsert: one transaction for some parsed captures, then their outcome into the archive."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from nse_pipeline.archive.archive import stamp
from nse_pipeline.domain.records import Capture, Load, Parsed
from nse_pipeline.errors import StorageError
from nse_pipeline.loading.commit import write_batch
from nse_pipeline.loading.parse import outdated_quotes, parse
from nse_pipeline.loading.storage import Storage
from nse_pipeline.store import ledger
from nse_pipeline.store.database import Connection

log = logging.getLogger(__name__)

_BATCH_ROWS = 150_000
_BATCH_FILES = 200


def upsert(storage: Storage, batch: Sequence[Parsed]) -> list[Load]:
    loads = _commit(storage, batch)
    try:
        for capture in outdated_quotes(storage):
            _commit(storage, [parse(storage, capture)])
    except StorageError as error:
        log.warning("A file with no symbol column waits to be read again. %s", error)
    return loads


def _commit(storage: Storage, batch: Sequence[Parsed]) -> list[Load]:
    with storage.database.write() as connection:
        record_last_outcome(storage, connection)
        write_batch(connection, batch)
    loads = [parsed.load for parsed in batch]
    try:
        storage.archive.record_outcome(loads)
    except StorageError as error:
        log.warning("The load is stored, and the next one will record its outcome. %s", error)
    return loads


def record_last_outcome(storage: Storage, connection: Connection) -> None:
    """A crash can come between a commit and its outcome. The next writer closes that gap."""
    if loads := ledger.last_commit(connection):
        storage.archive.record_outcome(loads)


def unloaded(storage: Storage) -> list[Capture]:
    """The archive's captures that this database has no load of."""
    archived = set(storage.archive.capture_ids())
    with storage.database.read() as connection:
        return [storage.archive.capture(name) for name in archived - ledger.capture_ids(connection)]


def pending(storage: Storage) -> list[str]:
    """The ids of captures that were archived but never loaded, here or into another database."""
    archived = storage.archive.capture_ids()
    with storage.database.read() as connection:
        waiting = set(archived) - ledger.capture_ids(connection)
        here = {stamp(moment) for moment in ledger.commit_times(connection)} if waiting else set()
    for name in storage.archive.outcome_names() if waiting else []:
        if name not in here:
            waiting -= {load.capture.id for load in storage.archive.outcome(name)}
    return sorted(waiting)


class Loader:
    """Parses many captures and upserts them in batches, one batch while the next is parsed."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.loads: list[Load] = []  # committed
        self._batch: list[Parsed] = []
        self._writer = ThreadPoolExecutor(max_workers=1)
        self._writing: Future[list[Load]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        with self._writer:
            if not isinstance(error, StorageError):
                self.settle()

    def resume(self) -> None:
        """Loads what an interrupted run captured."""
        for capture_id in pending(self.storage):
            try:
                capture = self.storage.archive.capture(capture_id)
                self.storage.archive.body(capture)
            except StorageError as error:
                log.warning("%s", error)  # one damaged capture must not stop every later run
            else:
                self.add(capture)
        self.settle()

    def add(self, capture: Capture) -> Parsed:
        parsed = parse(self.storage, capture, self.settle)
        if capture.kind == "probe":
            self._batch.append(Parsed(Load(capture, "probe")))  # looked at, and not stored
            return parsed
        # Many symbols on few days, mixed with few symbols on many, would read the whole store.
        shapes = {p.load.bars_of == "market" for p in (*self._batch, parsed) if len(p.bars)}
        if len(shapes) > 1:
            self._submit()
        self._batch.append(parsed)
        rows = sum(waiting.load.rows_parsed for waiting in self._batch)
        if rows >= _BATCH_ROWS or len(self._batch) >= _BATCH_FILES:
            self._submit()
        return parsed

    def settle(self) -> None:
        """Returns once all that was added is committed."""
        self._submit()
        self._wait()

    def _submit(self) -> None:
        self._wait()
        if self._batch:
            batch, self._batch = self._batch, []
            self._writing = self._writer.submit(upsert, self.storage, batch)

    def _wait(self) -> None:
        if self._writing:
            writing, self._writing = self._writing, None
            self.loads += writing.result()
