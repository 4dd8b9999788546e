"""What every job that writes works with."""

from collections.abc import Iterable
from typing import Self

from nse_pipeline.archive.archive import open_archive
from nse_pipeline.domain.identity import Directory
from nse_pipeline.settings import Settings
from nse_pipeline.sources.nse import NseClient
from nse_pipeline.store import identity
from nse_pipeline.store.database import open_database


class Home:
    """The archive, the database and a session with NSE. Nothing is opened until it is used."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.archive = open_archive(self.settings)
        self.database = open_database(self.settings)
        self.nse = NseClient(self.settings, self.database.request_turn)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.nse.close()

    def directory(self, about: Iterable[str] | None = None) -> Directory:
        with self.database.read() as connection:
            return identity.directory(connection, about=about)
