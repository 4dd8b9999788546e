"""Finds, in stored histories, each place where an action or a jump lies between two bars."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date

import numpy as np

from nse_pipeline.adjusting.action_cover import ActionCover
from nse_pipeline.domain.action_text import normalise
from nse_pipeline.domain.actions import Action
from nse_pipeline.domain.adjustment import Step, effects_of, is_jump, take_step, take_unseen_step
from nse_pipeline.domain.bars import Flag, Mask
from nse_pipeline.domain.days import LATEST, day_number, from_number, india_day
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.domain.planning import SHORT_GAP_DAYS
from nse_pipeline.store import actions
from nse_pipeline.store.histories import Histories
from nse_pipeline.store.snapshot import Snapshot

COLUMNS = ("series", "open", "close", "prev_close")
_FEW_UNLOADED_DAYS = 3  # across so few, the last stored close still serves

Owned = dict[Instrument | None, list[Action]]


def actions_by_instrument(snapshot: Snapshot, found: Iterable[Action]) -> Owned:
    """The actions that bear on prices, once each, by ex-date. None has the unmatched ones."""
    distinct: dict[object, tuple[Instrument | None, Action]] = {}
    last_named: dict[object, str] = {}
    for action in sorted(found, key=lambda action: (action.ex_date, action.known_at)):
        if effects_of(action):
            read_on = india_day(action.known_at)
            owner = snapshot.directory.holder(action.symbol, read_on, action.ex_date)
            event = owner or action.symbol, action.ex_date
            distinct[event, normalise(action.text), action.factor] = owner, action
            if action.factor:
                last_named[event] = action.symbol
    owned: Owned = {}
    for owner, action in distinct.values():
        # The user's latest word on an ex-date stands, under whichever symbol it was given.
        if not action.factor or last_named[owner or action.symbol, action.ex_date] == action.symbol:
            owned.setdefault(owner, []).append(action)
    return owned


class Steps:
    """`bars` must have the COLUMNS above."""

    def __init__(self, snapshot: Snapshot, bars: Histories) -> None:
        self._snapshot, self._bars = snapshot, bars
        self.cover = ActionCover(snapshot, bars)
        self.steps = list(self._find()) if len(bars.days) else []  # in order of row

    def _find(self) -> Iterator[Step]:
        bars, owned = self._bars, self._actions()
        opens, stated = bars["open"], np.maximum(bars["prev_close"], 0)
        closes_before = np.where(bars.follows, np.roll(bars["close"], 1), stated)
        due = self._due(owned)
        jumps = np.flatnonzero(bars.follows & is_jump(opens, closes_before)).tolist()
        after_gap = self._after_unloaded_days(closes_before != stated)

        for row in sorted({*due, *jumps, *after_gap}):
            here, every = due.get(row, []), owned.get(bars.instruments[bars.owner[row]], [])
            before, opened = int(closes_before[row]), int(opens[row])
            if row in after_gap:
                # Two steps: through the days never loaded to the previous close, then overnight.
                day, resumed = from_number(bars.days[row]), int(stated[row]) or opened
                earlier = [action for action in here if action.ex_date < day]
                gap = take_unseen_step(row, earlier, every, before, resumed)
                vouched = any(action.factor for action in here)
                gap.unadjustable = gap.jumped and not vouched and bool(self.cover.unknown[row])
                yield gap
                here, before = [action for action in here if action.ex_date == day], resumed
            step = take_step(row, here, every, before, opened)
            step.unadjustable = bool(
                step.flags & Flag.UNEXPLAINED_JUMP.value and self.cover.unknown[row]
            )
            yield step

    def _actions(self) -> Owned:
        bars, snapshot = self._bars, self._snapshot
        symbols = {symbol for instrument in bars.instruments for symbol in instrument.symbols}
        since: date = from_number(bars.days.min())
        found = actions.standing(snapshot.connection, since, LATEST, symbols, snapshot.known)
        return actions_by_instrument(snapshot, found)

    def _due(self, owned: Owned) -> dict[int, list[Action]]:
        """Each action, by the row of the first bar on or after its ex-date."""
        bars, due = self._bars, defaultdict(list)
        for number, instrument in enumerate(bars.instruments):
            first, stop = bars.bounds[number], bars.bounds[number + 1]
            for action in owned.get(instrument, []):
                day = day_number(action.ex_date)
                row = first + int(bars.days[first:stop].searchsorted(day))
                if row < stop and (row > first or bars.days[row] == day):
                    due[row].append(action)
        return due

    def _after_unloaded_days(self, unlinked: Mask) -> set[int]:
        bars, previous_day, found = self._bars, self.cover.previous_day, set()
        for row in np.flatnonzero(unlinked & (bars.days - previous_day > SHORT_GAP_DAYS)).tolist():
            unloaded = self._snapshot.coverage.unloaded(bars.instruments[bars.owner[row]])
            if unloaded[previous_day[row] + 1 : bars.days[row]].sum() > _FEW_UNLOADED_DAYS:
                found.add(row)
        return found
