"""The assets with no partitions: lists, corporate actions, the watchlist and open gaps."""

from collections.abc import Sequence

import dagster as dg

from nse_pipeline.domain.days import DAY, days_in, today
from nse_pipeline.domain.identity import Listing, Rename
from nse_pipeline.errors import NsePipelineError, UsageError
from nse_pipeline.ingest.actions import sync_actions
from nse_pipeline.ingest.lists import current_list
from nse_pipeline.ingest.market import market_plan, sync_market_days
from nse_pipeline.ingest.sync import sync
from nse_pipeline.loading.loader import Loader
from nse_pipeline.loading.summary import Failure, Summary
from nse_pipeline.orchestration.defs import metadata
from nse_pipeline.orchestration.defs.alerts import tell_errors
from nse_pipeline.orchestration.defs.partitions import INSTRUMENTS
from nse_pipeline.orchestration.defs.report import report_after
from nse_pipeline.orchestration.defs.resources import PipelineSettings
from nse_pipeline.orchestration.defs.steps import working
from nse_pipeline.quality.checks import check
from nse_pipeline.sources.webhook import notify

_GAPS_A_NIGHT = 20


@dg.asset(group_name="upkeep")
def listed_shares(context: dg.AssetExecutionContext, settings: PipelineSettings) -> None:
    """Today's main-board and SME shares. Each is then offered as an instrument partition."""
    with working(context, settings, asks_nse=True) as home:
        for board in ("main", "sme"):
            listings = current_list(home, "listing", board, refresh=True).of(Listing)
            symbols = sorted({listing.symbol for listing in listings})
            context.instance.add_dynamic_partitions(INSTRUMENTS, symbols)
            context.add_asset_metadata({f"{board}_shares": len(symbols)})


@dg.asset(group_name="upkeep")
def symbol_changes(context: dg.AssetExecutionContext, settings: PipelineSettings) -> None:
    """NSE's list of renames, which joins a share's history across its symbols."""
    with working(context, settings, asks_nse=True) as home:
        renames = current_list(home, "renames", "renames", refresh=True).of(Rename)
        context.add_asset_metadata({"renames": len(renames)})


@dg.asset(deps=["market_bars"], group_name="market")
def corporate_actions(context: dg.AssetExecutionContext, settings: PipelineSettings) -> None:
    """Splits, bonuses, rights and dividends for all stored days. Adjusted prices need them."""
    with working(context, settings, asks_nse=True) as home:
        loads, failures = sync_actions(home)
        _raise_first(failures)
        rows = sum(load.rows_accepted for load in loads)
        context.add_asset_metadata({"replies": len(loads), "actions": rows})


@dg.asset(group_name="upkeep")
def watchlist_bars(context: dg.AssetExecutionContext, settings: PipelineSettings) -> None:
    """Brings the instruments in `NSE_PIPELINE_WATCHLIST` up to date, with their actions."""
    with working(context, settings, asks_nse=True) as home:
        given, run_id = home.settings, context.run.run_id
        if not given.watchlist:
            raise UsageError("NO_WATCHLIST", "Set NSE_PIPELINE_WATCHLIST, such as TCS,INFY.")
        result = sync(given.watchlist, settings=given)
        _raise_first(result.failures)
        context.add_asset_metadata(metadata.of_summary(result))
        report_after(context, home)
        found = check(given.watchlist, today() - 7 * DAY, settings=given).findings
        if not tell_errors(given, run_id, "The watchlist", found):
            text = f"The watchlist is up to date: {result.inserted} new bars."
            watched = map(home.directory(given.watchlist).get, given.watchlist)
            newest = max((w.traded[1] for w in watched if w and w.traded), default=None)
            notify(given, "success", text, run_id=run_id, last_session=newest)


@dg.asset(group_name="upkeep")
def open_gaps(context: dg.AssetExecutionContext, settings: PipelineSettings) -> None:
    """Asks again for the market's missing sessions. A longer hole needs a backfill."""
    with working(context, settings, asks_nse=True) as home:
        gaps = market_plan(home).lost_gaps[-_GAPS_A_NIGHT:]
        days = [day for gap in gaps for day in days_in(*gap)]
        with Loader(home) as loader:
            summary = Summary(
                failures=sync_market_days(home, loader, days, False, context.log.debug)
            )
        _raise_first(summary.failures)
        summary.count(loader.loads)
        left = len(market_plan(home).calendar.gaps())
        context.add_asset_metadata({"gaps_left": left, **metadata.of_summary(summary)})
        report_after(context, home)


def _raise_first(failures: Sequence[Failure]) -> None:
    if failures:
        causes = " ".join(f"{failure.subject}: {failure.message}" for failure in failures[:10])
        raise NsePipelineError(failures[0].reason, causes)
