"""Daily files that are in the archive, for jobs that capture and load in separate steps."""

from collections.abc import Collection
from datetime import date

from nse_pipeline.datasets.catalog import DAILY_KINDS
from nse_pipeline.domain.records import Capture, Load
from nse_pipeline.loading.loader import Loader
from nse_pipeline.loading.storage import Storage
from nse_pipeline.loading.upsert import unloaded


def waiting_files(storage: Storage) -> list[Capture]:
    """Those that this database has not loaded, oldest first."""
    daily = (capture for capture in unloaded(storage) if capture.kind in DAILY_KINDS)
    return sorted(daily, key=lambda capture: capture.id)


def load_archived(storage: Storage, kinds: Collection[str], start: date, end: date) -> list[Load]:
    """Loads the waiting files of these datasets and days, with no network."""
    with Loader(storage) as loader:
        for capture in waiting_files(storage):
            if capture.kind in kinds and capture.start and start <= capture.start <= end:
                loader.add(capture)
    return loader.loads
