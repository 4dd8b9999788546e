"""Opens the one snapshot that a read works on."""

from collections.abc import Iterator
from contextlib import contextmanager

from nse_pipeline.domain.days import DateLike, as_moment
from nse_pipeline.loading.storage import Storage
from nse_pipeline.settings import Settings
from nse_pipeline.store import ledger
from nse_pipeline.store.snapshot import Names, Snapshot


@contextmanager
def open_snapshot(
    settings: Settings | None, names: Names = None, as_of: DateLike | None = None
) -> Iterator[Snapshot]:
    moment = None if as_of is None else as_moment(as_of)
    with Storage(settings).database.read() as connection:
        yield Snapshot(
            connection, names, ledger.last_load_id(connection, moment) if moment else None
        )
