"""Finds, in stored histories, each place where an action or a jump lies between two bars."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nse_pipeline.domain.action_text import normalise
from nse_pipeline.domain.actions import Action, ActionCoverage
from nse_pipeline.domain.adjustment import Step, effects_of, is_jump, take_step
from nse_pipeline.domain.bars import SME_SERIES, Flag, Mask
from nse_pipeline.domain.days import day_number, from_number, india_day
from nse_pipeline.domain.identity import DUSK, Instrument
from nse_pipeline.domain.planning import SHORT_GAP_DAYS
from nse_pipeline.errors import ActionsNotLoadedError
from nse_pipeline.reading.snapshot import Snapshot
from nse_pipeline.store import actions
from nse_pipeline.store.histories import Histories

COLUMNS = ("series", "open", "close", "prev_close")
_OF_THE_TEXT = (Flag.UNREAD_ACTION | Flag.DEMERGER).value


def actions_by_instrument(
    snapshot: Snapshot, found: Iterable[Action]
) -> dict[Instrument | None, list[Action]]:
    """The actions that bear on prices, once each, by ex-date. None has the unmatched ones."""
    owned: dict[Instrument | None, dict[object, Action]] = defaultdict(dict)
    for action in sorted(found, key=lambda action: (action.ex_date, action.known_at)):
        if effects_of(action):
            owner = snapshot.directory.holder(
                action.symbol, india_day(action.known_at), action.ex_date
            )
            # The user's latest word on an ex-date stands, under whichever symbol it was given.
            text = None if action.factor else normalise(action.text)
            same = (owner or action.symbol, action.ex_date, text, action.factor)
            owned[owner][same] = action
    return {owner: list(distinct.values()) for owner, distinct in owned.items()}


class Steps:
    """`bars` must have the COLUMNS above."""

    def __init__(self, snapshot: Snapshot, bars: Histories) -> None:
        self._snapshot, self._bars = snapshot, bars
        self._previous_day = np.where(bars.follows, np.roll(bars.days, 1), bars.days)
        self.unknown, self.lacking = self._uncovered()
        self.steps = sorted(self._find(), key=lambda step: step.row) if len(bars.days) else []

    def require_actions(self, rows: Mask) -> None:
        """Refuses to adjust across the steps into these rows if no actions are loaded for them."""
        if len(lacking := np.flatnonzero(self.lacking & rows)):
            start = from_number(self._previous_day[lacking].min())
            end = from_number(self._bars.days[lacking].max())
            symbol = self._bars.instruments[self._bars.owner[lacking[0]]].symbol
            raise ActionsNotLoadedError(
                "ACTIONS_NOT_LOADED",
                f"{symbol} cannot be adjusted: corporate actions are not loaded for all of {start} "
                f"to {end}. Run `nse-pipeline sync --only-actions`, or `nse-pipeline import` NSE's "
                "corporate actions CSV. For prices as traded, pass adjust=None.",
            )

    def _uncovered(self) -> tuple[Mask, Mask]:
        """Rows whose step has no actions loaded for its segment, and none that would do."""
        bars, snapshot = self._bars, self._snapshot
        spans: dict[object, list[ActionCoverage]] = defaultdict(list)
        for span in actions.coverage(snapshot.connection, snapshot.known):
            owner = span.symbol and snapshot.directory.holder(span.symbol, india_day(span.known_at))
            spans[owner if span.symbol else span.segment].append(span)

        def open_between(rows: slice, *scopes: object) -> Mask:
            # An announcement counts as complete only up to the day on which it was read.
            covered = snapshot.coverage.mask(
                (span.start, min(span.end, india_day(span.known_at)))
                for scope in scopes
                for span in spans.get(scope, [])
            )
            count = np.cumsum(~covered & snapshot.coverage.weekday)
            found: Mask = count[bars.days[rows]] > count[self._previous_day[rows]]
            return found

        sme = np.asarray(pc.is_in(bars.table["series"], pa.array(SME_SERIES)))
        fund = np.array([instrument.kind == "ETF" for instrument in bars.instruments])[bars.owner]
        every = slice(None)
        main = open_between(every, "main")
        unknown = np.where(sme, open_between(every, "sme"), main) | fund
        lacking = np.where(sme, open_between(every, "main", "sme"), main) & ~fund
        for number, instrument in enumerate(bars.instruments):
            if instrument in spans:
                rows = slice(bars.bounds[number], bars.bounds[number + 1])
                unknown[rows] &= open_between(rows, instrument)
                lacking[rows] &= open_between(rows, instrument, "main")
        return unknown, lacking

    def _find(self) -> Iterable[Step]:
        bars = self._bars
        opens, stated = bars["open"], np.maximum(bars["prev_close"], 0)
        before = np.where(bars.follows, np.roll(bars["close"], 1), stated)
        far = self._after_unloaded_days(before != stated)
        jumps = bars.follows & is_jump(opens, before)
        due, every = self._due()
        for row in sorted({*due, *np.flatnonzero(jumps).tolist(), *far}):
            here, later = due.get(row, []), every.get(bars.instruments[bars.owner[row]], [])
            opened, reference = int(opens[row]), int(before[row])
            if row in far:
                # The last stored close is too old to test a factor, or to value one exactly.
                day = from_number(bars.days[row])
                hidden = take_step(
                    row, [a for a in here if a.ex_date < day], later, reference, reference
                )
                priced = any(each.kind in ("dividend", "rights") for each in hidden.applied)
                hidden.flags = (
                    hidden.flags & _OF_THE_TEXT | Flag.AFTER_GAP | Flag.ESTIMATED * priced
                )
                moved = is_jump(stated[[row]], np.array([int(reference * hidden.total)]))
                hidden.blind = bool(self.unknown[row] and moved[0])
                yield hidden
                here, reference = [a for a in here if a.ex_date == day], int(stated[row])
            step = take_step(row, here, later, reference, opened)
            step.blind = bool(step.flags & Flag.UNEXPLAINED_JUMP.value and self.unknown[row])
            yield step

    def _after_unloaded_days(self, unlinked: Mask) -> set[int]:
        bars = self._bars
        rows = np.flatnonzero(unlinked & (bars.days - self._previous_day > SHORT_GAP_DAYS))
        return {
            row
            for row in rows.tolist()
            if self._snapshot.coverage.unloaded(bars.instruments[bars.owner[row]])[
                self._previous_day[row] + 1 : bars.days[row]
            ].sum()
            > 3
        }

    def _due(self) -> tuple[dict[int, list[Action]], dict[Instrument | None, list[Action]]]:
        """Each action at the first bar on or after its ex-date, and all by instrument."""
        bars, snapshot = self._bars, self._snapshot
        symbols = {span.symbol for instrument in bars.instruments for span in instrument.spans}
        since: date = from_number(bars.days.min())
        found = actions.standing(snapshot.connection, since, DUSK, symbols, snapshot.known)
        every = actions_by_instrument(snapshot, found)
        due: dict[int, list[Action]] = defaultdict(list)
        for number, instrument in enumerate(bars.instruments):
            first, stop = bars.bounds[number], bars.bounds[number + 1]
            for action in every.get(instrument, []):
                day = day_number(action.ex_date)
                row = first + int(bars.days[first:stop].searchsorted(day))
                if row < stop and (row > first or bars.days[row] == day):
                    due[row].append(action)
        return due, every
