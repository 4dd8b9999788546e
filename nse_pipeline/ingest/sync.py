"""Sync: brings instruments, an index or the whole market up to date, by the cheapest way."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date

from nse_pipeline.domain.days import (
    FIRST_SESSION,
    DateLike,
    Span,
    as_range,
    days_in,
    describe_span,
    is_weekday,
    today,
)
from nse_pipeline.domain.identity import as_global_id, clean_name
from nse_pipeline.domain.planning import windows_over
from nse_pipeline.errors import ContentError, InstrumentError, TransportError
from nse_pipeline.ingest import lists
from nse_pipeline.ingest.actions import action_requests, sync_actions
from nse_pipeline.ingest.blocks import Stopped, Watch
from nse_pipeline.ingest.capture import capture_market_file
from nse_pipeline.ingest.home import Home
from nse_pipeline.ingest.market import market_plan, sync_market_days
from nse_pipeline.ingest.needs import Target, assess, default_start
from nse_pipeline.ingest.populate import capture
from nse_pipeline.ingest.resolve import Resolver
from nse_pipeline.ingest.summary import Failure, Progress, Summary, quiet
from nse_pipeline.ingest.upsert import Loader
from nse_pipeline.settings import Settings
from nse_pipeline.store import reminders

_PROBES = 12


@dataclass
class Plan:
    """Requests still to make. Weekends count only where a session is known to be missing."""

    start: date
    end: date
    market_files: int = 0
    windows: int = 0
    other_requests: int = 0  # lists, cookies and corporate actions
    requests: int = 0
    seconds: int = 0  # of spacing alone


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
    last = min(last or today(), today())
    first = first and max(first, FIRST_SESSION)
    as_range(first or FIRST_SESSION, last)
    given = [instruments] if isinstance(instruments, str) else list(instruments or [])
    names = list(dict.fromkeys(map(clean_name, given)))
    index = None if index is None else lists.as_index(index)
    with Home(settings) as home, Loader(home) as loader:
        job = _Sync(loader, names, index, first, last, refresh, progress)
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
        loader: Loader,
        names: list[str],
        index: str | None,
        start: date | None,
        end: date,
        refresh: bool,
        progress: Progress,
    ) -> None:
        self.loader, self.home, self.watch = loader, loader.home, Watch(loader.home)
        self.names, self.index, self.end, self.refresh = names, index, end, refresh
        self.whole_market = not names and not index
        self.result, self.progress, self.done = SyncResult(), progress, 0
        # Loading goes newest first, so what is stored does not show where a run was cut short.
        self.reminder = " ".join(["sync", index or "", *sorted(names)])[:1000]
        unfinished = reminders.recall(self.home.database, self.reminder)
        self.unfinished = date.fromisoformat(unfinished) if unfinished else None
        self.start = start or (self.unfinished and min(self.unfinished, end))

    def preview(self) -> None:
        """Plans from what is stored, with no request."""
        kept = self.index and lists.kept_list(self.home, "index", self.index)
        if self.index and not kept:
            self.whole_market = True
            self.result.notes.append(
                "The index's members are not stored: this is the most it costs."
            )
        directory = self.home.directory()
        targets = [Target(name) for name in (*self.names, *(kept.members if kept else []))]
        for target in targets:
            known = directory.get(target.name)
            target.gated = not known or known.kind != "ETF"
        self.choose(targets)

    def run(self, identity_headers: Mapping[str, str] | None) -> None:
        self.loader.resume()
        targets = self.targets(identity_headers)
        if not targets and not self.whole_market:
            self.result.status = "FAILED"
            return
        days, by_windows, plan = self.choose(targets)
        self.remind(min(plan.start, self.unfinished or plan.start))
        self.load_days(days)
        if by_windows:
            assess(self.home, by_windows, self.start, self.end, self.refresh)
            for target in by_windows:
                self.load_windows(target)
            # NSE's history has holes that its daily files do not.
            assess(self.home, by_windows, self.start, self.end, refresh=False)
            self.load_days({day for target in by_windows for day in target.gaps} - days)

        if days:
            gaps = market_plan(self.home).calendar.gaps()
            lost = [gap for gap in gaps if plan.start <= gap[0] and gap[1] <= plan.end]
            self.result.missing_sessions = [gap for gap in lost if days >= set(days_in(*gap))]
        for gap in self.result.missing_sessions:
            message = (
                "A session is missing, and NSE gave no file for it. Import one, or sync later."
            )
            self.result.failures.append(Failure(describe_span(*gap), "MISSING_SESSION", message))
        if not self.result.failures and plan.start <= (self.unfinished or plan.start):
            self.remind(None)
        self.step("corporate actions")
        _, failures = sync_actions(self.home, plan.start, plan.end, self.refresh)
        self.result.notes += [f"No {failure.subject}: {failure.message}" for failure in failures]

    def load_actions_alone(self, start: date | None, dry_run: bool) -> None:
        asked = len(action_requests(self.home, start, self.end, self.refresh))
        asked += bool(asked)
        seconds = round(asked * self.home.settings.request_interval_seconds)
        self.result.plan = Plan(start or self.end, self.end, 0, 0, asked, asked, seconds)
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

    def targets(self, identity_headers: Mapping[str, str] | None) -> list[Target]:
        self.step("NSE's lists")
        resolver = None if self.whole_market else Resolver(self.home, identity_headers)
        for failure in (resolver.lists if resolver else lists.current_lists(self.home)).failures:
            self.watch.saw_error(failure)
            self.result.notes.append(f"A list was not loaded: {failure.message}")
        if resolver is None:
            return []
        targets, unknown = [], {}
        for name in dict.fromkeys((*self.names, *self.members())):
            try:
                targets.append(Target(name, resolver.resolve(name)))
            except (InstrumentError, TransportError, ContentError) as error:
                unlisted = error.reason in ("UNKNOWN_INSTRUMENT", "UNSUPPORTED_INSTRUMENT")
                unlisted |= not self.home.settings.portfolio_url  # also when the lists failed
                if unlisted and (resolver.directory.get(name) or self.index):
                    targets.append(Target(name, gated=False))
                elif unlisted and not as_global_id(name):
                    unknown[name] = error
                else:
                    self.result.failures.append(Failure(name, error.reason, error.message))
        traded = self.probe(unknown.keys())
        for name in unknown.keys() - traded:
            step = "If it traded only briefly, sync the whole market for those days."
            refusal = resolver.directory.unknown(name, step)
            self.result.failures.append(Failure(name, refusal.reason, refusal.message))
        return targets + [Target(name, gated=False) for name in traded]

    def members(self) -> list[str]:
        if not self.index:
            return []
        try:
            members = lists.current_list(self.home, "index", self.index).members
        except (TransportError, ContentError) as error:
            self.watch.saw_error(error)
            message = f"NSE gave no list for it. Check the name, such as nifty500. {error.message}"
            self.result.failures.append(Failure(self.index, error.reason, message))
            return []
        self.result.notes.append(
            f"{self.index} means its {len(members)} members of today, not those of the past."
        )
        return members

    def probe(self, names: Collection[str]) -> set[str]:
        """Which names are in a few market files, so that a typing slip does not load them all."""
        start = self.start or default_start(None, self.end)
        days = [day for day in days_in(start, self.end) if is_weekday(day)] or [self.end]
        found: set[str] = set()
        for day in sorted(
            {*days[:2], *days[:: len(days) // _PROBES + 1], *days[-2:]}, reverse=True
        ):
            if len(found) == len(names):
                break
            self.step(f"looking in {day}")
            try:
                parsed = self.loader.add(capture_market_file(self.home, "probe", day))
            except (TransportError, ContentError) as error:
                self.watch.saw_error(error)
                continue
            self.watch.saw(parsed.load.failure_reason, parsed.load.message)
            for column in parsed.sightings.select(["symbol", "isin"]) if parsed.sightings else ():
                found |= set(names).intersection(column.to_pylist())
        return found

    def choose(self, targets: list[Target]) -> tuple[set[date], list[Target], Plan]:
        """The days to load from market files, and the targets to load by windows."""
        home, settings = self.home, self.home.settings
        market = market_plan(home, self.refresh)
        assess(home, targets, self.start, self.end, self.refresh)
        starts = [target.span[0] for target in targets if target.span]
        days = {day for target in targets if not target.gated for day in target.days}
        if self.whole_market:
            stored = market.calendar.days
            starts = [
                self.start or default_start((stored[0], stored[-1]) if stored else None, self.end)
            ]
            days = set(days_in(starts[0], self.end))
        by_windows = [target for target in targets if target.gated]
        rest = [[day for day in target.days if day not in days] for target in by_windows]
        windows = sum(len(windows_over(each, settings.request_window_days)) for each in rest)
        if market.cost(union := set[date]().union(*rest)) < windows:
            days, by_windows, windows = days | union, [], 0

        plan = self.result.plan = Plan(min(starts), self.end, market.cost(days), windows)
        actions = len(action_requests(home, plan.start, plan.end, self.refresh))
        stale = sum(not lists.kept_list(home, kind, name) for name, kind in lists.LISTS.items())
        plan.other_requests = actions + stale + bool(actions or windows)
        plan.requests = plan.market_files + plan.windows + plan.other_requests
        plan.seconds = round(plan.requests * settings.request_interval_seconds)
        return days, by_windows, plan

    def load_days(self, days: set[date]) -> None:
        if days:
            self.result.failures += sync_market_days(self.loader, days, self.refresh, self.step)

    def load_windows(self, target: Target) -> None:
        assert target.resolved
        asked = [target.resolved]
        # For a while after a rename, NSE can know the history only under the former symbol.
        if target.instrument and len(target.instrument.spans) > 1:
            former = target.instrument.spans[-2].symbol
            free = self.home.directory([former]).get(former)
            if free and free.symbol == target.instrument.symbol != former:
                asked.append(replace(target.resolved, provider_symbol=former))
        for window in windows_over(target.days, self.home.settings.request_window_days):
            self.step(f"{target.name} {describe_span(*window)}")
            try:
                for resolved in asked:
                    load = self.loader.add(capture(self.home, resolved, window)).load
                    if load.failure_reason:
                        raise ContentError(load.failure_reason, load.message)
                    self.watch.saw(None)
                    if load.rows_parsed:
                        break
            except (TransportError, ContentError) as error:
                self.watch.saw(error.reason, error.message)
                subject = f"{target.name} {describe_span(*window)}"
                self.result.failures.append(Failure(subject, error.reason, error.message))
                if error.reason != "NO_VALID_HISTORY":
                    break  # its other windows would fail too, and look like a block
        self.loader.settle()
