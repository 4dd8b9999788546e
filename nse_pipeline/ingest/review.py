"""The verdict on a run: what it wanted and still lacks, as failures and notes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date

from nse_pipeline.datasets.catalog import DATASETS
from nse_pipeline.datasets.schedules import DAILY_KINDS, DELIVERY_KINDS, SCHEDULES
from nse_pipeline.domain.calendar import Calendar
from nse_pipeline.domain.days import Span, days_in, describe_span, is_weekday, spans_of, today
from nse_pipeline.domain.planning import Stored, Wanted, is_due
from nse_pipeline.domain.requests import DELIVERY, HISTORY, PRICES, PROBE
from nse_pipeline.domain.wording import some_of
from nse_pipeline.ingest.runner import Outcome, Runner
from nse_pipeline.ingest.stored import read_stored
from nse_pipeline.loading.summary import Failure, Summary

_SHOWN = 5
_MOVED = "Its path may have moved: `nse-pipeline doctor` finds out. The next sync asks again."


@dataclass
class Review(Summary):
    missing_sessions: list[Span] = field(default_factory=list)


def review(runner: Runner, wanted: Wanted) -> Review:
    """Bars that are lacking are failures. Lists and actions are too, if no bars were wanted."""
    result, for_bars = Review(), bool(wanted.days or wanted.shares)
    outcomes = [outcome for outcome in runner.outcomes if outcome.request.kind != PROBE]
    stored = read_stored(runner.storage, replace(wanted, refresh=False))
    hosts = {DATASETS[kind].host for kind in wanted.kinds}
    stopped = {host: error for host, error in runner.stopped.items() if host in hosts}
    bars = [o for o in outcomes if o.request.kind in (HISTORY, *DAILY_KINDS)]
    if runner.cut_short:
        stopped = runner.stopped
    else:
        result.failures += _bad_replies(bars, stored.calendar, result.notes)
        asked = {o.request.day for o in bars if o.request.kind == PRICES}
        days = {*wanted.days, *asked} - {request.day for request in runner.held}
        result.failures += _lacking_days(bars, stored.calendar, days, result.notes)
        failed = bool(result.failures)
        if failed and all(outcome.kind != "received" for outcome in bars):
            result.status = "FAILED"
        result.missing_sessions = [g for g in stored.calendar.gaps() if days >= set(days_in(*g))]
        message = "A session is missing, and NSE gave no file for it. Import one, or sync later."
        for gap in result.missing_sessions:
            result.failures.append(Failure(describe_span(*gap), "MISSING_SESSION", message))
        result.notes += _about_shares(stored, result.missing_sessions)
        result.notes += _about_days(stored.calendar, days, wanted.kinds)

    # One line for each dataset that is not bars, with its last error.
    subjects, errors = defaultdict(list), {}
    for request, _, _, error in outcomes:
        dataset = DATASETS[request.kind]
        if error and request.kind not in (HISTORY, *DAILY_KINDS) and dataset.host not in stopped:
            subjects[dataset.title].append(request.subject)
            errors[dataset.title] = error
    others = {f"{t} ({', '.join(dict.fromkeys(subjects[t]))})": e for t, e in errors.items()}
    for host, error in stopped.items():
        kinds = (kind for kind in wanted.kinds if kind not in (HISTORY, *DAILY_KINDS))
        lost = [DATASETS[kind].title for kind in kinds if DATASETS[kind].host == host]
        others[" or ".join(lost) if for_bars and not runner.cut_short else "NSE"] = error
    for subject, error in others.items():
        if for_bars and subject != "NSE":
            result.notes.append(f"No {subject}: {error.message}")
        else:
            result.failures.append(Failure(subject, error.reason, error.message))
    nothing_came = not for_bars and all(outcome.error for outcome in outcomes)
    if runner.cut_short or (result.failures and nothing_came):
        result.status = "FAILED"
    result.count(runner.loader.loads)
    return result


def _bad_replies(bars: list[Outcome], calendar: Calendar, notes: list[str]) -> Iterator[Failure]:
    for request, kind, _, error in bars:
        if kind != "failed" or not error:
            continue
        state = None if request.kind == HISTORY else calendar.state(request.day)
        if state == "closed" or calendar.has(request.kind, request.day):
            continue
        if request.kind == PRICES and state == "session":
            notes.append(f"{request.day} is stored from its file of delivery. {error.message}")
        else:
            yield Failure(str(request), error.reason, error.message)


def _lacking_days(
    bars: list[Outcome], calendar: Calendar, days: set[date], notes: list[str]
) -> Iterator[Failure]:
    prices = {outcome.request.day: outcome for outcome in bars if outcome.request.kind == PRICES}
    absent = [day for day, outcome in prices.items() if outcome.kind == "absent" and day < today()]
    if spans := [span for span in calendar.unserved if not days.isdisjoint(days_in(*span))]:
        cause = "NSE has no file of prices for longer than any holiday."
        yield Failure(_listed(spans), "PATH_MOVED", f"{cause} {_MOVED}")
    elif known := [day for day in absent if calendar.has(PRICES, day)]:
        cause = "NSE has no file of prices for a session that is stored."
        yield Failure(_listed(spans_of(known, 3)), "PATH_MOVED", f"{cause} {_MOVED}")
    for day in sorted(days.intersection(prices)):
        state, reason = calendar.day(day)
        load = prices[day].load
        if state == "partial" and load and load.unchanged and not load.inserted:
            notes.append(f"{day}: NSE sent the same short file again. {reason}")
        elif state == "partial":
            yield Failure(str(day), "PARTIAL_SESSION", f"{reason} Import it whole, or sync later.")


def _about_days(calendar: Calendar, days: set[date], kinds: Collection[str]) -> Iterator[str]:
    if pending := [day for day in days if is_weekday(day) and calendar.state(day) == "pending"]:
        yield (
            f"NSE has no market file for {_listed(spans_of(pending, 3))}: the market was closed, "
            "or it is not published yet."
        )
    for kind in kinds:
        if kind == PRICES or (kind in DELIVERY_KINDS and kind != DELIVERY):
            continue
        sources = DELIVERY_KINDS if kind == DELIVERY else [kind]
        if late := [
            day
            for day in days.intersection(calendar.days)
            if any(is_due(source, day, SCHEDULES) for source in sources)
            and not any(calendar.has(source, day) for source in sources)
        ]:
            yield (
                f"The file of {DATASETS[kind].title} is not published for "
                f"{_listed(spans_of(late, 3))}. The prices are stored, and a later sync adds it."
            )


def _about_shares(stored: Stored, missing_sessions: Collection[Span]) -> Iterator[str]:
    if empty := [share.name for share, lacking in stored.shares.items() if not lacking.has_bars]:
        yield f"There are no bars in this range for {some_of(empty, _SHOWN)}."
    for share, lacking in stored.shares.items():
        # A session that the whole market lacks is reported once, not for each share.
        if holes := [hole for hole in lacking.holes if hole not in missing_sessions]:
            yield (
                f"{share.name} lacks bars in {_listed(holes)}, going by its previous closes. "
                "Sync later, or sync the whole market for those days."
            )


def _listed(spans: Iterable[Span]) -> str:
    return some_of([describe_span(*span) for span in spans], _SHOWN)
