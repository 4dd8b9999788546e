"""Each load says which dataset it belongs to, and whose bars it holds."""

import sqlalchemy as sa
from alembic import op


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
