from datetime import date, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nse_pipeline.domain.calendar import Calendar, Session
from nse_pipeline.domain.days import INDIA, days_in
from nse_pipeline.domain.planning import MarketPlan, windows_over

BOTH = ["prices", "delivery"]


def day(number):
    return date(2024, 1, number)  # the first is a Monday


def plan(*sessions, requests=(), refresh=False):
    return MarketPlan(Calendar(sessions), requests, refresh)


def whole(number, follows=None):
    return Session(day(number), 100, 100, follows and day(follows))


def refused(number, *asked_on, reason="HTTP_404"):
    moments = [datetime(2024, 1, on, 12, tzinfo=INDIA) for on in asked_on]
    return [(kind, day(number), moment, reason) for kind in BOTH for moment in moments]


def test_links_prove_days_closed_even_for_a_refresh():
    refresh = plan(whole(5), whole(9, follows=5), refresh=True)
    assert [refresh.files(day(n)) for n in (5, 6, 8)] == [BOTH, [], []]


def test_a_missing_session_is_asked_for_however_often_it_was_refused():
    assert plan(whole(5), whole(8), requests=refused(6, 20, 21, 22)).files(day(6)) == BOTH


@pytest.mark.parametrize(
    ("requests", "files"),
    [
        (refused(2, 20, 21, 22), []),
        (refused(2, 20, 20, 20), BOTH),
        (refused(2, 3, 4, 5), BOTH),
        (refused(2, 20, 21, 22, reason="NON_CSV_RESPONSE"), BOTH),
    ],
)
def test_an_unproved_weekday_takes_three_late_answers_on_different_days(requests, files):
    assert plan(requests=requests).files(day(2)) == files


def test_only_the_file_that_falls_short_is_asked_for():
    assert plan(whole(1), Session(day(2), 100, 40, day(1))).files(day(2)) == ["delivery"]


def test_a_weekend_costs_nothing_only_between_two_weekdays():
    assert plan().cost(days_in(day(1), day(8))) == 12
    assert plan().cost(days_in(day(1), day(7))) == 14


@given(st.sets(st.integers(0, 200)), st.integers(1, 40))
def test_windows_hold_every_day_within_the_limit_and_none_is_spare(offsets, limit):
    days = [day(1) + timedelta(offset) for offset in sorted(offsets)]
    windows = windows_over(days, limit)
    assert all(sum(start <= one <= end for start, end in windows) == 1 for one in days)
    assert all((end - start).days < limit for start, end in windows)
    assert all((a[1] - b[1]).days >= limit for a, b in pairwise(windows))
