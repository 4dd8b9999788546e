"""An instrument's steps: from their table while it is up to date, and else worked out anew."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property

from nse_pipeline.adjusting.action_cover import ActionCover
from nse_pipeline.adjusting.finding import Found, find_steps
from nse_pipeline.domain.adjustment import ActionRow, Adjust, Step
from nse_pipeline.domain.days import EARLIEST, LATEST, from_number
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.store import factors, ledger
from nse_pipeline.store.database import Connection
from nse_pipeline.store.histories import Histories
from nse_pipeline.store.snapshot import Snapshot


def is_current(connection: Connection) -> bool:
    """False while a job is loading, and after one that was killed."""
    return factors.last_load(connection) == ledger.last_load_id(connection)


class Factors:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.cover = ActionCover(snapshot)
        self.worked_out: list[Step] = []  # the steps at gaps that did not come from the table

    @cached_property
    def _stored(self) -> bool:
        connection, known = self._snapshot.connection, self._snapshot.known
        return is_current(connection) and known in (None, factors.last_load(connection))

    def found(
        self,
        instruments: Sequence[Instrument],
        start: date = EARLIEST,
        end: date = LATEST,
        adjust: Adjust = "total",
    ) -> list[Found]:
        """Each instrument's steps of these days, without their rows.

        Steps that mean nothing to `adjust` may be left out. `traded` ends at its last bar, or
        at one on or before `end` if there are later ones.
        """
        if not self._stored:
            anew = list(find_steps(self._snapshot, self.cover, instruments, start, end))
            self.worked_out += [step for each in anew for step in each.steps if step.gap_in]
            return anew
        connection, names = self._snapshot.connection, [i.symbol for i in instruments]
        steps = factors.select_steps(connection, names, (start, end), adjust)
        traded = factors.select_extents(connection, names)
        return [Found(i, traded.get(i.symbol), steps.get(i.symbol, [])) for i in instruments]

    def steps(
        self, instruments: Sequence[Instrument], start: date = EARLIEST
    ) -> dict[Instrument, list[Step]]:
        return {found.instrument: found.steps for found in self.found(instruments, start)}

    def placed(self, bars: Histories, adjust: Adjust = "total") -> dict[int, Step]:
        """The steps among these bars, by the row of the first bar after each."""
        if not len(bars.days):
            return {}
        span = from_number(bars.days.min()), from_number(bars.days.max())
        return {
            row: step
            for number, found in enumerate(self.found(bars.instruments, *span, adjust))
            for step in found.steps
            if (row := bars.row_from(number, step.day)) is not None
            and from_number(bars.days[row]) == step.day
        }

    def rows(self, instruments: Sequence[Instrument]) -> list[ActionRow]:
        """Every action and break of each instrument, in order of ex-date."""
        if not self._stored:
            found = find_steps(self._snapshot, self.cover, instruments)
            return [row for each in found for row in each.rows]
        order = {instrument.symbol: n for n, instrument in enumerate(instruments)}
        rows = factors.select_rows(self._snapshot.connection, order)
        return sorted(rows, key=lambda row: order[row.symbol])
