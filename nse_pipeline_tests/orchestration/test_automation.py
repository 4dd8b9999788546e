import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

import nse_pipeline as nse
from nse_pipeline.domain.days import DAY, now
from nse_pipeline.ingest.home import Home
from nse_pipeline.orchestration.defs.partitions import RANGE_TAGS
from nse_pipeline.standin import HISTORY, writers
from nse_pipeline.store import reminders
from nse_pipeline_tests.orchestration.runs import (
    Sensor,
    ago,
    defs,
    failure,
    load_days,
    materializations,
    populate,
)

pytestmark = pytest.mark.usefixtures("market")


def days_of(requests):
    return [tuple(request.tags[name] for name in RANGE_TAGS) for request in requests]


def test_the_sensor_catches_up_and_then_loads_each_file_as_it_appears(standin, instance):
    nse.sync(start=ago(12), end=ago(9))
    standin.withhold(ago(0))
    sensor = Sensor(instance, "market_sensor")
    assert days_of(sensor.tick()) == [(str(ago(8)), str(ago(1)))]
    assert nse.status().last_bar == ago(1)
    assert sensor.tick() == "NSE has published nothing new."

    standin.publish(ago(0))
    standin.script(writers.full_path(ago(0)), 404)
    assert days_of(sensor.tick()) == [(str(ago(0)), str(ago(0)))]
    assert len(nse.read_bars("FAKE0001", adjust="splits")) == 13
    assert not nse.status(ago(0)).required_day_is_in

    sensor.tick()
    assert nse.status(ago(0)).required_day_is_in
    asked = len(standin.log)
    assert sensor.tick() == "NSE has published nothing new."
    assert len(standin.log) == asked and len(instance.get_runs()) == 3


def test_a_day_whose_run_was_cut_short_is_loaded_at_the_next_look(instance):
    nse.sync(start=ago(2), end=ago(1))
    sensor = Sensor(instance, "market_sensor")
    for status in (dg.DagsterRunStatus.CANCELED, dg.DagsterRunStatus.FAILURE, None):
        sensor.tick(status)
    assert nse.status(ago(0)).required_day_is_in


def test_the_daily_round_rechecks_recent_days_and_takes_late_delivery(standin, instance):
    standin.script(writers.full_path(ago(6)), 404)
    nse.sync(start=ago(8))
    standin.log.clear()
    Sensor(instance, "market_sensor").tick()
    assert nse.status(ago(6)).required_day_is_in
    assert {r.path for r in standin.requests("*.zip")} == {
        writers.udiff_path(ago(n)) for n in range(1, 5)
    }


def test_a_day_that_does_not_come_is_soon_asked_for_seldom(standin, instance):
    nse.sync(start=ago(4), end=ago(2))
    standin.withhold(ago(1), ago(0))
    sensor = Sensor(instance, "market_sensor")
    for _ in range(8):
        sensor.tick()
    assert len(standin.requests(writers.udiff_path(ago(1)))) == 3 and len(instance.get_runs()) == 1


def test_a_block_pauses_unattended_work_for_a_day_but_not_a_click(
    standin, instance, monkeypatch, webhook
):
    monkeypatch.setenv("NSE_PIPELINE_WATCHLIST", "FAKE0001")
    standin.script("*", 403, repeat=True)
    sensor = Sensor(instance, "market_sensor")
    sensor.tick()
    assert [told["failure_reason"] for told in webhook] == ["FILE_HTTP_403"]

    night = defs().resolve_schedule_def("nightly_schedule")
    reasons = [
        sensor.tick(),
        Sensor(instance, "watchlist_sensor").tick(),
        night.evaluate_tick(dg.build_schedule_context(instance)).skip_message,
        failure(load_days(instance, ago(1), ago(1), **{"dagster/sensor_name": "queued"})).message,
    ]
    assert all("Paused until" in reason and "403" in reason for reason in reasons)
    assert len(standin.log) == 1
    assert not populate(instance, "FAKE0001").success and len(standin.log) == 2

    standin.script("*")
    reminders.remember(Home().database, "block", f"{(now() - DAY).isoformat()} NSE said 403.")
    sensor.tick()
    assert sensor.result.success and nse.status().last_block is None


def test_a_backfill_pauses_only_for_a_block_that_came_after_it(standin, instance):
    def launch(name):
        started = now().timestamp()
        instance.add_backfill(
            PartitionBackfill(name, BulkActionStatus.REQUESTED, False, {}, started)
        )
        return lambda: load_days(instance, ago(9), ago(9), **{"dagster/backfill": name})

    standin.script("*", 403)
    earlier = launch("earlier")
    assert "HTTP_403" in failure(earlier()).message
    assert "PAUSED" in failure(earlier()).message
    assert launch("later")().success


def test_the_watchlist_is_synced_once_a_turn_and_when_it_changes(
    standin, instance, monkeypatch, webhook
):
    moment = now()
    monkeypatch.setattr("nse_pipeline.orchestration.defs.automation.now", lambda: moment)
    sensor = Sensor(instance, "watchlist_sensor")
    assert "NSE_PIPELINE_WATCHLIST" in sensor.tick()
    for names, bars in (("FAKE0001", 41), ("FAKE0001, fake0002", 82), ("fake0002", 82)):
        monkeypatch.setenv("NSE_PIPELINE_WATCHLIST", names)
        sensor.tick()
        assert sensor.result.success and nse.status().bars == bars
        assert "The next sync" in sensor.tick()
    told = [(message["event"], message["last_session"]) for message in webhook]
    assert standin.requests(HISTORY) and told == [("success", str(ago(0)))] * 3


def test_the_report_follows_a_load_from_the_command_line(instance, home):
    sensor = Sensor(instance, "report_sensor")
    assert "Nothing was loaded" in sensor.tick()
    nse.populate_daily_bars("FAKE0001")
    sensor.tick()
    assert materializations(instance, "quality_report")[0][1]["bars"] == 30
    assert (home / "report.html").exists() and "Nothing was loaded" in sensor.tick()
