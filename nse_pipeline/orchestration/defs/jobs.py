"""The jobs: which assets are made together."""

import dagster as dg

populate_daily_bars = dg.define_asset_job(
    "populate_daily_bars",
    ["instrument_csv", "instrument_bars"],
    description="Start here: one instrument's last 30 days, or any window of that length.",
)
load_market = dg.define_asset_job(
    "load_market",
    ["market_files", "market_bars", "corporate_actions", "quality_report"],
    description="Every share, for a day or a range of days.",
)
sync_watchlist = dg.define_asset_job(
    "sync_watchlist",
    ["watchlist_bars"],
    description="Brings the watchlist up to date.",
)
nightly_upkeep = dg.define_asset_job(
    "nightly_upkeep",
    ["listed_shares", "symbol_changes", "corporate_actions", "open_gaps"],
    description="Refreshes the lists and corporate actions, and retries missing sessions.",
)
write_report = dg.define_asset_job(
    "write_report", ["quality_report"], description="Writes report.html into the home."
)
