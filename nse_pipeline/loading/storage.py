"""The archive and the database, which every job works on."""

from collections.abc import Iterable
from functools import cached_property

from nse_pipeline.archive.archive import Archive, open_archive
from nse_pipeline.domain.identity import Directory
from nse_pipeline.settings import Settings
from nse_pipeline.store import identity
from nse_pipeline.store.database import open_database


class Storage:
    """Nothing is opened until it is used. A reader may have the database alone."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.database = open_database(self.settings)

    @cached_property
    def archive(self) -> Archive:
        return open_archive(self.settings)

    def directory(self, about: Iterable[str] | None = None) -> Directory:
        with self.database.read() as connection:
            return identity.directory(connection, about=about)
