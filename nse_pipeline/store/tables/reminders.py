"""Notes that one run leaves for the next."""

import sqlalchemy as sa

from nse_pipeline.store.tables.columns import table

# The only table that the archive cannot rebuild: a block, or a sync that did not finish.
reminders = table("reminders", key="name", name=sa.Text, value=sa.Text)
