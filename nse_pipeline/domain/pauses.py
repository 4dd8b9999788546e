"""How long unattended work leaves alone a host of NSE, or one dataset that it refuses."""

import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from nse_pipeline.domain.days import describe_moment, now

Host = Literal["site", "files"]
Trouble = Literal["block", "outage"]

HOST_NAMES: dict[Host, str] = {"site": "NSE's site", "files": "NSE's files host"}
PAUSED_DATASETS = "paused datasets"  # the reminder that holds them all
# Just under a day, so that a job which runs daily is not held back a second time.
_WAITS = {"block": timedelta(hours=23), "outage": timedelta(minutes=30)}


class Pause(NamedTuple):
    host: Host
    kind: Trouble
    since: datetime
    cause: str

    @property
    def until(self) -> datetime:
        return self.since + _WAITS[self.kind]

    @property
    def message(self) -> str:
        trouble = "a block" if self.kind == "block" else "an outage"
        return (
            f"Unattended requests to {HOST_NAMES[self.host]} are paused until "
            f"{describe_moment(self.until)}, after {trouble}. {self.cause} To try now, run "
            "`nse-pipeline doctor`, or materialize nse_access in Dagster: a good reply ends it."
        )


class DatasetPause(NamedTuple):
    name: str  # the dataset's title, with its subject if it has one
    since: datetime
    cause: str

    @property
    def until(self) -> datetime:
        return self.since + _WAITS["block"]

    @property
    def message(self) -> str:
        until = describe_moment(self.until)
        return f"Unattended requests for {self.name} are paused until {until}. {self.cause}"


def dataset_pauses(reminder: str | None) -> dict[str, DatasetPause]:
    """Those in force, by name."""
    kept = (
        DatasetPause(name, datetime.fromisoformat(since), cause)
        for name, since, cause in json.loads(reminder or "[]")
    )
    return {pause.name: pause for pause in kept if pause.since <= now() < pause.until}


def as_reminder(pauses: Mapping[str, DatasetPause]) -> str | None:
    return json.dumps(list(pauses.values()), default=str) if pauses else None
