"""Puts the definitions together. This reads the settings, but neither the database nor NSE."""

import dagster as dg

from nse_pipeline.orchestration.defs import automation, instrument, jobs, market, report, upkeep
from nse_pipeline.orchestration.defs.references import References
from nse_pipeline.settings import Settings


def definitions() -> dg.Definitions:
    settings = Settings()
    executor = dg.in_process_executor  # a process for each step would take longer than the steps
    if settings.broker_url:
        from nse_pipeline.orchestration.runtime.celery_executor import on_workers as executor

    return dg.Definitions(
        assets=dg.load_assets_from_modules([instrument, market, report, upkeep]),
        jobs=[
            jobs.populate_daily_bars,
            jobs.load_market,
            jobs.sync_watchlist,
            jobs.nightly_upkeep,
            jobs.write_report,
        ],
        sensors=automation.sensors(settings.poll_seconds),
        schedules=[automation.nightly_schedule],
        resources={"io_manager": References()},
        executor=executor,
    )
