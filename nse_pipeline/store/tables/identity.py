"""The facts about who held each symbol."""

import sqlalchemy as sa

from nse_pipeline.store.tables.columns import Day, Money, Symbol, table

sightings = table(
    "sightings",
    key="symbol isin sme assumed",
    optional="prev_close close",
    symbol=Symbol,
    isin=sa.Text,
    sme=sa.Boolean,
    first=Day,
    last=Day,
    shared=sa.Boolean,
    assumed=sa.Boolean,
    load_id=sa.Integer,
    prev_close=Money,
    close=Money,
    series=sa.Text,
)
sa.Index("sightings_by_close", sightings.c.close)
sa.Index("sightings_by_prev_close", sightings.c.prev_close)
renames = table(
    "renames", key="old new date", old=Symbol, new=Symbol, date=sa.Date, load_id=sa.Integer
)
listings = table(
    "listings",
    key="load_id symbol",
    optional="listed_on dated",
    load_id=sa.Integer,
    symbol=Symbol,
    isin=sa.Text,
    name=sa.Text,
    sme=sa.Boolean,
    listed_on=sa.Date,
    dated=sa.Date,
)
listed_symbols = table(
    "listed_symbols",
    key="load_id board",
    load_id=sa.Integer,
    board=sa.Text,
    dated=sa.Date,
    fetched=sa.Boolean,
    symbols=sa.Text,
)
namings = table(
    "namings",
    key="symbol name with_bars",
    symbol=Symbol,
    name=sa.Text,
    with_bars=sa.Boolean,  # kept apart, since files with no bars are withdrawn apart
    date=sa.Date,
    load_id=sa.Integer,
)
decisions = table(
    "decisions",
    key="load_id old new date",
    load_id=sa.Integer,
    old=Symbol,
    new=Symbol,
    joined=sa.Boolean,
    date=sa.Date,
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

# Derived from the facts after each load, for the views.
symbols = table(
    "symbols",
    key="symbol valid_from",
    symbol=Symbol,
    valid_from=Day,
    valid_until=Day,
    instrument=Symbol,
)
profiles = table(
    "profiles",
    key="symbol",
    optional="name isin successor industry",
    symbol=Symbol,
    name=sa.Text,
    isin=sa.Text,
    kind=sa.Text,
    former_symbols=sa.Text,
    status=sa.Text,
    successor=Symbol,
    industry=sa.Text,
    listed=sa.Boolean,
)
