"""Index levels and their view, and the dated lists of members."""

import sqlalchemy as sa
from alembic import op

from nse_pipeline.store.migrations.versions.first import DAY, MONEY, SYMBOL, create

_PRICES = ("open", "high", "low", "close", "prev_close")
_OTHERS = ("turnover_crores", "pe", "pb", "dividend_yield", "total_return", "net_total_return")


def upgrade() -> None:
    load_id = ("load_id", sa.Integer)
    create(
        "index_observations",
        "name_key date load_id",
        ("name_key", SYMBOL),
        ("date", DAY),
        ("source", sa.Integer),
        ("name", sa.Text),
        ("line", sa.Integer),
        *((f"{name}?", MONEY) for name in _PRICES),
        ("volume?", sa.BigInteger),
        *((f"{name}?", MONEY) for name in _OTHERS),
        load_id,
    )
    create("index_links", "one other", ("one other", SYMBOL), load_id)
    create("index_names", "name_key", ("name_key", SYMBOL), ("present", sa.Text), load_id)
    create(
        "index_lists",
        "load_id",
        load_id,
        ("name", SYMBOL),
        ("day", sa.Date),
        ("members_load", sa.Integer),
    )
    create("index_members", "load_id symbol", load_id, ("symbol", SYMBOL), ("industry", sa.Text))

    sqlite = op.get_bind().dialect.name == "sqlite"
    day = "date({}date * 86400, 'unixepoch')" if sqlite else "{}date"
    unit = " / 10000.0" if sqlite else ""
    prices, others = (
        ", ".join(f"max(o.{name}){unit} AS {name}" for name in names)
        for names in (_PRICES, _OTHERS)
    )
    op.create_index("index_observations_by_day", "index_observations", ["date"])
    op.create_index("index_names_by_present", "index_names", ["present"])
    if sqlite:  # the view gives the day as text
        op.execute(f"CREATE INDEX index_levels_by_day ON index_observations ({day.format('')})")
    # A day has at most two rows that no other outranks: the prices, and the total return (3).
    op.execute(f"""
        CREATE VIEW index_levels AS
        SELECT n.present AS name, {day.format("o.")} AS date, {prices},
            max(o.volume) AS volume, {others}
        FROM index_observations o
        JOIN index_names n ON n.name_key = o.name_key
        WHERE NOT EXISTS (
            SELECT 1 FROM index_names m
            JOIN index_observations p ON p.name_key = m.name_key AND p.date = o.date
            WHERE m.present = n.present AND (p.source = 3) = (o.source = 3)
                AND (p.source, o.load_id, p.line) < (o.source, p.load_id, o.line)
        )
        GROUP BY n.present, {day.format("o.")}
    """)
