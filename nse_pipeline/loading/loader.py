"""Takes a job's captures through parse and upsert, and ends the job."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from nse_pipeline.domain.records import Capture, Load, Parsed
from nse_pipeline.errors import StorageError
from nse_pipeline.loading.parse import outdated_quotes, parse
from nse_pipeline.loading.storage import Storage
from nse_pipeline.loading.upsert import pending, upsert

log = logging.getLogger(__name__)

_BATCH_ROWS = 150_000
_BATCH_FILES = 200


def load(storage: Storage, capture: Capture) -> Parsed:
    """A whole job of one capture."""
    with Loader(storage) as loader:
        return loader.add(capture)


def finish(storage: Storage) -> None:
    """Ends a job: brings up to date all that depends on more than one load."""
    try:
        for capture in outdated_quotes(storage):
            upsert(storage, [parse(storage, capture)])
    except StorageError as error:
        log.warning("A file with no symbol column waits to be read again. %s", error)


class Loader:
    """Upserts captures in batches, one batch while the next is parsed."""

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
                finish(self.storage)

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
        parsed = parse(self.storage, capture)
        if parsed.load.symbols and (self._batch or self._writing):
            self.settle()  # whose rows they are can depend on what was waiting
            parsed = parse(self.storage, capture)
        # A probe is looked in for a name. Its load has no dataset, so it stores nothing.
        self.put(Parsed(Load(capture, "probe")) if capture.kind == "probe" else parsed)
        return parsed

    def put(self, parsed: Parsed) -> None:
        # Many symbols on few days, mixed with few symbols on many, would read the whole store.
        shapes = {p.load.bars_of == "market" for p in (*self._batch, parsed) if len(p.bars)}
        if len(shapes) > 1:
            self._submit()
        self._batch.append(parsed)
        rows = sum(waiting.load.rows_parsed for waiting in self._batch)
        if rows >= _BATCH_ROWS or len(self._batch) >= _BATCH_FILES:
            self._submit()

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
