"""The whole market, one partition a calendar day."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import dagster as dg

from nse_pipeline.domain.days import describe_span
from nse_pipeline.ingest.market import capture_market_days, load_market_days
from nse_pipeline.loading.summary import Failure
from nse_pipeline.loading.upsert import unloaded
from nse_pipeline.orchestration.defs import checks, metadata
from nse_pipeline.orchestration.defs.alerts import tell_errors
from nse_pipeline.orchestration.defs.market_days import CHECKS, check_days, describe_days, events
from nse_pipeline.orchestration.defs.partitions import by_day, in_ranges
from nse_pipeline.orchestration.defs.resources import PipelineSettings
from nse_pipeline.orchestration.defs.steps import working
from nse_pipeline.orchestration.private import expect_many_events, silent_outputs
from nse_pipeline.sources.webhook import notify


@dg.asset(partitions_def=by_day, backfill_policy=in_ranges, group_name="market")
def market_files(context: dg.AssetExecutionContext, settings: PipelineSettings) -> None:
    """NSE's daily files of prices and delivery, archived. Asks only for what a day lacks."""
    days = _days(context)
    expect_many_events(context.instance)
    with working(context, settings, asks_nse=True) as home:
        # Files that an interrupted run or the sensor has archived need not be asked for again.
        held = [c.start for c in unloaded(home) if c.kind in ("prices", "delivery") and c.start]
        if held := sorted(set(held) & set(days)):
            load_market_days(home, held[0], held[-1])
        for day, outcome in capture_market_days(home, days):
            # One bad file must not hold back the other days. Its own day's check fails.
            if isinstance(outcome, Failure):
                context.log.warning(f"{outcome.subject}: {outcome.reason}. {outcome.message}")
                shown = {outcome.subject.split()[-1]: f"{outcome.reason}: {outcome.message}"}
            elif outcome.failure_reason:
                shown = {outcome.capture.kind: "NSE has no such file."}
            else:
                shown = metadata.of_files([outcome])
            context.add_asset_metadata(shown, partition_key=str(day))


@dg.asset(
    partitions_def=by_day,
    backfill_policy=in_ranges,
    group_name="market",
    deps=[market_files],
    check_specs=checks.specs("market_bars", CHECKS, by_day),
)
def market_bars(context: dg.AssetExecutionContext, settings: PipelineSettings) -> Iterator[Any]:
    """Every share's exact, checked bar of the day, from the archived files. Needs no network."""
    days, run_id = _days(context), context.run.run_id
    expect_many_events(context.instance)
    with working(context, settings) as home:
        load_market_days(home, days[0], days[-1])
        version = metadata.store_version(home)
        described, findings = describe_days(home, days), check_days(home, days)
        subject = f"The market of {describe_span(days[0], days[-1])}"
        if not tell_errors(
            home.settings, run_id, subject, (f for fs in findings.values() for f in fs)
        ):
            newest = max((day for day in days if described[day]["bars"]), default=None)
            text = f"{subject} is loaded. Its last session: {newest or 'none'}."
            notify(home.settings, "success", text, run_id=run_id, last_session=newest)
        yield from events(home, context.instance, days, findings, version, ["market_bars"])
    yield from silent_outputs(context.op_execution_context.selected_output_names)


def _days(context: dg.AssetExecutionContext) -> list[date]:
    return sorted(map(date.fromisoformat, context.partition_keys))
