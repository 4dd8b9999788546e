"""Sensors and the schedule. Each is off until the user turns it on."""

from datetime import timedelta
from hashlib import sha256

import dagster as dg

from nse_pipeline.domain.days import DAY, INDIA, now, today
from nse_pipeline.domain.planning import windows_over
from nse_pipeline.errors import TransportError
from nse_pipeline.ingest.blocks import pause_reason
from nse_pipeline.ingest.home import Home
from nse_pipeline.orchestration.defs import jobs, metadata
from nse_pipeline.orchestration.defs.history import unfinished_runs
from nse_pipeline.orchestration.defs.partitions import DAYS_IN_A_RUN, RANGE_TAGS
from nse_pipeline.orchestration.defs.publication import newly_published, wanted_days
from nse_pipeline.sources.webhook import notify
from nse_pipeline.store import ledger

Decision = dg.SkipReason | dg.RunRequest | list[dg.RunRequest]

_BROKEN_LOADS = dg.RunsFilter(
    job_name=jobs.load_market.name,
    statuses=[dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED],
)


def market_sensor(context: dg.SensorEvaluationContext) -> Decision:
    """Loads each day once NSE publishes it. Once a day it also catches up, and rechecks."""
    with Home() as home:
        if reason := _wait(context, home, jobs.load_market.name):
            return dg.SkipReason(reason)
        # Looking here, not in a run, keeps "not yet" out of the run history.
        try:
            found = newly_published(home)
        except TransportError as error:
            if reason := pause_reason(home):
                notify(home.settings, "run_failed", reason, failure_reason=error.reason)
            return dg.SkipReason(reason or f"{error.reason}: {error.message}")
        daily_round = context.cursor != str(today())
        if not (found or daily_round):
            return dg.SkipReason("NSE has published nothing new.")
        context.update_cursor(str(today()))
        end = today() if found and found.start == today() else today() - DAY
        # Dagster runs a key once. The same file gets a new one only after a run that broke off.
        broken = context.instance.get_runs_count(_BROKEN_LOADS)
        cause = f"{today()} {found.sha256[:12] if found else 'round'} {broken}"
        return [
            dg.RunRequest(
                f"{first} {last} {cause}",
                tags=dict(zip(RANGE_TAGS, (str(first), str(last)), strict=True)),
            )
            for first, last in windows_over(wanted_days(home, end, daily_round), DAYS_IN_A_RUN)
        ]


def watchlist_sensor(context: dg.SensorEvaluationContext) -> Decision:
    """Syncs `NSE_PIPELINE_WATCHLIST` after 19:00 in India, and after 07:00 for what came late."""
    with Home() as home:
        if not (names := home.settings.watchlist):
            return dg.SkipReason("The watchlist is empty. Set NSE_PIPELINE_WATCHLIST.")
        if reason := _wait(context, home, jobs.sync_watchlist.name):
            return dg.SkipReason(reason)
    moment = now().astimezone(INDIA) - timedelta(hours=7)
    turn = f"{moment.date()} {moment.hour // 12} {sha256(str(names).encode()).hexdigest()[:8]}"
    if context.cursor == turn:
        return dg.SkipReason("The next sync is after 07:00 or 19:00 in India.")
    context.update_cursor(turn)
    return dg.RunRequest(turn)


def report_sensor(context: dg.SensorEvaluationContext) -> Decision:
    """Writes the report after a load that did not: a click, a backfill or the command line."""
    if unfinished_runs(context.instance):
        return dg.SkipReason("A run is in progress.")
    event = context.instance.get_latest_materialization_event(dg.AssetKey("quality_report"))
    report = event and event.asset_materialization
    seen = report and report.metadata.get(metadata.VERSION)
    with Home() as home, home.database.read() as connection:
        loads = ledger.loads_after(connection, int(str(seen.value)) if seen else 0)
    if stored := [load.id for load in loads if not load.failure_reason]:
        return dg.RunRequest(str(stored[-1]))
    return dg.SkipReason("Nothing was loaded since the last report.")


@dg.schedule(job=jobs.nightly_upkeep, cron_schedule="0 2 * * *", execution_timezone="Asia/Kolkata")
def nightly_schedule() -> Decision:
    """Refreshes the lists and corporate actions, and retries missing sessions."""
    with Home() as home:
        reason = pause_reason(home)
    return dg.SkipReason(reason) if reason else dg.RunRequest()


def sensors(poll_seconds: int) -> list[dg.SensorDefinition]:
    return [
        dg.sensor(job=job, minimum_interval_seconds=seconds, description=decide.__doc__)(decide)
        for decide, job, seconds in (
            (market_sensor, jobs.load_market, poll_seconds),
            (watchlist_sensor, jobs.sync_watchlist, poll_seconds),
            (report_sensor, jobs.write_report, min(poll_seconds, 60)),
        )
    ]


def _wait(context: dg.SensorEvaluationContext, home: Home, job: str) -> str | None:
    busy = any(run.job_name == job for run in unfinished_runs(context.instance))
    return pause_reason(home) or (f"A run of {job} is in progress." if busy else None)
