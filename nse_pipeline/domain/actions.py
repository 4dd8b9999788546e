"""Corporate actions as NSE or the user gave them, and which of them stand."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Literal, NamedTuple

from nse_pipeline.domain.action_text import normalise, read_action
from nse_pipeline.domain.days import Span, india_day

Segment = Literal["main", "sme", "user"]
_MANY = 20


class Action(NamedTuple):
    segment: Segment
    symbol: str  # as of `known_at`, not of the ex-date
    ex_date: date
    text: str
    face_value: str | None  # as of `known_at` too
    factor: str | None  # the user's own price factor, as a fraction
    line: int
    known_at: datetime

    @property
    def identity(self) -> tuple[object, ...]:
        text = normalise(self.text)
        return self.segment, self.symbol, self.ex_date, text, self.face_value, self.factor


class ActionCoverage(NamedTuple):
    """Over these dates one file lists every action of a segment, or of one symbol."""

    segment: Segment
    symbol: str  # blank for the whole segment
    start: date
    end: date
    known_at: datetime
    fetched: bool

    @property
    def complete(self) -> Span:
        """More can be announced for the days after the one on which the file was read."""
        return self.start, min(self.end, india_day(self.known_at))


def supersede(
    standing: Sequence[Action],
    earlier: Sequence[ActionCoverage],
    actions: Iterable[Action],
    coverage: Sequence[ActionCoverage],
) -> tuple[list[Action], list[Action]]:
    """The standing actions that a file retires, and the actions that it adds.

    A fetch replaces its whole range. An imported file may be a filtered download, so it replaces
    only the symbols that it names, and a user's file only its own symbols' ex-dates. A long file
    with no action of some kind was filtered by purpose, and leaves that kind alone.
    """
    offered = {action.identity: action for action in actions}
    symbols = {action.symbol for action in offered.values()}
    days = {(a.symbol, a.ex_date): a.known_at for a in offered.values() if a.segment == "user"}
    kinds = {effect.kind for action in offered.values() for effect in read_action(action.text)}

    def listed(old: Action) -> bool:
        of_its_kinds = all(effect.kind in kinds for effect in read_action(old.text))
        return old.symbol in symbols and (len(offered) < _MANY or of_its_kinds)

    def within(action: Action, span: ActionCoverage) -> bool:
        return span.segment == action.segment and span.start <= action.ex_date <= span.end

    def replaced(old: Action) -> bool:
        if old.segment == "user":
            return days.get((old.symbol, old.ex_date), old.known_at) > old.known_at
        return any(
            within(old, span) and span.known_at >= old.known_at and (span.fetched or listed(old))
            for span in coverage
        )

    # Another home's archive can bring a file that is older than a fetch already stored.
    known_at = min((action.known_at for action in offered.values()), default=None)
    newer = [span for span in earlier if span.fetched and known_at and span.known_at > known_at]
    kept = {old.identity for old in standing}
    retired = [old for old in standing if replaced(old) and old.identity not in offered]
    added = [
        action
        for identity, action in offered.items()
        if identity not in kept and not any(within(action, span) for span in newer)
    ]
    return retired, added
