"""Names, whole lists, the user's joins, the prices at each history's ends, and `instruments`."""

import sqlalchemy as sa
from alembic import op

from nse_pipeline.store.migrations.versions.first import MONEY, SYMBOL, create


def upgrade() -> None:
    op.add_column("sightings", sa.Column("prev_close", MONEY))
    op.add_column("sightings", sa.Column("close", MONEY))
    op.add_column("sightings", sa.Column("series", sa.Text, nullable=False, server_default=""))
    bar = "FROM bars b WHERE b.symbol = sightings.symbol AND b.date = sightings"
    op.execute(f"""
        UPDATE sightings SET
            prev_close = (SELECT b.prev_close {bar}.first), close = (SELECT b.close {bar}.last)
        WHERE NOT assumed
    """)
    for column in ("close", "prev_close"):
        op.create_index(f"sightings_by_{column}", "sightings", [column])
    op.add_column("listings", sa.Column("dated", sa.Date))
    create(
        "listed_symbols",
        "load_id board",
        ("load_id", sa.Integer),
        ("board", sa.Text),
        ("dated", sa.Date),
        ("fetched", sa.Boolean),
        ("symbols", sa.Text),
    )
    create(
        "namings",
        "symbol name with_bars",
        ("symbol", SYMBOL),
        ("name", sa.Text),
        ("with_bars", sa.Boolean),
        ("date", sa.Date),
        ("load_id", sa.Integer),
    )
    create(
        "decisions",
        "load_id old new date",
        ("load_id", sa.Integer),
        ("old new", SYMBOL),
        ("joined", sa.Boolean),
        ("date", sa.Date),
    )
    create(
        "profiles",
        "symbol",
        ("symbol", SYMBOL),
        ("name? isin? kind former_symbols status", sa.Text),
        ("successor?", SYMBOL),
        ("industry?", sa.Text),
        ("listed", sa.Boolean),
    )
