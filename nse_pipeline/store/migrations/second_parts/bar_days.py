"""The days that have bars, by which SQLite's views find one day's."""

import sqlalchemy as sa
from alembic import op

from nse_pipeline.store.migrations.versions.first import DAY, create


def upgrade() -> None:
    create("bar_days", "day", ("day", DAY), ("date", sa.Date))
    op.create_index("bar_days_by_date", "bar_days", ["date"], unique=True)
    sqlite = op.get_bind().dialect.name == "sqlite"
    day = "date(date * 86400, 'unixepoch')" if sqlite else "date"
    op.execute(f"INSERT INTO bar_days SELECT date, {day} FROM (SELECT DISTINCT date FROM bars) b")
