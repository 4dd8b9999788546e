"""What became of each calendar day of the market: its files, its state and its findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date

import dagster as dg

from nse_pipeline.domain.calendar import Calendar
from nse_pipeline.domain.days import DAY, days_in, is_weekday
from nse_pipeline.domain.findings import Finding
from nse_pipeline.domain.records import NO_SUCH_FILE, Load
from nse_pipeline.loading.storage import Storage
from nse_pipeline.orchestration.defs import checks, metadata
from nse_pipeline.pages.links import Links
from nse_pipeline.quality.checks import check
from nse_pipeline.store import calendar, ledger

CHECKS = ("ohlc_range", "rejected_rows", "missing_session", checks.OTHERS)
_STATES = {"session": "session", "closed": "market closed"}
_ADVICE = "Materialize market_files and market_bars for this day, or import its file."


def events(
    storage: Storage,
    instance: dg.DagsterInstance,
    days: Sequence[date],
    findings: Mapping[str, list[Finding]],
    version: int,
    assets: Sequence[str] = ("market_files", "market_bars"),
) -> Iterator[dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation]:
    links, reviews = Links.of(storage.settings), {}
    for day, shown in describe_days(storage, days).items():
        page, key = links.report(day, day), str(day)
        shown |= metadata.page(page) | {metadata.VERSION: version}
        for asset in assets:
            yield dg.AssetMaterialization(asset, metadata=shown, partition=key)
        reviews[key] = checks.Review(checks.by_check(CHECKS, findings[key]), shown["day"], page)
    yield from checks.evaluations(instance, "market_bars", reviews)


def describe_days(home: Storage, days: Sequence[date]) -> dict[date, metadata.Metadata]:
    with home.database.read() as connection:
        known = calendar.calendar(connection)
        loads = ledger.market_loads(connection, min(days), max(days))
    files: dict[date, list[Load]] = defaultdict(list)
    for load in loads:
        for day in days_of(load):
            files[day].append(load)
    return {
        day: {
            "day": _STATES.get(known.state(day), "no file, and not proved closed"),
            "bars": known.sessions[day].rows if day in known.sessions else 0,
            **metadata.of_files(files[day]),
        }
        for day in days
    }


def days_of(load: Load) -> list[date]:
    if load.failure_reason or not (load.first_date and load.last_date):
        return []
    return days_in(load.first_date, load.last_date)


def check_days(home: Storage, days: Sequence[date]) -> dict[str, list[Finding]]:
    found = check(None, min(days), max(days), settings=home.settings).findings
    with home.database.read() as connection:
        known = calendar.calendar(connection)
        requests = sorted(ledger.market_requests(connection), key=lambda request: request[2])
    answers = {day: refusal for kind, day, _, refusal in requests if kind == "prices"}

    def concerns(finding: Finding, day: date) -> bool:
        if finding.check != "missing_session" or not finding.start <= day <= finding.end:
            return finding.start <= day <= finding.end
        # A gap holds holidays and weekends too. Blame the days most likely to hide the session.
        gap = days_in(finding.start, finding.end)
        weekdays = list(filter(is_weekday, gap))
        return day in ([d for d in weekdays if d not in answers] or weekdays or gap)

    by_day = {}
    for day in days:
        own = by_day[str(day)] = [finding for finding in found if concerns(finding, day)]
        if known.state(day) in _STATES or answers.get(day) in NO_SUCH_FILE:
            continue
        # The links cannot show a failed download before the first session or after the last.
        if refusal := answers.get(day):
            message = f"NSE's file for this day was refused: {refusal}."
            own.append(Finding("missing_session", "error", None, day, day, message, _ADVICE))
        elif is_weekday(day):
            message = "No file of this day is archived."
            own.append(Finding("missing_session", "warning", None, day, day, message, _ADVICE))
    return by_day


def around(calendar: Calendar, days: Iterable[date]) -> set[date]:
    """The days, and those next to them that they proved closed."""
    found = set(days)
    for day in list(found):
        for step in (-DAY, DAY):
            near = day + step
            while near not in found and calendar.state(near) == "closed":
                found.add(near)
                near += step
    return found
