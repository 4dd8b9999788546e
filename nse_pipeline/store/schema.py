"""The tables. A change here needs a migration, which a test enforces."""

from datetime import UTC, date, datetime
from typing import Any

import sqlalchemy as sa

from nse_pipeline.domain.bars import MONEY, PLACES, VALUES
from nse_pipeline.domain.days import day_number, from_number

REVISION = "0001"

# SQLAlchemy's Numeric goes through float on SQLite, so there money is a scaled integer.
Money = sa.Numeric(18, PLACES).with_variant(sa.BigInteger(), "sqlite")
Symbol = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


class Day(sa.TypeDecorator[date]):
    """A DATE, or on SQLite the days since 1970, which is smaller and quicker than text."""

    impl = sa.Date().with_variant(sa.Integer(), "sqlite")
    cache_ok = True

    def process_bind_param(self, value: date | None, dialect: sa.Dialect) -> date | int | None:
        return day_number(value) if value and dialect.name == "sqlite" else value

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> date | None:
        return from_number(value) if isinstance(value, int) else value


class Moment(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


metadata = sa.MetaData()


def _table(name: str, /, key: str, optional: str = "", **columns: Any) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        *(
            sa.Column(column, kind, nullable=column in optional.split(), autoincrement=False)
            for column, kind in columns.items()
        ),
        sa.PrimaryKeyConstraint(*key.split()),
        sqlite_with_rowid=False,
    )


captures = _table(
    "captures",
    key="id",
    optional="final_url http_status start end subject series instrument_id id_issuer currency "
    "day_first",
    id=Symbol,
    kind=sa.Text,
    source=sa.Text,
    retrieved_at=Moment,
    sha256=sa.Text,
    size=sa.BigInteger,
    final_url=sa.Text,
    http_status=sa.Integer,
    start=sa.Date,
    end=sa.Date,
    subject=sa.Text,
    series=sa.Text,
    instrument_id=sa.Text,
    id_issuer=sa.Text,
    currency=sa.Text,
    day_first=sa.Boolean,
)
loads = _table(
    "loads",
    key="id",
    optional="failure_reason first_date last_date",
    id=sa.Integer,
    capture_id=Symbol,
    stored_at=Moment,
    layout=sa.Text,
    failure_reason=sa.Text,
    message=sa.Text,
    symbols=sa.JSON,
    rows_parsed=sa.Integer,
    rows_accepted=sa.Integer,
    rows_set_aside=sa.Integer,
    rows_rejected=sa.Integer,
    rejection_reasons=sa.JSON,
    inserted=sa.Integer,
    revised=sa.Integer,
    unchanged=sa.Integer,
    first_date=sa.Date,
    last_date=sa.Date,
)
rejections = _table(
    "rejections",
    key="load_id line",
    optional="symbol day",
    load_id=sa.Integer,
    line=sa.Integer,
    reason=sa.Text,
    detail=sa.Text,
    symbol=Symbol,
    day=sa.Date,
    impossible=sa.Boolean,
)

_OBSERVATION: dict[str, Any] = {
    "symbol": Symbol,
    "date": Day,
    "series": sa.Text,
    **{name: Money if name in MONEY else sa.BigInteger for name in VALUES},
    "line": sa.Integer,
    "load_id": sa.Integer,
}
_SOMETIMES = "last prev_close vwap volume turnover trades delivery_quantity"
bars = _table(
    "bars", "symbol date", _SOMETIMES, **_OBSERVATION, flags=sa.SmallInteger, sources=sa.Integer
)
observations = _table("observations", "symbol date load_id", _SOMETIMES, **_OBSERVATION)
sessions = _table(
    "sessions",
    key="day",
    optional="follows",
    day=sa.Date,
    price_rows=sa.Integer,
    delivery_rows=sa.Integer,
    follows=sa.Date,
    load_id=sa.Integer,
)
windows = _table(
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

sightings = _table(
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
renames = _table(
    "renames", key="old new date", old=Symbol, new=Symbol, date=sa.Date, load_id=sa.Integer
)
listings = _table(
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
global_ids = _table(
    "global_ids",
    key="load_id",
    load_id=sa.Integer,
    id=sa.Text,
    issuer=sa.Text,
    symbol=Symbol,
    date=sa.Date,
)
# Derived from the four tables above, for the daily_bars view.
symbols = _table(
    "symbols",
    key="symbol valid_from",
    symbol=Symbol,
    valid_from=Day,
    valid_until=Day,
    instrument=Symbol,
)

actions = _table(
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
action_coverage = _table(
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

# The only table that the archive cannot rebuild: a block, or a sync that did not finish.
reminders = _table("reminders", key="name", name=sa.Text, value=sa.Text)

REBUILT = [table for table in metadata.tables.values() if table is not reminders]
