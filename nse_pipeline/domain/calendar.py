"""The trading calendar, as the stored market files prove it."""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import date
from itertools import pairwise
from statistics import median
from typing import Literal, NamedTuple

from nse_pipeline.domain.days import DAY, Span

DayState = Literal["session", "closed", "missing", "pending", "not_loaded"]

# Over 1994-2026 at least 83% of EQ rows link between adjacent sessions, and at most 47% link
# across a missing one.
LINKED_SHARE = 0.65
# In the real year the count of rows never fell by 2% from one session to the next.
SHORT_SHARE = 0.8
# A longer hole between two sessions is a range that nobody asked for, not a day that was lost.
LONGEST_LOST_DAYS = 31


def is_lost_gap(gap: Span) -> bool:
    return (gap[1] - gap[0]).days < LONGEST_LOST_DAYS


class Session(NamedTuple):
    day: date
    price_rows: int  # bars in the UDiFF or legacy file
    delivery_rows: int  # bars in the full bhavcopy
    follows: date | None  # the stored session that its previous closes link to

    @property
    def rows(self) -> int:
        return max(self.price_rows, self.delivery_rows)


class Calendar:
    def __init__(self, sessions: Iterable[Session]) -> None:
        self.sessions = {session.day: session for session in sorted(sessions)}
        self.days = list(self.sessions)

    def state(self, day: date) -> DayState:
        after = bisect_left(self.days, day)
        if day in self.sessions:
            return "session"
        if after in (0, len(self.days)):
            return "pending" if after else "not_loaded"
        linked = self.sessions[self.days[after]].follows == self.days[after - 1]
        return "closed" if linked else "missing"

    def gaps(self) -> list[Span]:
        """The runs of days in each of which at least one session is missing."""
        return [
            (before + DAY, after - DAY)
            for before, after in pairwise(self.days)
            if after - before > DAY and self.sessions[after].follows != before
        ]

    def usual_rows(self, day: date) -> float:
        """How many bars a whole file of this session should have, going by those around it."""
        at = bisect_left(self.days, day)
        before, after = (
            [self.sessions[near].rows for near in side if abs((near - day).days) <= 14]
            for side in (self.days[max(at - 5, 0) : at], self.days[at + 1 : at + 6])
        )
        # The lower side, so that a lasting change in the market's size is no fault.
        around = min((median(side) for side in (before, after) if side), default=0)
        return max(around, self.sessions[day].rows)

    def is_short(self, day: date, rows: int) -> bool:
        usual = self.usual_rows(day)
        return rows < SHORT_SHARE * usual and (usual - rows >= 5 or not rows)
