"""One request to NSE at a time, with a pause before each, across threads and processes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path
from time import sleep

from filelock import FileLock
from platformdirs import user_state_path

from nse_pipeline.errors import StorageError
from nse_pipeline.settings import Settings
from nse_pipeline.sources.hosts import is_nse

POLL_SECONDS = 0.01

SharedTurn = Callable[[], AbstractContextManager[object]]


def lock_path(url: str, settings: Settings) -> Path:
    """Outside the home, because NSE sees one caller however many homes the user has."""
    name = "nse" if is_nse(url) else sha256(settings.site_url.encode()).hexdigest()[:16]
    return user_state_path("nse-pipeline-locks", appauthor=False) / f"{name}.lock"


@contextmanager
def turn(url: str, settings: Settings, shared_turn: SharedTurn) -> Iterator[None]:
    """Hold the right to send one request.

    The whole pause is spent inside the locks. That needs no record of the last request, so the
    spacing survives a killed process and clocks that differ between machines.
    """
    path = lock_path(url, settings)
    with ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # File locks are not fair. Whoever is next holds this second one while waiting, so that
            # a busy holder cannot release the first and take it straight back.
            with FileLock(path.with_suffix(".next")).acquire(poll_interval=POLL_SECONDS):
                held.enter_context(FileLock(path).acquire(poll_interval=POLL_SECONDS))
        except OSError as error:
            raise StorageError(
                message=f"The lock that spaces requests to NSE cannot be taken in {path.parent} "
                f"({error.strerror}). Make that folder writable, or set XDG_STATE_HOME."
            ) from error
        held.enter_context(shared_turn())
        sleep(settings.request_interval_seconds)
        yield
