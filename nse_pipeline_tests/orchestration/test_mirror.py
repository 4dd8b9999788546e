from datetime import date

import dagster as dg

import nse_pipeline as nse
from nse_pipeline.ingest.home import Home
from nse_pipeline.orchestration.defs.mirror import Mirror
from nse_pipeline.standin import Market, bar, invent_market, writers
from nse_pipeline_tests.orchestration.runs import (
    ago,
    check_results,
    load_days,
    materializations,
    populate,
)


def mirror(instance):
    """As at a start of the UI."""
    fresh = Mirror(instance, Home())
    while fresh.step():
        pass


def partitions(instance, asset):
    return sorted(partition for partition, _ in materializations(instance, asset))


def test_a_fetch_and_an_import_show_once_with_chart_and_checks(market, instance, tmp_path):
    nse.populate_daily_bars("fake0001.ns")
    download = tmp_path / "download.csv"
    download.write_bytes(writers.history_csv(market.history("FAKE0002", ago(9), ago(1))))
    nse.import_files([download])
    mirror(instance)
    mirror(instance)
    both = ["FAKE0001", "FAKE0002"]
    assert sorted(instance.get_dynamic_partitions("instruments")) == both
    assert partitions(instance, "instrument_bars") == both
    assert partitions(instance, "instrument_csv") == ["FAKE0001"]
    assert all("chart" in shown for _, shown in materializations(instance, "instrument_bars"))
    assert check_results(instance, "instrument_bars", "ohlc_range") == dict.fromkeys(both, True)


def test_a_second_fetch_replaces_the_first_ones_check_results(standin, instance):
    for low, passed in ((101, False), (99, True)):
        standin.market = Market.of([bar("TCS", ago(1), 100, high=102, low=low)])
        nse.populate_daily_bars("TCS")
        mirror(instance)
        assert check_results(instance, "instrument_bars", "ohlc_range") == {"TCS": passed}


def test_a_sync_shows_its_sessions_and_the_days_proved_closed(standin, instance, monkeypatch):
    monkeypatch.setattr("nse_pipeline.orchestration.defs.mirror._DAYS_AT_ONCE", 2)
    standin.market = invent_market("2025-03-06", "2025-03-12", shares=3)
    standin.withhold(date(2025, 3, 11))
    nse.sync(start="2025-03-06", end="2025-03-12")
    Mirror(instance, Home()).step()  # the UI is stopped part-way
    assert partitions(instance, "market_bars") == ["2025-03-10", "2025-03-12"]
    mirror(instance)
    days = [f"2025-03-{day:02}" for day in (6, 7, 8, 9, 10, 12)]
    assert partitions(instance, "market_bars") == partitions(instance, "market_files") == days


def test_an_old_day_that_is_shown_again_keeps_a_check_result(standin, instance):
    standin.market = invent_market("2025-03-06", "2025-04-15", shares=3)
    load_days(instance, date(2025, 3, 7), date(2025, 3, 8))
    nse.sync(start="2025-03-10", end="2025-04-15")  # which proves that Saturday closed
    mirror(instance)
    saturday = dg.AssetRecordsFilter(dg.AssetKey("market_bars"), asset_partitions=["2025-03-08"])
    [latest] = instance.fetch_materializations(saturday, 1).records
    assert latest.asset_materialization.metadata["day"].value == "market closed"
    key = dg.AssetCheckKey(dg.AssetKey("market_bars"), "ohlc_range")
    history = instance.event_log_storage.get_asset_check_execution_history(key, 100)
    assert latest.storage_id in {
        r.evaluation.target_materialization_data.storage_id for r in history
    }


def test_what_a_run_reported_is_not_shown_twice(market, instance):
    populate(instance, market.companies[0].isin)
    load_days(instance, ago(2), ago(1))
    mirror(instance)
    assert partitions(instance, "instrument_bars") == [market.companies[0].isin]
    assert partitions(instance, "market_bars") == [str(ago(2)), str(ago(1))]


def test_a_partition_waits_while_a_run_is_at_work_on_it(market, instance):
    tags = {"dagster/partition": "FAKE0001"}
    run = instance.add_run(dg.DagsterRun("job", tags=tags, status=dg.DagsterRunStatus.STARTING))
    for symbol in ("FAKE0001", "FAKE0002"):
        nse.populate_daily_bars(symbol)
    mirror(instance)
    assert partitions(instance, "instrument_bars") == ["FAKE0002"]
    instance.report_run_failed(run)
    mirror(instance)
    assert partitions(instance, "instrument_bars") == ["FAKE0001", "FAKE0002"]
