"""The database as it stands, or as it stood at some moment."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import cached_property

from nse_pipeline.domain.coverage import Coverage
from nse_pipeline.domain.days import DateLike, as_moment
from nse_pipeline.domain.identity import Directory, Instrument
from nse_pipeline.settings import Settings
from nse_pipeline.store import calendar, identity, ledger
from nse_pipeline.store.database import Connection, open_database
from nse_pipeline.store.histories import Histories, histories

Names = Iterable[str] | str | None


@contextmanager
def open_snapshot(settings: Settings | None, as_of: DateLike | None = None) -> Iterator["Snapshot"]:
    moment = None if as_of is None else as_moment(as_of)
    with open_database(settings or Settings()).read() as connection:
        yield Snapshot(connection, ledger.last_load_id(connection, moment) if moment else None)


class Snapshot:
    def __init__(self, connection: Connection, known: int | None) -> None:
        self.connection = connection
        self.known = known  # the last load that counts, or None for all
        self.directory = identity.directory(connection, known)

    @cached_property
    def coverage(self) -> Coverage:
        return calendar.coverage(self.connection, self.directory, self.known)

    def select(self, names: Names) -> list[Instrument]:
        """The named instruments, once each. None means all that have bars."""
        if names is None:
            return [instrument for instrument in self.directory.instruments if instrument.traded]
        given = [names] if isinstance(names, str) else names
        return list(dict.fromkeys(self.find(str(name)) for name in given))

    def find(self, name: str) -> Instrument:
        if self.known is None or self.directory.get(name):
            return self.directory.find(name)
        # A name that was learned later still finds what was stored then.
        present = self._present.find(name)
        for span in reversed(present.spans):
            then = self.directory.holder(span.symbol, span.start)
            if (
                then
                and then.traded
                and span.start <= then.traded[1]
                and then.traded[0] < span.until
            ):
                return then
        return present

    @cached_property
    def _present(self) -> Directory:
        return identity.directory(self.connection)

    def histories(
        self, instruments: Sequence[Instrument], start: date, end: date, columns: Sequence[str]
    ) -> Iterator[Histories]:
        return histories(self.connection, instruments, start, end, columns, self.known)
