"""Upsert: one transaction for some parsed captures, then their outcome into the archive."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from nse_pipeline.archive.archive import stamp
from nse_pipeline.domain.records import MARKET_LAYOUTS, Capture, Load, Parsed
from nse_pipeline.errors import StorageError
from nse_pipeline.ingest.home import Home
from nse_pipeline.ingest.parse import outdated_quotes, parse
from nse_pipeline.store import ledger
from nse_pipeline.store.commit import write_batch
from nse_pipeline.store.database import Connection

log = logging.getLogger(__name__)

_BATCH_ROWS = 150_000
_BATCH_FILES = 200


def upsert(home: Home, batch: Sequence[Parsed]) -> list[Load]:
    loads = _commit(home, batch)
    try:
        for capture in outdated_quotes(home):
            _commit(home, [parse(home, capture)])
    except StorageError as error:
        log.warning("A file with no symbol column waits to be read again. %s", error)
    return loads


def _commit(home: Home, batch: Sequence[Parsed]) -> list[Load]:
    with home.database.write() as connection:
        record_last_outcome(home, connection)
        write_batch(connection, batch)
    loads = [parsed.load for parsed in batch]
    try:
        home.archive.record_outcome(loads)
    except StorageError as error:
        log.warning("The load is stored, and the next one will record its outcome. %s", error)
    return loads


def record_last_outcome(home: Home, connection: Connection) -> None:
    """A crash can come between a commit and its outcome. The next writer closes that gap."""
    if loads := ledger.last_commit(connection):
        home.archive.record_outcome(loads)


def unloaded(home: Home) -> list[Capture]:
    """The archive's captures that this database has no load of."""
    archived = set(home.archive.capture_ids())
    with home.database.read() as connection:
        return [home.archive.capture(name) for name in archived - ledger.capture_ids(connection)]


def pending(home: Home) -> list[str]:
    """The ids of captures that were archived but never loaded, here or into another database."""
    archived = home.archive.capture_ids()
    with home.database.read() as connection:
        waiting = set(archived) - ledger.capture_ids(connection)
        here = {stamp(moment) for moment in ledger.commit_times(connection)} if waiting else set()
    for name in home.archive.outcome_names() if waiting else []:
        if name not in here:
            waiting -= {load.capture.id for load in home.archive.outcome(name)}
    return sorted(waiting)


class Loader:
    """Parses many captures and upserts them in batches, one batch while the next is parsed."""

    def __init__(self, home: Home) -> None:
        self.home = home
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
        for capture_id in pending(self.home):
            try:
                capture = self.home.archive.capture(capture_id)
                self.home.archive.body(capture)
            except StorageError as error:
                log.warning("%s", error)  # one damaged capture must not stop every later run
            else:
                self.add(capture)
        self.settle()

    def add(self, capture: Capture) -> Parsed:
        parsed = parse(self.home, capture, self.settle)
        if capture.kind == "probe":
            self._batch.append(Parsed(Load(capture, "probe")))  # looked at, and not stored
            return parsed
        # Many symbols on few days, mixed with few symbols on many, would read the whole store.
        shapes = {p.load.layout in MARKET_LAYOUTS for p in (*self._batch, parsed) if len(p.bars)}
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
            self._writing = self._writer.submit(upsert, self.home, batch)

    def _wait(self) -> None:
        if self._writing:
            writing, self._writing = self._writing, None
            self.loads += writing.result()
