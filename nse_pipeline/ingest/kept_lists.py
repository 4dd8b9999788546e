"""The lists that were fetched or imported within the last day, which need not be asked for."""

from collections.abc import Collection
from datetime import timedelta

from nse_pipeline.datasets.catalog import DATASETS
from nse_pipeline.domain.days import now
from nse_pipeline.domain.identity import Listing
from nse_pipeline.domain.indices import MemberList
from nse_pipeline.domain.records import Capture
from nse_pipeline.domain.requests import Request
from nse_pipeline.loading.parse import parse
from nse_pipeline.loading.storage import Storage
from nse_pipeline.store import ledger

_KEPT = timedelta(hours=23, minutes=30)  # so that a job which runs daily gets a new one each time


def kept_lists(storage: Storage, kinds: Collection[str]) -> dict[Request, Capture]:
    """The latest capture of each."""
    layouts = [layout.name for kind in kinds for layout in DATASETS[kind].layouts]
    with storage.database.read() as connection:
        loads = ledger.loads_since(connection, layouts, now() - _KEPT)
    return {
        Request(load.dataset, subject=_subject(storage, load.capture)): load.capture
        for load in loads
        if load.capture.retrieved_at <= now()
    }


def _subject(storage: Storage, capture: Capture) -> str | None:
    if not capture.imported:
        return capture.subject
    parsed = parse(storage, capture)
    if listings := parsed.of(Listing):
        return "sme" if listings[0].sme else "main"
    for name, day in parsed.of(MemberList):
        return name if day == capture.day else None
    return parsed.load.dataset
