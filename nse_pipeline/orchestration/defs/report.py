"""The quality report, as an asset."""

import dagster as dg

from nse_pipeline.domain.days import DAY, today
from nse_pipeline.ingest.home import Home
from nse_pipeline.orchestration.defs import metadata
from nse_pipeline.orchestration.defs.steps import working
from nse_pipeline.quality.checks import check
from nse_pipeline.quality.report import write_report
from nse_pipeline.store import ledger

_REACH = 92 * DAY  # so that it costs the same on thirty years as on one


@dg.asset(deps=["market_bars"])
def quality_report(context: dg.AssetExecutionContext) -> None:
    """`report.html` in the home: the verdict on the newest three months of stored bars."""
    with working(context) as home:
        context.add_asset_metadata(_write(home))


def report_after(context: dg.AssetExecutionContext, home: Home) -> None:
    """For the loads that many users never make. As dependencies, the UI would warn of each."""
    context.log_event(dg.AssetMaterialization(quality_report.key, metadata=_write(home)))


def _write(home: Home) -> metadata.Metadata:
    with home.database.read() as connection:
        last_load = ledger.last_load_id(connection)
    ends = [found.traded[1] for found in home.directory().instruments if found.traded]
    result = check(None, max(ends, default=today()) - _REACH, settings=home.settings)
    path = home.settings.home / "report.html"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_report(result, path, home.settings)
    return {
        "verdict": "passed" if result.passed else "failed",
        "path": dg.MetadataValue.path(path),
        "bars": result.bars,
        "last_load": last_load,
        "findings": metadata.findings_table(result.findings),
    }
