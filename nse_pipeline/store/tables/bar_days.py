"""The days that have bars."""

import sqlalchemy as sa

from nse_pipeline.store.tables.columns import Day, table

# SQLite holds a bar's day as a number, and its views show text. Through this table a query for
# the text finds the number, and so can use the bars' own key.
bar_days = table("bar_days", key="day", day=Day, date=sa.Date)
sa.Index("bar_days_by_date", bar_days.c.date, unique=True)
