"""The first format. Once released it never changes: a new schema is a new migration."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

MONEY = sa.Numeric(18, 4).with_variant(sa.BigInteger(), "sqlite")
SYMBOL = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
DAY = sa.Date().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def create(table: str, key: str, *columns: tuple[str, Any]) -> None:
    """A name that ends in ? may be null."""
    op.create_table(
        table,
        *(
            sa.Column(name.rstrip("?"), kind, nullable=name.endswith("?"), autoincrement=False)
            for names, kind in columns
            for name in names.split()
        ),
        sa.PrimaryKeyConstraint(*key.split()),
        sqlite_with_rowid=False,
    )


def upgrade() -> None:
    create(
        "captures",
        "id",
        ("id", SYMBOL),
        ("kind source", sa.Text),
        ("retrieved_at", TIME),
        ("sha256", sa.Text),
        ("size", sa.BigInteger),
        ("final_url?", sa.Text),
        ("http_status?", sa.Integer),
        ("start? end?", sa.Date),
        ("subject? series? instrument_id? id_issuer? currency?", sa.Text),
        ("day_first?", sa.Boolean),
    )
    create(
        "loads",
        "id",
        ("id", sa.Integer),
        ("capture_id", SYMBOL),
        ("stored_at", TIME),
        ("layout failure_reason? message", sa.Text),
        ("symbols", sa.JSON),
        ("rows_parsed rows_accepted rows_set_aside rows_rejected", sa.Integer),
        ("rejection_reasons", sa.JSON),
        ("inserted revised unchanged", sa.Integer),
        ("first_date? last_date?", sa.Date),
    )
    create(
        "rejections",
        "load_id line",
        ("load_id line", sa.Integer),
        ("reason detail", sa.Text),
        ("symbol?", SYMBOL),
        ("day?", sa.Date),
        ("impossible", sa.Boolean),
    )
    create(
        "bars",
        "symbol date",
        ("symbol", SYMBOL),
        ("date", DAY),
        ("series", sa.Text),
        ("open high low close last? prev_close? vwap?", MONEY),
        ("volume?", sa.BigInteger),
        ("turnover?", MONEY),
        ("trades? delivery_quantity?", sa.BigInteger),
        ("line load_id", sa.Integer),
        ("flags", sa.SmallInteger),
        ("sources", sa.Integer),
    )
    create(
        "observations",
        "symbol date load_id",
        ("symbol", SYMBOL),
        ("date", DAY),
        ("series", sa.Text),
        ("open high low close last? prev_close? vwap?", MONEY),
        ("volume?", sa.BigInteger),
        ("turnover?", MONEY),
        ("trades? delivery_quantity?", sa.BigInteger),
        ("line load_id", sa.Integer),
    )
    create(
        "sessions",
        "day",
        ("day", sa.Date),
        ("price_rows delivery_rows", sa.Integer),
        ("follows?", sa.Date),
        ("load_id", sa.Integer),
    )
    create(
        "windows",
        "load_id symbol",
        ("load_id", sa.Integer),
        ("symbol", SYMBOL),
        ("held_on start end asked_on", sa.Date),
        ("all_series", sa.Boolean),
    )
    create(
        "sightings",
        "symbol isin sme assumed",
        ("symbol", SYMBOL),
        ("isin", sa.Text),
        ("sme", sa.Boolean),
        ("first last", DAY),
        ("shared assumed", sa.Boolean),
        ("load_id", sa.Integer),
    )
    create(
        "renames", "old new date", ("old new", SYMBOL), ("date", sa.Date), ("load_id", sa.Integer)
    )
    create(
        "listings",
        "load_id symbol",
        ("load_id", sa.Integer),
        ("symbol", SYMBOL),
        ("isin name", sa.Text),
        ("sme", sa.Boolean),
        ("listed_on?", sa.Date),
    )
    create(
        "global_ids",
        "load_id",
        ("load_id", sa.Integer),
        ("id issuer", sa.Text),
        ("symbol", SYMBOL),
        ("date", sa.Date),
    )
    create(
        "symbols",
        "symbol valid_from",
        ("symbol", SYMBOL),
        ("valid_from valid_until", DAY),
        ("instrument", SYMBOL),
    )
    create(
        "actions",
        "ex_date load_id line",
        ("segment", sa.Text),
        ("symbol", SYMBOL),
        ("ex_date", sa.Date),
        ("text face_value? factor?", sa.Text),
        ("line", sa.Integer),
        ("known_at", TIME),
        ("load_id retired_by?", sa.Integer),
    )
    create(
        "action_coverage",
        "load_id segment symbol",
        ("load_id", sa.Integer),
        ("segment", sa.Text),
        ("symbol", SYMBOL),
        ("start end", sa.Date),
        ("known_at", TIME),
        ("fetched", sa.Boolean),
    )
    create("reminders", "name", ("name value", sa.Text))

    sqlite = op.get_bind().dialect.name == "sqlite"
    day = "date(b.date * 86400, 'unixepoch')" if sqlite else "b.date"
    unit = " / 10000.0" if sqlite else ""
    prices = ("open", "high", "low", "close", "last", "prev_close", "vwap")
    op.execute(f"""
        CREATE VIEW daily_bars AS
        SELECT s.instrument AS symbol, {day} AS date, b.series,
            {", ".join(f"b.{name}{unit} AS {name}" for name in prices)},
            b.volume, b.turnover{unit} AS turnover, b.trades, b.delivery_quantity,
            b.symbol AS traded_as,
            rtrim(
                CASE WHEN b.flags & 1 > 0 THEN 'ohlc_range,' ELSE '' END
                || CASE WHEN b.flags & 2 > 0 THEN 'sources_disagree,' ELSE '' END
                || CASE WHEN b.flags & 4 > 0 THEN 'revised' ELSE '' END, ','
            ) AS flags
        FROM symbols s
        JOIN bars b ON b.symbol = s.symbol AND b.date >= s.valid_from AND b.date < s.valid_until
    """)
