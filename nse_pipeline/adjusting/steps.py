"""The former way to find steps, until the checks and explain have moved to factors.py."""
# ruff: noqa

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from nse_pipeline.domain.action_text import Effect, read_action
from nse_pipeline.domain.actions import Action
from nse_pipeline.domain.bars import UNITS_PER_RUPEE, Flag, Ints, Mask

Adjust = Literal["splits", "total"]
ONE = Fraction(1)
JUMP = 0.3
BAND = 0.21  # NSE's widest daily price band is 20%, before rounding to a tick
NOISE = 0.1  # a smaller factor cannot be told from an ordinary night's move
TWO_TICKS = UNITS_PER_RUPEE // 10  # a share at 10 paise moves by half with one tick


class Applied(NamedTuple):
    """One effect of one action. Its factor multiplies all earlier prices."""

    action: Action
    kind: str
    factor: Fraction | None


@dataclass
class Step:
    """What happened between the bar at `row` and the one before it."""

    row: int
    applied: list[Applied] = field(default_factory=list)
    splits: Fraction = ONE
    total: Fraction = ONE
    flags: int = 0
    move: float = 1.0  # the open over the adjusted close before it
    unadjustable: bool = False  # a jump where no actions are known, so earlier values are null

    @property
    def kinds(self) -> set[str]:
        return {applied.kind for applied in self.applied}

    @property
    def jumped(self) -> bool:
        return abs(self.move - 1) > JUMP

    def factor(self, adjust: Adjust) -> Fraction:
        return self.total if adjust == "total" else self.splits

    def flags_for(self, adjust: Adjust) -> int:
        if adjust == "total":
            return self.flags
        # A dividend, read or not, and a demerger's estimate play no part in `splits`.
        flags = self.flags
        if "unread" not in self.kinds:
            flags &= ~Flag.UNREAD_ACTION.value
        if not ("rights" in self.kinds and flags & Flag.AFTER_GAP):
            flags &= ~Flag.ESTIMATED.value
        if self.splits == 1:
            flags &= ~Flag.DOUBTFUL_FACTOR.value
        return flags

    def unresolved(self, adjust: Adjust) -> bool:
        """Whether the return across this step is unknown."""
        breaks = Flag.UNEXPLAINED_JUMP | Flag.DOUBTFUL_FACTOR | Flag.UNREAD_ACTION | Flag.AFTER_GAP
        if adjust == "splits":
            breaks |= Flag.DEMERGER
        return bool(self.flags_for(adjust) & breaks.value)


def is_jump(opened: Ints, before: Ints) -> Mask:
    change = abs(opened - before)
    return np.asarray((before > 0) & (change > JUMP * before) & (change > TWO_TICKS))


def take_step(
    row: int, due: Sequence[Action], every: Sequence[Action], before: int, opened: int
) -> Step:
    """Values the actions `due` between a close and the next open, both in units.

    `every` holds all the instrument's later actions too, in order of ex-date.
    """
    step = Step(row)
    price = Fraction(before, UNITS_PER_RUPEE)
    effects = [(action, effect) for action in due for effect in effects_of(action)]
    own = {action.ex_date for action in due if action.factor}
    # Cash first: a dividend or a rights price is quoted for the shares held before a split.
    effects.sort(key=lambda pair: (pair[0].ex_date, _ORDER.get(pair[1].kind, len(_ORDER))))
    counted: set[tuple[date, Effect]] = set()
    for action, effect in effects:
        kind: str = "own" if action.factor else effect.kind
        factor = None
        if action.ex_date in own and kind not in ("own", "dividend", "unread_dividend"):
            kind = "replaced"
        elif kind in ("split", "bonus", "rights") and (action.ex_date, effect) in counted:
            kind = "repeated"  # the same event in other words; only dividends come in twos
        elif kind in ("own", "split", "bonus"):
            factor = effect.ratio
        elif kind == "rights":
            factor = _ex_rights(effect, _face_value(action, every), price * step.total)
            kind = kind if factor else "unread"
        elif kind == "dividend" and effect.amount is not None:
            cum = price * step.total
            factor = 1 - effect.amount / cum if effect.amount < cum else None
            kind = kind if factor else "unread_dividend"
        elif kind == "demerger" and before:
            fall = Fraction(opened, UNITS_PER_RUPEE) / (price * step.total)
            factor = min(fall, ONE)
        counted.add((action.ex_date, effect))
        step.applied.append(Applied(action, kind, factor))
        step.flags |= _FLAGS.get(kind, 0)
        if factor:
            step.total *= factor
            if kind not in ("dividend", "demerger"):
                step.splits *= factor
    if before:
        step.move = opened / (before * float(step.total))
        step.flags |= _judge(step, opened / before, abs(opened - before * float(step.total)))
    return step


def take_unseen_step(
    row: int, due: Sequence[Action], every: Sequence[Action], before: int, resumed: int
) -> Step:
    """Crosses days that were never loaded, from the last stored close to the next known one.

    That close is too old to test a factor, or to value one exactly.
    """
    step = take_step(row, due, every, before, before)
    step.flags &= (Flag.UNREAD_ACTION | Flag.DEMERGER).value
    step.flags |= Flag.AFTER_GAP.value
    if step.kinds & {"dividend", "rights"}:
        step.flags |= Flag.ESTIMATED.value
    step.applied = [a._replace(factor=None) if a.kind == "demerger" else a for a in step.applied]
    step.move = resumed / (before * float(step.total))
    return step


_ORDER = {"dividend": 0, "rights": 1, "split": 2, "bonus": 2}
_FLAGS = {
    "unread": Flag.UNREAD_ACTION.value,
    "unread_dividend": Flag.UNREAD_ACTION.value,
    "demerger": (Flag.DEMERGER | Flag.ESTIMATED).value,
}


def effects_of(action: Action) -> tuple[Effect, ...]:
    if action.factor:
        return (Effect("split", Fraction(action.factor)),)
    return read_action(action.text)


def _judge(step: Step, raw_move: float, distance: float) -> int:
    """Tests the factor against the price. `distance` is from the expected open, in units."""
    left = abs(step.move - 1)
    if distance <= TWO_TICKS or left <= NOISE:
        return 0
    ignored = abs(raw_move - 1) < left / 4  # the price moved as if nothing had happened
    if step.splits != 1:
        # The ex-rights price is only a theory, and the market often stays above it.
        doubtful = left > BAND or (ignored and "rights" not in step.kinds)
        return Flag.DOUBTFUL_FACTOR.value if doubtful else 0
    if "own" in step.kinds:
        return 0  # the user's factor of 1 vouches for the move
    if ignored:
        return Flag.DOUBTFUL_FACTOR.value
    return Flag.UNEXPLAINED_JUMP.value if step.jumped else 0


def _face_value(action: Action, every: Sequence[Action]) -> Fraction | None:
    """NSE gives today's face value. The next split says what it was before."""
    for later in every:
        if later.ex_date >= action.ex_date:
            for effect in effects_of(later):
                if effect.kind == "split" and effect.amount:
                    return effect.amount
    return Fraction(action.face_value) if action.face_value else None


def _ex_rights(effect: Effect, face_value: Fraction | None, cum: Fraction) -> Fraction | None:
    if not (face_value and cum and effect.ratio) or effect.amount is None:
        return None
    # Nobody takes up rights priced above the market, so they dilute nothing.
    issue = min(face_value + effect.amount, cum)
    return (cum + effect.ratio * issue) / (1 + effect.ratio) / cum


from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nse_pipeline.domain.bars import SME_SERIES, Ints, Mask
from nse_pipeline.domain.days import Span, day_number, describe_span, from_number, india_day
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.errors import ActionsNotLoadedError
from nse_pipeline.store import actions
from nse_pipeline.store.histories import Histories
from nse_pipeline.store.snapshot import Snapshot

Scope = str | Instrument | None  # what a file speaks for: a segment, or one instrument

# For the bars of each segment, the segments whose actions count.
_OWN = {"main": ("main",), "sme": ("sme",), "etf": ()}
# NSE's download has no SME shares and its feed no ETFs, so their absence is no error.
_ENOUGH = {"main": ("main",), "sme": ("main", "sme")}


class ActionCover:
    """Each mask has one entry for each row of `bars`."""

    def __init__(self, snapshot: Snapshot, bars: Histories) -> None:
        self._snapshot, self._bars = snapshot, bars
        self.previous_day = np.where(bars.follows, np.roll(bars.days, 1), bars.days)

    @cached_property
    def unknown(self) -> Mask:
        """An action may have gone unseen before this bar."""
        return self._uncovered(_OWN, self.previous_day)

    @cached_property
    def lacking(self) -> Mask:
        """The actions before this bar are not loaded, and could be."""
        return self._uncovered(_ENOUGH, self.previous_day)

    def require(self, rows: Mask, since: date) -> None:
        """Refuses unless actions are loaded up to each of these rows, counting from `since`."""
        after = np.clip(day_number(since) - 1, self.previous_day, self._bars.days)
        if len(lacking := np.flatnonzero(rows & self._uncovered(_ENOUGH, after))):
            bars = self._bars
            span = from_number(after[lacking].min() + 1), from_number(bars.days[lacking].max())
            raise ActionsNotLoadedError(
                "ACTIONS_NOT_LOADED",
                f"{bars.instruments[bars.owner[lacking[0]]].symbol} cannot be adjusted: corporate "
                f"actions are not loaded for all of {describe_span(*span)}. Run `nse-pipeline sync "
                "--only-actions`, or `nse-pipeline import` NSE's corporate actions CSV with the "
                "--start and --end that it covers. For prices as traded, pass adjust=None.",
            )

    def _uncovered(self, counted: Mapping[str, Iterable[str]], after: Ints) -> Mask:
        bars = self._bars
        found = np.zeros(len(bars.days), bool)
        for segment, scopes in counted.items():
            rows = self._segments[segment]
            if not len(rows):
                continue
            found[rows] = self._has_hole(scopes, after[rows], bars.days[rows])
            for number, instrument in enumerate(bars.instruments):
                if instrument in self._spans:
                    own = rows[bars.owner[rows] == number]
                    found[own] = self._has_hole([*scopes, instrument], after[own], bars.days[own])
        return found

    def _has_hole(self, scopes: Iterable[Scope], after: Ints, until: Ints) -> Mask:
        """Whether no scope covers `until`, or some weekday between `after` and it."""
        coverage = self._snapshot.coverage
        holes = ~coverage.mask(span for scope in scopes for span in self._spans.get(scope, []))
        count = np.cumsum(holes & coverage.weekday)
        return np.asarray((until > after) & (holes[until] | (count[until] > count[after])))

    @cached_property
    def _segments(self) -> dict[str, Ints]:
        bars = self._bars
        sme = np.asarray(pc.is_in(bars.table["series"], pa.array(SME_SERIES)), bool)
        etf = np.array([instrument.kind == "ETF" for instrument in bars.instruments])[bars.owner]
        masks = {"main": ~sme & ~etf, "sme": sme & ~etf, "etf": etf}
        return {segment: np.flatnonzero(mask) for segment, mask in masks.items()}

    @cached_property
    def _spans(self) -> dict[Scope, list[Span]]:
        snapshot, spans = self._snapshot, defaultdict[Scope, list[Span]](list)
        for file in actions.coverage(snapshot.connection, snapshot.known):
            read_on = india_day(file.known_at)
            scope = snapshot.directory.holder(file.symbol, read_on) if file.symbol else file.segment
            spans[scope].append(file.complete)
        return spans


from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date

import numpy as np

from nse_pipeline.domain.action_text import normalise
from nse_pipeline.domain.actions import Action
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
