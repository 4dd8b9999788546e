"""The whole market's daily files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date, datetime

from nse_pipeline.domain.calendar import Calendar, is_lost_gap
from nse_pipeline.domain.days import DAY, india_day, is_weekday, today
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

FIRST_DELIVERY_FILE = date(2020, 1, 1)
RECENT_DAYS = 4  # NSE corrects files for a few days
FINAL_AFTER_DAYS = 7  # from then on, "there is nothing" may be NSE's last word
SHORT_GAP_DAYS = 10


class MarketPlan:
    """Which market files a day still needs."""

    def __init__(
        self,
        calendar: Calendar,
        requests: Iterable[tuple[str, date, datetime, str | None]],
        refresh: bool = False,
    ) -> None:
        self.calendar = calendar
        self._refresh = refresh
        self.lost_gaps = list(filter(is_lost_gap, calendar.gaps()))
        self._asked: set[tuple[str, date]] = set()
        self._final: dict[tuple[str, date], set[date]] = defaultdict(set)
        for kind, day, moment, refusal in requests:
            self._asked.add((kind, day))
            if (
                refusal in (None, *NO_SUCH_FILE)
                and (india_day(moment) - day).days >= FINAL_AFTER_DAYS
            ):
                self._final[kind, day].add(india_day(moment))

    def is_lost(self, day: date) -> bool:
        """Whether the day lies in a short gap that must hold a session."""
        return any(start <= day <= end for start, end in self.lost_gaps)

    def files(self, day: date, recheck: bool = True) -> list[str]:
        """`recheck` asks for the last few days again."""
        kinds: list[str] = ["prices"]
        if day >= FIRST_DELIVERY_FILE:
            kinds.append("delivery")
        if self.calendar.state(day) == "closed" or day > today():
            return []
        if (
            self._refresh
            or self.is_lost(day)
            or (recheck and 0 < (today() - day).days <= RECENT_DAYS)
        ):
            return kinds
        session = self.calendar.sessions.get(day)
        if session:
            kinds = [kind for kind in kinds if not self.calendar.has(kind, day)]
            if "prices" in kinds and ("prices", day) in self._asked and "delivery" not in kinds:
                return []  # filled from the other file
        # Nothing proves these days closed, so the same answer on three days has to do.
        enough = 3 if session or is_weekday(day) else 1
        return [kind for kind in kinds if len(self._final[kind, day]) < enough]

    def cost(self, days: Collection[date]) -> int:
        """Requests, if the links prove the weekends closed."""
        known = {*days, *self.calendar.sessions}

        def is_asked_for(day: date) -> bool:
            friday = day - (day.weekday() - 4) * DAY
            enclosed = not is_weekday(day) and {friday, friday + 3 * DAY} <= known
            return not enclosed or day in self.calendar.sessions or self.is_lost(day)

        return sum(len(self.files(day)) for day in days if is_asked_for(day))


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
