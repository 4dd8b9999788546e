"""The whole market's daily files."""

from collections.abc import Callable, Collection, Iterator
from datetime import date

from nse_pipeline.domain.days import is_weekday
from nse_pipeline.domain.planning import MarketPlan
from nse_pipeline.domain.records import (
    NO_SUCH_FILE,
    Capture,
    Load,
)
from nse_pipeline.errors import ContentError, TransportError
from nse_pipeline.ingest.blocks import Watch
from nse_pipeline.ingest.capture import capture_market_file
from nse_pipeline.ingest.home import Home
from nse_pipeline.loading.parse import parse
from nse_pipeline.loading.summary import Failure
from nse_pipeline.loading.upsert import Loader, unloaded
from nse_pipeline.store import calendar, ledger


def market_plan(home: Home, refresh: bool = False) -> MarketPlan:
    with home.database.read() as connection:
        return MarketPlan(
            calendar.calendar(connection), ledger.market_requests(connection), refresh
        )


def sync_market_days(
    home: Home, loader: Loader, days: Collection[date], refresh: bool, step: Callable[[str], None]
) -> list[Failure]:
    """Captures and loads what these days lack, newest first. Gives the failures that matter."""
    watch = Watch(home)
    bad: list[tuple[date, str, Failure]] = []
    # Weekdays go first: their links then prove most weekends closed, at no cost.
    for weekdays in (True, False):
        plan = market_plan(home, refresh)
        for day in sorted((day for day in days if is_weekday(day) == weekdays), reverse=True):
            for kind in plan.files(day):
                step(f"{day} {kind}")
                outcome = _ask(home, watch, kind, day, lambda kept: loader.add(kept).load)
                if isinstance(outcome, Failure):
                    bad.append((day, kind, outcome))
        loader.settle()
    plan = market_plan(home)
    return [failure for day, kind, failure in bad if kind in plan.files(day, recheck=False)]


def capture_market_days(
    home: Home, days: Collection[date]
) -> Iterator[tuple[date, Load | Failure]]:
    """Archives what these days lack, newest first, and loads nothing.

    Each file gives a load that is not yet stored, or a failure. A block raises `Stopped`.
    """
    plan, watch = market_plan(home), Watch(home)
    for day in sorted(days, reverse=True):
        for kind in plan.files(day):
            outcome = _ask(home, watch, kind, day, lambda kept: parse(home, kept).load)
            yield day, outcome
            absent = isinstance(outcome, Load) and outcome.failure_reason
            if absent and not (is_weekday(day) or plan.is_lost(day)):
                break  # an ordinary weekend; if not, the links will show it


def load_market_days(home: Home, start: date, end: date) -> list[Load]:
    """Loads every archived market file of these days, with no network."""
    waiting = unloaded(home)  # first, so that one which is loaded meanwhile is in both lists
    with home.database.read() as connection:
        loaded = ledger.market_loads(connection, start, end)
    captures = {load.capture for load in loaded if not load.failure_reason} | {
        capture
        for capture in waiting
        if capture.kind in ("prices", "delivery") and start <= (capture.start or date.min) <= end
    }
    with Loader(home) as loader:
        for capture in sorted(captures, key=lambda capture: capture.id):
            loader.add(capture)
    return loader.loads


def _ask(
    home: Home, watch: Watch, kind: str, day: date, read: Callable[[Capture], Load]
) -> Load | Failure:
    try:
        load = read(capture_market_file(home, kind, day))
    except (TransportError, ContentError) as error:
        watch.saw_error(error)
        return Failure(f"{day} {kind}", error.reason, error.message)
    watch.saw(load.failure_reason, load.message)
    if load.failure_reason and load.failure_reason not in NO_SUCH_FILE:
        return Failure(f"{day} {kind}", load.failure_reason, load.message)
    return load
