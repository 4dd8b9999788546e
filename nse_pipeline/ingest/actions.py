"""Fetches the corporate actions that the store lacks."""

from datetime import date
from typing import Literal

from nse_pipeline.domain.days import DAY, FIRST_SESSION, Span, days_in, india_day, today
from nse_pipeline.domain.planning import windows_over
from nse_pipeline.domain.records import Load
from nse_pipeline.errors import ContentError, TransportError
from nse_pipeline.ingest.blocks import Watch
from nse_pipeline.ingest.capture import capture_actions
from nse_pipeline.ingest.home import Home
from nse_pipeline.loading.parse import parse
from nse_pipeline.loading.summary import Failure
from nse_pipeline.loading.upsert import upsert
from nse_pipeline.store import actions, bars

Board = Literal["main", "sme"]
_BOARDS: tuple[Board, ...] = ("main", "sme")
_UNSETTLED = 30 * DAY  # ex-dates this recent still get moved
_AHEAD = 60 * DAY


def action_requests(
    home: Home, start: date | None = None, end: date | None = None, refresh: bool = False
) -> list[tuple[Board, Span]]:
    """What to ask for, to adjust the bars from `start`, or all of them, to the latest stored."""
    with home.database.read() as connection:
        covered = [span for span in actions.coverage(connection) if not span.symbol]
        stored = [day for span in bars.extents(connection).values() for day in span]
    first = max((start or min(stored, default=today())) - _UNSETTLED, FIRST_SESSION)
    last = min(max([end or today(), *stored]), today())
    requests = []
    for board in _BOARDS:
        wanted = set(days_in(first, last + _AHEAD if last >= today() - _UNSETTLED else last))
        for span in covered:
            if span.segment == board and not refresh:
                asked_on = india_day(span.known_at)
                settled = span.end if asked_on == today() else min(span.end, asked_on - _UNSETTLED)
                wanted -= set(days_in(max(span.start, first), settled))
        requests += [(board, window) for window in windows_over(sorted(wanted), 365)]
    return requests


def sync_actions(
    home: Home, start: date | None = None, end: date | None = None, refresh: bool = False
) -> tuple[list[Load], list[Failure]]:
    """A block raises `Stopped`."""
    loads, failures, watch = [], dict[Board, Failure](), Watch(home)
    for board, window in action_requests(home, start, end, refresh):
        if board in failures:
            continue
        try:
            [load] = upsert(home, [parse(home, capture_actions(home, board, *window))])
            if load.failure_reason:
                raise ContentError(load.failure_reason, load.message)
            loads.append(load)
        except (TransportError, ContentError) as error:
            watch.saw_error(error)
            failures[board] = Failure(f"corporate actions ({board})", error.reason, error.message)
    return loads, list(failures.values())
