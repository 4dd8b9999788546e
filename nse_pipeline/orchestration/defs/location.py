"""Puts the definitions together. This reads the settings, but neither the database nor NSE."""

import dagster as dg

from nse_pipeline.orchestration.defs import (
    access,
    automation,
    instrument,
    jobs,
    market,
    report,
    upkeep,
)
from nse_pipeline.orchestration.defs.alerts import failure_sensor
from nse_pipeline.orchestration.defs.mirror import mirror_sensor, show_loads
from nse_pipeline.orchestration.defs.resources import PipelineSettings, References
from nse_pipeline.orchestration.private import log_interrupts_briefly
from nse_pipeline.settings import Settings

log_interrupts_briefly()  # here, since each run's process imports this


def definitions() -> dg.Definitions:
    settings = Settings()
    executor = dg.in_process_executor  # a process for each step would take longer than the steps
    if settings.broker_url:
        from nse_pipeline.orchestration.runtime.celery_executor import on_workers as executor

    mirror = dg.sensor(
        jobs=[show_loads, jobs.load_market, jobs.populate_daily_bars],
        description=mirror_sensor.__doc__,
        minimum_interval_seconds=min(settings.poll_seconds, 10),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )(mirror_sensor)
    return dg.Definitions(
        assets=[
            market.market_assets(settings),
            *dg.load_assets_from_modules([access, instrument, report, upkeep]),
        ],
        jobs=[
            jobs.populate_daily_bars,
            jobs.load_market,
            jobs.sync_watchlist,
            jobs.nightly_upkeep,
            jobs.write_report,
            jobs.end_pause,
            show_loads,
        ],
        sensors=[*automation.sensors(settings.poll_seconds), mirror, failure_sensor],
        schedules=[automation.nightly_schedule],
        resources={"settings": PipelineSettings.configure_at_launch(), "io_manager": References()},
        executor=executor,
    )
