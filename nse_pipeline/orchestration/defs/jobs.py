"""The jobs: which assets are made together."""

import dagster as dg

_group = dg.AssetSelection.groups

populate_daily_bars = dg.define_asset_job(
    "populate_daily_bars",
    _group("one_share"),
    description="Start here: one share's last 30 days. Its symbol, such as TCS, is the partition.",
)
load_market = dg.define_asset_job(
    "load_market",
    _group("market"),
    description="Every share, for a day or a range of days.",
)
sync_watchlist = dg.define_asset_job(
    "sync_watchlist", ["watchlist_bars"], description="Brings the watchlist up to date."
)
nightly_upkeep = dg.define_asset_job(
    "nightly_upkeep",
    _group("lists") | dg.AssetSelection.assets("corporate_actions", "open_gaps"),
    description="Refreshes the lists and corporate actions, and retries missing sessions.",
)
write_report = dg.define_asset_job(
    "write_report", ["quality_report"], description="Checks the newest year, and writes its report."
)
end_pause = dg.define_asset_job(
    "end_pause", ["nse_access"], description="Tries NSE once. A good reply ends a pause."
)
