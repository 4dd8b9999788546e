"""Sync: brings instruments, an index or the whole market up to date, by the cheapest way."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from hashlib import sha256

from nse_pipeline.domain.days import (
    FIRST_SESSION,
    DateLike,
    Span,
    as_range,
    days_in,
    describe_span,
    today,
)
from nse_pipeline.domain.identity import clean_name
from nse_pipeline.errors import UsageError
from nse_pipeline.ingest import lists, shortfalls
from nse_pipeline.ingest.actions import action_requests, sync_actions
from nse_pipeline.ingest.blocks import Stopped, Watch
from nse_pipeline.ingest.home import Home
from nse_pipeline.ingest.market import market_plan, sync_market_days
from nse_pipeline.ingest.needs import Target, assess, default_start
from nse_pipeline.ingest.route import Plan, Route, choose_route
from nse_pipeline.ingest.targets import find_targets, note_list_failures, stored_targets
from nse_pipeline.ingest.windows import sync_windows
from nse_pipeline.loading.summary import Failure, Progress, Summary, quiet
from nse_pipeline.loading.upsert import Loader
from nse_pipeline.settings import Settings
from nse_pipeline.store import reminders


@dataclass
class SyncResult(Summary):
    plan: Plan | None = None
    requests: int = 0  # made
    missing_sessions: list[Span] = field(default_factory=list)


def sync(
    instruments: Iterable[str] | str | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    *,
    index: str | None = None,
    refresh: bool = False,
    dry_run: bool = False,
    only_actions: bool = False,
    identity_headers: Mapping[str, str] | None = None,
    progress: Progress = quiet,
    settings: Settings | None = None,
) -> SyncResult:
    """Loads what is missing over any range. No instrument and no index means the whole market.

    A failed instrument or day, or a block, is reported in the result.
    """
    first, last = as_range(start, end)
    if (first and first > today()) or (last and last < FIRST_SESSION):
        raise UsageError(
            "INVALID_DATE_RANGE",
            f"NSE has bars from {FIRST_SESSION} to today, {today()}. Choose days within that.",
        )
    given = [instruments] if isinstance(instruments, str) else instruments
    names = list(dict.fromkeys(clean_name(str(name)) for name in (() if given is None else given)))
    index = None if index is None else lists.as_index(index)
    with Home(settings) as home, Loader(home) as loader:
        job = _Sync(home, loader, names, index, first, last, refresh, progress)
        try:
            if only_actions:
                job.load_actions_alone(first, dry_run)
            elif dry_run:
                job.preview()
            else:
                job.run(identity_headers)
        except Stopped as error:
            job.result.status = "FAILED"
            job.result.failures.append(Failure("NSE", error.reason, error.message))
    job.result.requests = home.nse.requests
    job.result.count(loader.loads)
    return job.result


class _Sync:
    def __init__(
        self,
        home: Home,
        loader: Loader,
        names: list[str],
        index: str | None,
        start: date | None,
        end: date | None,
        refresh: bool,
        progress: Progress,
    ) -> None:
        self.loader, self.home = loader, home
        self.names, self.index, self.refresh = names, index, refresh
        self.end = min(end or today(), today())
        self.result, self.progress, self.done = SyncResult(), progress, 0
        # Loading goes newest first, so what is stored does not show where a run was cut short.
        # The end is in the key, or a failed month of 2010 would make a plain sync load all since.
        request = ascii([index, sorted(names), self.end if self.end < today() else None])
        self.reminder = f"sync {sha256(request.encode()).hexdigest()}"
        unfinished = reminders.recall(self.home.database, self.reminder)
        self.unfinished = date.fromisoformat(unfinished) if unfinished else None
        self.start = max(start, FIRST_SESSION) if start else self.unfinished

    def preview(self) -> None:
        named = self.names or self.index
        self.route(
            stored_targets(self.home, self.names, self.index, self.result) if named else None
        )

    def run(self, identity_headers: Mapping[str, str] | None) -> None:
        self.loader.resume()
        self.step("NSE's lists")
        targets = None
        if self.names or self.index:
            span = (self.start or default_start(None, self.end), self.end)
            targets = find_targets(
                self.home,
                self.loader,
                self.names,
                self.index,
                span,
                identity_headers,
                self.result,
                self.step,
            )
            if not targets:
                self.result.status = "FAILED"
                return
        else:
            note_list_failures(self.home, lists.current_lists(self.home), self.result)
        route = self.route(targets)
        start = route.plan.start
        self.remind(min(start, self.unfinished or start))
        failures = len(self.result.failures)
        self.load(route)
        failed = len(self.result.failures) > failures
        if failed and not any(
            load.bars_of and not load.failure_reason for load in self.loader.loads
        ):
            self.result.status = "FAILED"
        self.report_shortfalls(route, targets or [])
        if not (failed or self.result.missing_sessions) and start <= (self.unfinished or start):
            self.remind(None)
        self.step("corporate actions")
        _, unloaded = sync_actions(self.home, start, self.end, self.refresh)
        self.result.notes += [f"No {failure.subject}: {failure.message}" for failure in unloaded]

    def route(self, targets: list[Target] | None) -> Route:
        route = choose_route(self.home, targets, self.start, self.end, self.refresh)
        self.result.plan = route.plan
        return route

    def load(self, route: Route) -> None:
        self.load_days(route.days)
        if targets := route.by_windows:
            assess(self.home, targets, self.start, self.end, self.refresh)
            watch, answered = Watch(self.home), []
            for target in targets:
                failures = sync_windows(self.home, self.loader, watch, target, self.step)
                self.result.failures += failures
                answered += [] if failures else [target]
            # NSE's history has holes that its daily files do not.
            assess(self.home, answered, self.start, self.end, refresh=False)
            self.load_days({day for target in answered for day in target.gaps} - route.days)

    def load_days(self, days: set[date]) -> None:
        if days:
            self.result.failures += sync_market_days(
                self.home, self.loader, days, self.refresh, self.step
            )

    def report_shortfalls(self, route: Route, targets: list[Target]) -> None:
        calendar, result = market_plan(self.home).calendar, self.result
        result.missing_sessions = [g for g in calendar.gaps() if route.days >= set(days_in(*g))]
        message = "A session is missing, and NSE gave no file for it. Import one, or sync later."
        for gap in result.missing_sessions:
            result.failures.append(Failure(describe_span(*gap), "MISSING_SESSION", message))
        result.notes += shortfalls.of_market(calendar, route.days)
        assess(self.home, targets, self.start, self.end, refresh=False)
        result.notes += shortfalls.of_targets(targets, result.missing_sessions)

    def load_actions_alone(self, start: date | None, dry_run: bool) -> None:
        asked = len(action_requests(self.home, start, self.end, self.refresh))
        self.result.plan = Plan(start or self.end, self.end, other_requests=asked + bool(asked))
        self.result.plan.add_up(self.home.settings.request_interval_seconds)
        if not dry_run:
            loads, self.result.failures = sync_actions(self.home, start, self.end, self.refresh)
            self.loader.loads += loads
            self.result.status = "FAILED" if self.result.failures and not loads else "SUCCESS"

    def remind(self, start: date | None) -> None:
        reminders.remember(self.home.database, self.reminder, str(start) if start else None)

    def step(self, name: str) -> None:
        plan = self.result.plan
        total = plan.market_files + plan.windows + 1 if plan else 0
        self.progress(self.done, max(total, self.done + 1), name)
        self.done += bool(plan)
