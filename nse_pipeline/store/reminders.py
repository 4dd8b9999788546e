"""Small notes that one run leaves for the next."""

import json
from datetime import datetime

from nse_pipeline.domain.days import now
from nse_pipeline.domain.pauses import HOST_NAMES, DatasetPause, Host, Pause, Trouble
from nse_pipeline.store import ledger
from nse_pipeline.store.database import Database

_PAUSED_DATASETS = "paused datasets"


def pauses(database: Database, *hosts: Host) -> list[Pause]:
    """Those in force, on these hosts or on any."""
    found = []
    for host in hosts or HOST_NAMES:
        if kept := recall(database, f"pause {host}"):
            kind, since, cause = json.loads(kept)
            found.append(Pause(host, kind, datetime.fromisoformat(since), cause))
    return [pause for pause in found if pause.since <= now() < pause.until]


def pause_notice(database: Database, *hosts: Host) -> str:
    """What is paused, why, and how to end it. Empty if nothing is."""
    return " ".join(pause.message for pause in pauses(database, *hosts))


def start_pause(database: Database, host: Host, kind: Trouble, cause: str) -> None:
    remember(database, f"pause {host}", json.dumps([kind, now().isoformat(), cause]))


def end_pause(database: Database, host: Host) -> None:
    remember(database, f"pause {host}", None)


def dataset_pauses(database: Database) -> dict[str, DatasetPause]:
    """Those in force, by name."""
    kept = (
        DatasetPause(name, datetime.fromisoformat(since), cause)
        for name, since, cause in json.loads(recall(database, _PAUSED_DATASETS) or "[]")
    )
    return {pause.name: pause for pause in kept if pause.since <= now() < pause.until}


def set_dataset_pause(database: Database, name: str, cause: str | None) -> None:
    """No cause ends it."""
    found = dataset_pauses(database)
    if cause:
        found[name] = DatasetPause(name, now(), cause)
    elif not found.pop(name, None):
        return
    remember(database, _PAUSED_DATASETS, json.dumps([*found.values()], default=str))


def recall(database: Database, name: str) -> str | None:
    with database.read() as connection:
        return ledger.note(connection, name)


def remember(database: Database, name: str, value: str | None) -> None:
    """None forgets it."""
    if recall(database, name) != value:
        with database.write() as connection:
            ledger.set_note(connection, name, value)
