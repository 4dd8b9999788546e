"""Corporate actions, and the dates that they cover."""

import sqlalchemy as sa

from nse_pipeline.store.tables.columns import Moment, Symbol, table

actions = table(
    "actions",
    key="ex_date load_id line",
    optional="face_value factor retired_by",
    segment=sa.Text,
    symbol=Symbol,
    ex_date=sa.Date,
    text=sa.Text,
    face_value=sa.Text,
    factor=sa.Text,
    line=sa.Integer,
    known_at=Moment,
    load_id=sa.Integer,
    retired_by=sa.Integer,
)
action_coverage = table(
    "action_coverage",
    key="load_id segment symbol",
    load_id=sa.Integer,
    segment=sa.Text,
    symbol=Symbol,
    start=sa.Date,
    end=sa.Date,
    known_at=Moment,
    fetched=sa.Boolean,
)
