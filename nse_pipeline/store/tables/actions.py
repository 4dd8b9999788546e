"""Corporate actions, and the dates that they cover."""

import sqlalchemy as sa

from nse_pipeline.store.tables.columns import Moment, Symbol, table


class Words(sa.TypeDecorator[tuple[str, ...]]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: tuple[str, ...] | None, dialect: sa.Dialect) -> str:
        return " ".join(value or ())

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> tuple[str, ...]:
        return tuple((value or "").split())


actions = table(
    "actions",
    key="ex_date load_id line",
    optional="face_value factor retired_by first_listed",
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
    source=sa.Text,
    first_listed=sa.Date,
)
action_coverage = table(
    "action_coverage",
    key="load_id segment symbol start kinds",
    load_id=sa.Integer,
    segment=sa.Text,
    symbol=Symbol,
    start=sa.Date,
    end=sa.Date,
    known_at=Moment,
    fetched=sa.Boolean,
    kinds=Words,
    believed=sa.Boolean,
    source=sa.Text,
)
