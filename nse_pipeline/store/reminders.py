"""Small notes that one run leaves for the next."""

import sqlalchemy as sa

from nse_pipeline.store.database import Database
from nse_pipeline.store.schema import reminders


def recall(database: Database, name: str) -> str | None:
    with database.read() as connection:
        value = connection.scalar(sa.select(reminders.c.value).where(reminders.c.name == name))
    return None if value is None else str(value)


def remember(database: Database, name: str, value: str | None) -> None:
    """None forgets it."""
    if recall(database, name) != value:
        with database.write() as connection:
            connection.execute(reminders.delete().where(reminders.c.name == name))
            if value is not None:
                connection.execute(reminders.insert().values(name=name, value=value))
