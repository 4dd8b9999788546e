"""Verify and rebuild: the archive's outcomes, played again in their order."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from nse_pipeline.archive.archive import Archive, stamp
from nse_pipeline.datasets.contents import new_load, read_contents, refused
from nse_pipeline.domain.days import now
from nse_pipeline.domain.records import Load, Parsed
from nse_pipeline.errors import ContentError, StorageError
from nse_pipeline.loading.commit import write_batch
from nse_pipeline.loading.loader import Loader
from nse_pipeline.loading.storage import Storage
from nse_pipeline.loading.summary import Progress, quiet
from nse_pipeline.loading.upsert import pending, record_last_outcome
from nse_pipeline.settings import Settings
from nse_pipeline.store import bars, compare, ledger
from nse_pipeline.store.database import Connection, Database, damaged, sqlite_database


@dataclass
class VerifyResult:
    ok: bool = True
    captures: int = 0
    bars: int = 0
    pending: list[str] = field(default_factory=list)  # captured, and not loaded yet
    problems: list[str] = field(default_factory=list)


@dataclass
class RebuildResult:
    captures: int
    bars: int
    database: str
    damaged_file: str | None = None  # where the old file was put, if SQLite could not read it


def verify(*, progress: Progress = quiet, settings: Settings | None = None) -> VerifyResult:
    """Re-hashes the archive, and proves that the database is what its captures parse to."""
    storage, result = Storage(settings), VerifyResult()
    try:
        _require_sound(storage.database)
        # Listed before the snapshot, so that a load which ends meanwhile is no fault.
        outcomes, archived = storage.archive.outcome_names(), storage.archive.capture_ids()
        with storage.database.read() as stored:
            result.captures, result.bars = len(archived), bars.count(stored)
            result.problems += _capture_faults(
                storage.archive, {*archived, *ledger.capture_ids(stored)}
            )
            commits = _commits(storage.archive, stored, outcomes)
            if not result.problems:
                result.problems = _differences(storage, stored, commits, progress)
        result.pending = pending(storage)
    except StorageError as error:
        if error.reason == "PERSISTENCE_FAILED":
            raise
        result.problems.append(error.message)
    result.ok = not result.problems
    return result


def rebuild(*, progress: Progress = quiet, settings: Settings | None = None) -> RebuildResult:
    """Makes the database again from the archive. Until it is whole, readers see the old one."""
    storage = Storage(settings)
    set_aside = None
    try:
        _require_sound(storage.database)
        _refill(storage, storage.database, progress)
    except StorageError as error:
        if error.reason != "DATABASE_DAMAGED" or not storage.database.file:
            raise
        set_aside = _replace_file(storage, storage.database.file, progress)
    with Loader(storage) as loader:
        loader.resume()
    with storage.database.read() as connection:
        captures = len(ledger.capture_ids(connection))
        return RebuildResult(captures, bars.count(connection), storage.database.location, set_aside)


def _require_sound(database: Database) -> None:
    if database.is_corrupt():
        raise damaged(database.location)


def _replace_file(storage: Storage, file: Path, progress: Progress) -> str:
    """Builds a new SQLite file beside the damaged one, and gives where that one was put."""
    set_aside = f"{file}.damaged-{stamp(now())}"
    with _scratch(file.parent) as fresh:
        _refill(storage, fresh, progress)
        assert fresh.file
        for suffix in ("-wal", "-shm", ""):
            if (part := Path(f"{file}{suffix}")).exists():
                part.replace(f"{set_aside}{suffix}")
        fresh.file.replace(file)
    return set_aside


def _refill(storage: Storage, database: Database, progress: Progress) -> None:
    with database.write() as connection:
        if lacking := ledger.capture_ids(connection) - set(storage.archive.capture_ids()):
            raise StorageError(
                "ARCHIVE_DAMAGED",
                f"The archive at {storage.archive.location} lacks {len(lacking)} of the database's "
                f"captures, such as {min(lacking)}, so nothing was rebuilt. Check "
                "NSE_PIPELINE_ARCHIVE_URL, or restore the archive from a backup. To do without "
                "them, rebuild into an empty database.",
            )
        if _has_unrecorded_commit(storage, connection):
            record_last_outcome(storage, connection)
        names = storage.archive.outcome_names()
        compare.clear(connection)
        _replay(
            storage.archive, connection, map(storage.archive.outcome, names), len(names), progress
        )


def _has_unrecorded_commit(storage: Storage, connection: Connection) -> bool:
    """Whether a crash, and not an edit, explains why the newest commit has no outcome."""
    try:
        ledger.last_commit(connection)
        names = sorted(map(stamp, ledger.commit_times(connection)))
    except StorageError:
        return False
    return names[:-1] == storage.archive.outcome_names()


def _replay(
    archive: Archive,
    connection: Connection,
    commits: Iterable[list[Load]],
    total: int,
    progress: Progress,
) -> None:
    for done, loads in enumerate(commits):
        progress(done, total, loads[0].capture.source)
        write_batch(connection, [_again(archive, load) for load in loads], loads[0].stored_at)


def _again(archive: Archive, load: Load) -> Parsed:
    """Parses a capture as it was parsed then. Only its outcome knows why the store refused it."""
    if load.layout == "probe":
        return Parsed(Load(load.capture, "probe"))
    error = ContentError(load.failure_reason or "", load.message)
    if load.failure_reason and not load.rows_parsed:
        return refused(new_load(load.capture, load.layout), error)
    parsed = read_contents(load.capture, archive.body(load.capture), lambda: load.symbols)
    if load.failure_reason:
        return refused(parsed.load, error, parsed)
    if parsed.load.failure_reason:
        raise StorageError(
            "ARCHIVE_DAMAGED",
            f"{load.capture.source} was stored once, but is refused now, so nothing was changed. "
            f"{parsed.load.message}",
        )
    return parsed


def _capture_faults(archive: Archive, capture_ids: set[str]) -> Iterator[str]:
    for capture_id in sorted(capture_ids):
        try:
            archive.body(archive.capture(capture_id))
        except StorageError as error:
            if error.reason == "PERSISTENCE_FAILED":
                raise
            yield error.message


def _commits(archive: Archive, stored: Connection, outcomes: list[str]) -> list[list[Load]]:
    """The database's commits, as the archive tells them."""
    names = sorted(map(stamp, ledger.commit_times(stored)))
    if lacking := set(outcomes) - set(names):
        raise StorageError(
            "DATABASE_DAMAGED",
            f"The database lacks {len(lacking)} of the archive's loads, such as that of "
            f"{min(lacking)}. Run `nse-pipeline rebuild`.",
        )
    # A crash can leave the newest commit without its outcome until the next write.
    if names and names[-1] not in outcomes:
        return [*map(archive.outcome, names[:-1]), ledger.last_commit(stored)]
    return list(map(archive.outcome, names))


def _differences(
    storage: Storage, stored: Connection, commits: list[list[Load]], progress: Progress
) -> list[str]:
    with _scratch(storage.settings.home) as scratch, scratch.write() as expected:
        _replay(storage.archive, expected, commits, len(commits), progress)
        found = compare.differences(stored, expected)
    return [f"{fault} Run `nse-pipeline rebuild`." for fault in found]


@contextmanager
def _scratch(folder: Path) -> Iterator[Database]:
    """An empty database on the home's disk, since the system's temporary folder may be small."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix="scratch-", dir=folder) as scratch:
            yield sqlite_database(Path(scratch, "nse.sqlite"))
    except OSError as error:
        raise StorageError(
            message=f"{folder} cannot hold a second copy of the database: {error.strerror}. "
            "Free some space, or point NSE_PIPELINE_HOME at a writable folder."
        ) from error
