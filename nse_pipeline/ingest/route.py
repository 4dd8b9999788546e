"""The cheaper way to what a sync lacks: windows of single instruments, or the market's files."""

from dataclasses import dataclass
from datetime import date

from nse_pipeline.domain.days import days_in
from nse_pipeline.domain.planning import windows_over
from nse_pipeline.ingest import lists
from nse_pipeline.ingest.actions import action_requests
from nse_pipeline.ingest.home import Home
from nse_pipeline.ingest.market import market_plan
from nse_pipeline.ingest.needs import Target, assess, default_start


@dataclass
class Plan:
    """Requests still to make, if the links prove the weekends closed."""

    start: date
    end: date
    market_files: int = 0
    windows: int = 0
    other_requests: int = 0  # lists, cookies and corporate actions
    requests: int = 0
    seconds: int = 0  # of spacing alone

    def add_up(self, interval: float) -> None:
        self.requests = self.market_files + self.windows + self.other_requests
        self.seconds = round(self.requests * interval)


@dataclass
class Route:
    days: set[date]  # to load from market files
    by_windows: list[Target]
    plan: Plan


def choose_route(
    home: Home, targets: list[Target] | None, start: date | None, end: date, refresh: bool
) -> Route:
    """`targets` None means the whole market."""
    market, settings = market_plan(home, refresh), home.settings
    if targets is None:
        stored = market.calendar.days
        start = start or default_start((stored[0], stored[-1]) if stored else None, end)
        days, targets = set(days_in(start, end)), []
    else:
        assess(home, targets, start, end, refresh)
        start = min(target.span[0] for target in targets if target.span)
        days = {day for target in targets if not target.gated for day in target.days}

    by_windows = [target for target in targets if target.gated]
    rest = [[day for day in target.days if day not in days] for target in by_windows]
    windows = sum(len(windows_over(each, settings.request_window_days)) for each in rest)
    if market.cost(both := days.union(*rest)) < market.cost(days) + windows:
        # A gap that the files have been given up on costs nothing there, and gains nothing.
        by_windows = [t for t in by_windows if t.has_new_id or not all(map(market.files, t.gaps))]
        days, windows = both, len(by_windows)

    plan = Plan(start, end, market.cost(days), windows)
    actions = len(action_requests(home, start, end, refresh))
    stale = sum(not lists.kept_list(home, kind, name) for name, kind in lists.LISTS.items())
    plan.other_requests = actions + stale + bool(actions or windows)
    plan.add_up(settings.request_interval_seconds)
    return Route(days, by_windows, plan)
