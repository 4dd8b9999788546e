"""Loads name their dataset and can be taken back, and an upgrade's differences are kept."""

import sqlalchemy as sa
from alembic import op

from nse_pipeline.store.migrations.versions.first import DAY, MONEY, SYMBOL, create


def upgrade() -> None:
    for name in ("dataset", "bars_of"):
        op.add_column("loads", sa.Column(name, sa.Text, nullable=False, server_default=""))
    op.execute("""
        UPDATE loads SET
            dataset = CASE layout
                WHEN 'udiff' THEN 'prices' WHEN 'legacy' THEN 'prices' WHEN 'full' THEN 'delivery'
                WHEN 'quote' THEN 'history' WHEN 'own_actions' THEN 'actions' WHEN 'probe' THEN ''
                ELSE layout END,
            bars_of = CASE
                WHEN layout IN ('udiff', 'legacy', 'full') THEN 'market'
                WHEN layout = 'history' THEN 'share' WHEN layout = 'quote' THEN 'unnamed'
                ELSE '' END
    """)
    for name in ("overwritten", "era"):
        op.add_column("loads", sa.Column(name, sa.Integer, nullable=False, server_default="0"))
    op.add_column(
        "loads", sa.Column("replaces", sa.Boolean, nullable=False, server_default=sa.false())
    )
    with op.batch_alter_table("observations", table_kwargs={"sqlite_with_rowid": False}) as table:
        for name in ("open", "high", "low", "close"):
            table.alter_column(name, nullable=True)  # a file of delivery has no prices
    create(
        "rereads",
        "symbol date load_id upgrade gained",
        ("symbol", SYMBOL),
        ("date", DAY),
        ("series", sa.Text),
        ("open? high? low? close? last? prev_close? vwap?", MONEY),
        ("volume?", sa.BigInteger),
        ("turnover?", MONEY),
        ("trades? delivery_quantity?", sa.BigInteger),
        ("line load_id", sa.Integer),
        ("gained corrected", sa.Boolean),
        ("upgrade", sa.Integer),
    )
