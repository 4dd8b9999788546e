"""Each day's shares in issue. A corrected figure is a second row, from a later load."""

import sqlalchemy as sa

from nse_pipeline.store.tables.columns import Day, Money, Symbol, table

market_caps = table(
    "market_caps",
    key="symbol date load_id",
    symbol=Symbol,
    date=Day,
    shares=sa.BigInteger,
    face_value=Money,
    market_cap=Money,
    line=sa.Integer,
    load_id=sa.Integer,
)
