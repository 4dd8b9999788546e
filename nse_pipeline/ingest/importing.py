"""Import: NSE's files as the user brings them, or another home's archive. No network."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from nse_pipeline.archive.archive import Archive, archive_in
from nse_pipeline.domain.days import DateLike, as_range
from nse_pipeline.domain.identity import clean_name
from nse_pipeline.domain.records import Capture
from nse_pipeline.errors import ContentError, StorageError, UsageError
from nse_pipeline.formats import limits
from nse_pipeline.formats.containers import bundled_files
from nse_pipeline.ingest.home import Home
from nse_pipeline.ingest.summary import Failure, Progress, Summary, quiet
from nse_pipeline.ingest.upsert import Loader
from nse_pipeline.settings import Settings
from nse_pipeline.store import ledger

SUFFIXES = (".csv", ".zip", ".xlsx", ".xls", ".txt", ".tsv", ".json")  # looked at in a folder


def import_files(
    paths: Iterable[str | PathLike[str]] | str | PathLike[str],
    *,
    symbol: str | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    progress: Progress = quiet,
    settings: Settings | None = None,
) -> Summary:
    """Imports files and folders. A bad file is named in `failures`, and does not stop the rest.

    `symbol` names the share in files that have no symbol column. `start` and `end` state the
    ex-dates that a file of corporate actions covers.
    """
    first, last = as_range(start, end)
    if dates not in (None, "day-first", "month-first"):
        raise UsageError("INVALID_OPTION", "`dates` must be day-first or month-first.")
    if symbol is not None and not (clean_name(symbol).isprintable() and 0 < len(symbol) <= 64):
        raise UsageError("INVALID_OPTION", "`symbol` must be a symbol, such as TCS.")
    stated = {
        "subject": symbol and clean_name(symbol),
        "day_first": dates and dates == "day-first",
        "start": first,
        "end": last,
    }
    summary = Summary()
    given = [paths] if isinstance(paths, str | PathLike) else list(paths)
    sources = [found for path in given for found in _sources(Path(path).expanduser(), summary)]
    # Files with no symbol column go last, to be tested against all the others.
    sources.sort(key=lambda found: isinstance(found, Path) and "quote" in found.name.lower())

    with Home(settings) as home, Loader(home) as loader:
        loader.resume()
        for done, source in enumerate(sources):
            if isinstance(source, Archive):
                progress(done, len(sources), source.location)
                for capture in _copied(home, source, summary):
                    loader.add(capture)
                continue
            progress(done, len(sources), source.name)
            try:
                for capture in _archived(home, source, stated):
                    load = loader.add(capture).load
                    if load.failure_reason:
                        name = str(source) + capture.source.removeprefix(_printable(source.name))
                        summary.failures.append(Failure(name, load.failure_reason, load.message))
            except ContentError as error:
                summary.failures.append(Failure(str(source), error.reason, error.message))
    summary.count(loader.loads)
    if summary.failures and not summary.files:
        summary.status = "FAILED"
    return summary


def _sources(path: Path, summary: Summary) -> list[Path | Archive]:
    try:
        if not path.is_dir():
            return [path]
        found = list(_walk(path, summary))
    except OSError as error:
        summary.failures.append(Failure(str(path), "UNREADABLE_FILE", _unreadable(error)))
        return []
    if not found:
        message = f"The folder holds no {', '.join(SUFFIXES)} file. Check the path."
        summary.failures.append(Failure(str(path), "UNREADABLE_FILE", message))
    return found


def _walk(folder: Path, summary: Summary) -> Iterator[Path | Archive]:
    if archive := archive_in(folder):
        yield archive
        return
    skipped = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path, summary)
        elif path.suffix.lower() in SUFFIXES:
            yield path
        else:
            skipped.append(path.name)
    if skipped:
        summary.notes.append(f"{folder}: skipped {len(skipped)} by suffix, such as {skipped[0]}.")


def _archived(home: Home, path: Path, stated: dict[str, Any]) -> Iterator[Capture]:
    try:
        limits.require(path.stat().st_size, limits.FILE_BYTES, "bytes")
        if not path.is_file():
            raise ContentError("UNREADABLE_FILE", "It is not a regular file. Check the path.")
        data = path.read_bytes()
    except OSError as error:
        raise ContentError("UNREADABLE_FILE", _unreadable(error)) from None
    for member, content in bundled_files(data) or [("", data)]:
        name = _printable(f"{path.name}/{member}".rstrip("/"))
        yield home.archive.keep(content, "file", name, **stated)


def _copied(home: Home, other: Archive, summary: Summary) -> Iterator[Capture]:
    """The other archive's captures that are new here, each with its own record."""
    with home.database.read() as connection:
        known = ledger.capture_ids(connection)
    for capture_id in other.capture_ids():
        if capture_id not in known:
            try:
                capture = other.capture(capture_id)
                data = other.body(capture)
            except StorageError as error:
                summary.failures.append(Failure(capture_id, error.reason, error.message))
            else:
                yield home.archive.add(capture, data)


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in name[:500])


def _unreadable(error: OSError) -> str:
    return f"It cannot be read: {error.strerror}. Check the path and its permissions."
