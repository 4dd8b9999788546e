from datetime import date

import pytest

import nse_pipeline as nse
from nse_pipeline.domain.days import days_in
from nse_pipeline.standin import Action, Answer, invent_market, writers
from nse_pipeline_tests.orchestration.runs import (
    check_results,
    failed_checks,
    failure,
    load_days,
    materializations,
    run_job,
)


def march(day):
    return date(2025, 3, day)


@pytest.fixture(autouse=True)
def fortnight(standin):
    """Monday 3 to Friday 14 March, with a holiday on the 5th and a session on Saturday the 8th."""
    standin.market = invent_market(
        march(3), march(14), shares=3, holidays=[march(5)], extra_sessions=[march(8)]
    )


def test_a_range_gives_each_day_its_own_result(database, standin, instance, webhook, home):
    standin.market.actions.append(Action("FAKE0001", march(11), "Dividend - Rs 2 Per Share"))
    result = load_days(instance, march(2), march(15))
    assert result.success and not failed_checks(result)
    days = [str(day) for day in days_in(march(2), march(15))]
    assert check_results(instance, "market_bars", "ohlc_range") == dict.fromkeys(days, True)
    shown = dict(materializations(instance, "market_bars"))
    assert [shown[f"2025-03-0{n}"]["day"] for n in (5, 8)] == ["market closed", "session"]
    assert shown["2025-03-08"]["bars"] == shown["2025-03-08"]["delivery_rows_accepted"] == 3
    assert len(nse.read_bars("FAKE0001", adjust="total")) == 10
    assert "</html>" in (home / "report.html").read_text(encoding="utf-8")
    assert [(told["event"], told["last_session"]) for told in webhook] == [
        ("success", "2025-03-14")
    ]


def test_a_missing_session_fails_its_weekday_until_the_night_fills_it(standin, instance, webhook):
    standin.withhold(march(10))
    result = load_days(instance, march(3), march(14))
    assert result.success and list(failed_checks(result)) == [("missing_session", "2025-03-10")]
    assert [told["event"] for told in webhook] == ["check_failed"]

    standin.publish(march(10))
    standin.market.companies[2] = standin.market.companies[2]._replace(series="SM")
    assert run_job(instance, "nightly_upkeep").success
    assert not nse.status().missing_sessions
    assert instance.get_dynamic_partitions("instruments") == ["FAKE0001", "FAKE0002", "FAKE0003"]
    verdicts = [shown["verdict"] for _, shown in materializations(instance, "quality_report")]
    assert verdicts == ["failed", "passed"]


def test_a_closed_day_beside_days_that_were_never_asked_for_passes(instance):
    load_days(instance, march(3), march(3))
    assert not failed_checks(load_days(instance, march(9), march(11)))


def test_a_bad_file_fails_only_its_own_day(standin, instance):
    for path in (writers.udiff_path(march(14)), writers.full_path(march(14))):
        standin.script(path, Answer(200, b"<html>Try later</html>"))
    result = load_days(instance, march(12), march(14))
    assert result.success and list(failed_checks(result)) == [("missing_session", "2025-03-14")]
    assert not failed_checks(load_days(instance, march(14), march(14)))


def test_a_block_stops_the_run_and_a_retry_asks_only_for_the_rest(standin, instance):
    standin.script(writers.udiff_path(march(11)), 403)
    assert "HTTP_403" in failure(load_days(instance, march(10), march(14))).message
    assert standin.log[-1].status == 403
    assert load_days(instance, march(10), march(14)).success
    assert len(standin.requests(writers.udiff_path(march(14)))) == 1 and nse.status().bars == 15
