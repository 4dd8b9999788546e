"""Actions say which source gave them. Coverage says of which kinds it is, and if it is believed."""

import sqlalchemy as sa
from alembic import op

from nse_pipeline.store.migrations.versions.first import SYMBOL, TIME, create


def upgrade() -> None:
    op.add_column("actions", sa.Column("source", sa.Text, nullable=False, server_default="site"))
    op.add_column("actions", sa.Column("first_listed", sa.Date))
    op.execute("UPDATE actions SET source = 'own' WHERE segment = 'user'")

    op.execute("CREATE TABLE first_coverage AS SELECT * FROM action_coverage")
    op.drop_table("action_coverage")
    create(
        "action_coverage",
        "load_id segment symbol start kinds",
        ("load_id", sa.Integer),
        ("segment", sa.Text),
        ("symbol", SYMBOL),
        ("start end", sa.Date),
        ("known_at", TIME),
        ("fetched", sa.Boolean),
        ("kinds", sa.Text),
        ("believed", sa.Boolean),
        ("source", sa.Text),
    )
    op.execute("""
        INSERT INTO action_coverage
        SELECT *, 'split bonus rights dividend', true,
            CASE segment WHEN 'user' THEN 'own' ELSE 'site' END
        FROM first_coverage
    """)
    op.drop_table("first_coverage")
