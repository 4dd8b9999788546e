"""What every job that asks NSE works with."""

from typing import Self

from nse_pipeline.loading.storage import Storage
from nse_pipeline.settings import Settings
from nse_pipeline.sources.nse import NseClient


class Home(Storage):
    """The archive, the database and a session with NSE. Nothing is opened until it is used."""

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.nse = NseClient(self.settings, self.database.request_turn)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.nse.close()
