"""Runs jobs in this process, and reads what they leave in the instance."""

from functools import cache

import dagster as dg

from nse_pipeline.domain.days import DAY, days_in, today
from nse_pipeline.orchestration.defs.location import definitions
from nse_pipeline.orchestration.defs.partitions import RANGE_TAGS
from nse_pipeline.standin import invent_market


def ago(days):
    return today() - days * DAY


def recent_market():
    """Trades on every day, so that no test depends on today's weekday."""
    return invent_market(ago(40), today(), shares=3, extra_sessions=days_in(ago(40), today()))


@cache
def defs():
    return definitions()


def run_job(instance, name, **options):
    job = defs().resolve_job_def(name)
    return job.execute_in_process(instance=instance, raise_on_error=False, **options)


def populate(instance, key, only=None, **config):
    instance.add_dynamic_partitions("instruments", [key])
    config = {name: str(value) for name, value in config.items()}
    return run_job(
        instance,
        "populate_daily_bars",
        partition_key=key,
        run_config={"ops": {"instrument_csv": {"config": config}}} if config else None,
        asset_selection=only and [dg.AssetKey(only)],
    )


def load_days(instance, start, end, **tags):
    days = dict(zip(RANGE_TAGS, (str(start), str(end)), strict=True))
    return run_job(instance, "load_market", tags=days | tags)


def materializations(instance, asset):
    """Oldest first, as (partition, metadata)."""
    records = instance.fetch_materializations(dg.AssetKey(asset), 10_000, ascending=True).records
    return [
        (r.partition_key, {n: v.value for n, v in r.asset_materialization.metadata.items()})
        for r in records
    ]


def check_results(instance, asset, name):
    """Whether the check last passed, by partition."""
    key = dg.AssetCheckKey(dg.AssetKey(asset), name)
    history = instance.event_log_storage.get_asset_check_execution_history(key, 10_000)
    done = [record for record in reversed(history) if record.status.value != "PLANNED"]
    return {record.partition: record.status.value == "SUCCEEDED" for record in done}


def failed_checks(result):
    evaluations = result.get_asset_check_evaluations()
    return {(e.check_name, e.partition): e for e in evaluations if not e.passed}


def failure(result):
    return result.get_step_failure_events()[0].step_failure_data.error
