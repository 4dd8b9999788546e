"""What became of each calendar day of the market: its files, its state and its findings."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from nse_pipeline.domain.days import days_in, is_weekday
from nse_pipeline.domain.findings import Finding
from nse_pipeline.domain.records import NO_SUCH_FILE, Load
from nse_pipeline.ingest.home import Home
from nse_pipeline.orchestration.defs import metadata
from nse_pipeline.quality.checks import check
from nse_pipeline.store import calendar, ledger

_STATES = {"session": "session", "closed": "market closed"}
_ADVICE = "Materialize market_files and market_bars for this day, or import its file."


def describe_days(home: Home, days: Sequence[date]) -> dict[date, metadata.Metadata]:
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


def check_days(home: Home, days: Sequence[date]) -> dict[str, list[Finding]]:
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
