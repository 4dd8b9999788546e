"""How long unattended work leaves alone a host of NSE, or one dataset that it refuses."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from nse_pipeline.domain.days import describe_moment

Host = Literal["site", "files"]
Trouble = Literal["block", "outage"]

HOST_NAMES: dict[Host, str] = {"site": "NSE's site", "files": "NSE's files host"}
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
