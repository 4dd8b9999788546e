"""Notices that NSE has blocked this address, so that unattended work can pause."""

from nse_pipeline.domain.days import describe_moment, now
from nse_pipeline.errors import NsePipelineError, TransportError
from nse_pipeline.ingest.home import Home
from nse_pipeline.store import reminders

_BLOCKS = ("HTTP_401", "HTTP_403", "HTTP_429", "TIMEOUT")
_NO_DATA = ("NON_CSV_RESPONSE", "EMPTY_RESPONSE", "CUT_OFF")
_BAD_IN_A_ROW = 5  # two holidays running can give four web pages


class Stopped(NsePipelineError):
    """NSE is refusing or out of reach, so no further request is worth making."""


def note_reply(home: Home, error: NsePipelineError | None) -> None:
    """Remembers a block, or forgets it once NSE answers again."""
    if error is None:
        reminders.remember_block(home.database, None)
    elif isinstance(error, Stopped) or error.reason.endswith(_BLOCKS):
        reminders.remember_block(home.database, error.message)


def pause_reason(home: Home) -> str | None:
    """Why unattended work should wait. A day after a block, its next run is the probe."""
    block = reminders.recall_block(home.database)
    if not block or block.probe_at <= now():
        return None
    return f"Paused until {describe_moment(block.probe_at)} after a block. {block.cause}"


class Watch:
    """Tells one bad reply, which a long job goes on after, from a block, which stops it."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._bad = 0

    def saw(self, reason: str | None, message: str = "") -> None:
        """Takes the outcome of each request to NSE: None, or why it failed."""
        if reason and reason.endswith((*_BLOCKS, "CONNECTION_FAILURE")):
            raise Stopped(reason, message)
        bad = reason is not None and (reason in _NO_DATA or "HTTP_5" in reason)
        self._bad = self._bad + 1 if bad else 0
        if self._bad >= _BAD_IN_A_ROW:
            cause = f"NSE answered {self._bad} requests in a row with no data, as in a block."
            stopped = Stopped("BLOCKED", f"{cause} {message}")
            note_reply(self._home, stopped)
            raise stopped

    def saw_error(self, error: NsePipelineError) -> None:
        # A reply that began and then broke off shows that NSE is within reach.
        began = isinstance(error, TransportError) and error.status
        cut = began and error.reason.endswith("CONNECTION_FAILURE")
        self.saw("CUT_OFF" if cut else error.reason, error.message)
