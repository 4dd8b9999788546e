"""Small notes that one run leaves for the next."""

import json
from datetime import datetime

import sqlalchemy as sa

from nse_pipeline.domain.days import now
from nse_pipeline.domain.pauses import HOST_NAMES, Host, Pause, Trouble
from nse_pipeline.store.database import Database
from nse_pipeline.store.tables.reminders import reminders


def pauses(database: Database) -> list[Pause]:
    """Those in force."""
    found = []
    for host in HOST_NAMES:
        if kept := recall(database, f"pause {host}"):
            kind, since, cause = json.loads(kept)
            found.append(Pause(host, kind, datetime.fromisoformat(since), cause))
    return [pause for pause in found if pause.since <= now() < pause.until]


def start_pause(database: Database, host: Host, kind: Trouble, cause: str) -> None:
    remember(database, f"pause {host}", json.dumps([kind, now().isoformat(), cause]))


def end_pause(database: Database, host: Host) -> None:
    remember(database, f"pause {host}", None)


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
