"""Every daily dataset has its record of stored days, and a session can be partial."""

import sqlalchemy as sa
from alembic import op

from nse_pipeline.store.migrations.versions.first import create


def upgrade() -> None:
    create(
        "day_files",
        "day dataset load_id",
        ("day", sa.Date),
        ("load_id", sa.Integer),
        ("dataset", sa.Text),
        ("bars", sa.Integer),
    )
    op.execute("""
        INSERT INTO day_files
        SELECT day, load_id, 'prices', price_rows FROM sessions WHERE price_rows > 0
    """)
    op.execute("""
        INSERT INTO day_files
        SELECT day, load_id, 'delivery', delivery_rows FROM sessions WHERE delivery_rows > 0
    """)
    op.execute("UPDATE sessions SET price_rows = delivery_rows WHERE delivery_rows > price_rows")
    op.alter_column("sessions", "price_rows", new_column_name="rows")
    op.drop_column("sessions", "delivery_rows")
    op.add_column(
        "sessions", sa.Column("whole", sa.Boolean, nullable=False, server_default=sa.true())
    )
    op.execute("DELETE FROM reminders WHERE name = 'block'")  # pauses are now kept for each host
