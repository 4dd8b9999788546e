"""From corporate actions and the prices around them to exact factors and the breaks left."""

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
