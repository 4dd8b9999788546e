"""The days that are loaded."""

import sqlalchemy as sa

from nse_pipeline.store.tables.columns import Symbol, table

sessions = table(
    "sessions",
    key="day",
    optional="follows",
    day=sa.Date,
    rows=sa.Integer,
    follows=sa.Date,
    load_id=sa.Integer,
    whole=sa.Boolean,
)
day_files = table(
    "day_files",
    key="day dataset load_id",
    day=sa.Date,
    load_id=sa.Integer,
    dataset=sa.Text,
    bars=sa.Integer,
)
windows = table(
    "windows",
    key="load_id symbol",
    load_id=sa.Integer,
    symbol=Symbol,
    held_on=sa.Date,
    start=sa.Date,
    end=sa.Date,
    asked_on=sa.Date,
    all_series=sa.Boolean,
)
