"""The facts about who held each symbol."""

import sqlalchemy as sa

from nse_pipeline.store.tables.columns import Day, Symbol, table

sightings = table(
    "sightings",
    key="symbol isin sme assumed",
    symbol=Symbol,
    isin=sa.Text,
    sme=sa.Boolean,
    first=Day,
    last=Day,
    shared=sa.Boolean,
    assumed=sa.Boolean,
    load_id=sa.Integer,
)
renames = table(
    "renames", key="old new date", old=Symbol, new=Symbol, date=sa.Date, load_id=sa.Integer
)
listings = table(
    "listings",
    key="load_id symbol",
    optional="listed_on",
    load_id=sa.Integer,
    symbol=Symbol,
    isin=sa.Text,
    name=sa.Text,
    sme=sa.Boolean,
    listed_on=sa.Date,
)
global_ids = table(
    "global_ids",
    key="load_id",
    load_id=sa.Integer,
    id=sa.Text,
    issuer=sa.Text,
    symbol=Symbol,
    date=sa.Date,
)
# Derived from the four tables above, for the daily_bars view.
symbols = table(
    "symbols",
    key="symbol valid_from",
    symbol=Symbol,
    valid_from=Day,
    valid_until=Day,
    instrument=Symbol,
)
