"""Which recent days the market still lacks, and whether NSE has published one of them."""

from datetime import date, timedelta

from nse_pipeline.domain.calendar import LONGEST_LOST_DAYS
from nse_pipeline.domain.days import DAY, INDIA, days_in, is_weekday, now, today
from nse_pipeline.domain.records import Capture
from nse_pipeline.ingest.capture import capture_market_file
from nse_pipeline.ingest.home import Home
from nse_pipeline.ingest.market import market_plan
from nse_pipeline.loading.parse import parse
from nse_pipeline.loading.upsert import upsert
from nse_pipeline.store import ledger

_FIRST_DAYS = 7  # what an empty store starts with
_PUBLISHING_HOURS = range(16, 21)  # in India
_EAGER_TRIES = 3
_SLOWER = 8


def wanted_days(home: Home, end: date, recheck: bool) -> list[date]:
    """The days since the last session, and those of the last month that lack a file."""
    plan = market_plan(home)
    stored = plan.calendar.days or [today() - _FIRST_DAYS * DAY]
    start = max(stored[0], min(stored[-1], today() - LONGEST_LOST_DAYS * DAY))
    return [day for day in days_in(start, end) if plan.files(day, recheck)]


def newly_published(home: Home) -> Capture | None:
    """Asks for the next file that today or yesterday lacks. A run loads a good one."""
    plan = market_plan(home)
    for day in (today(), today() - DAY):
        for kind in plan.files(day, recheck=False)[:1]:
            if _due(home, kind, day):
                parsed = parse(home, capture_market_file(home, kind, day))
                if not parsed.load.failure_reason:
                    return parsed.load.capture
                upsert(home, [parsed])
    return None


def _due(home: Home, kind: str, day: date) -> bool:
    """At every look while NSE usually publishes, and seldom at other times."""
    if day == today() and is_weekday(day) and now().astimezone(INDIA).hour in _PUBLISHING_HOURS:
        return True
    with home.database.read() as connection:
        asked = [row[2] for row in ledger.market_requests(connection) if row[:2] == (kind, day)]
    wait = timedelta(seconds=_SLOWER * home.settings.poll_seconds)
    return len(asked) < _EAGER_TRIES or now() - max(asked) >= wait
