"""The checks that compare a bar with the one before it."""

from collections.abc import Iterator
from datetime import date

from nse_pipeline.adjusting.steps import Steps, actions_by_instrument
from nse_pipeline.domain.adjustment import TWO_TICKS, Step
from nse_pipeline.domain.bars import Flag, Mask
from nse_pipeline.domain.coverage import broken_links
from nse_pipeline.domain.days import DAY, from_number
from nse_pipeline.domain.findings import Cause, Fault
from nse_pipeline.quality.scope import EXPLAIN, REFRESH, Scope, fault
from nse_pipeline.store import actions
from nse_pipeline.store.histories import Histories

COLUMNS = ("series", "open", "close", "prev_close")
_TICK = TWO_TICKS // 2
_PAUSE_DAYS = 10  # some shares trade only weekly
_RESUMES_WITHIN = 3  # times its last price: after a pause, only a larger move is suspect

_UNLINKED = "The previous close on {day} is {stated:money}, but {before} closed at {close:money}: "
BAR_LOST = Cause(
    "bar_lost",
    "instrument_gap",
    "error",
    _UNLINKED + "NSE's history lacks a bar.",
    "Run `nse-pipeline sync {symbol} --start {start} --end {day}`.",
    "previous closes show a bar that NSE's history lacks",
)
UNLINKED = Cause(
    "previous_close_differs",
    "instrument_gap",
    "warning",
    _UNLINKED + "a row is missing or wrong, or NSE restated it.",
    f"{EXPLAIN} {REFRESH}",
    "previous closes are not the close before them",
)
RESTATED = Cause(
    "restated_after_pause",
    "instrument_gap",
    "info",
    _UNLINKED + "NSE may restate it after a pause.",
    EXPLAIN,
    "previous closes were restated after a pause",
)

_OWN = "import a CSV headed symbol,ex-date,factor,note"
_MOVED = "It opened at {opened:money} after closing at {close:money} on {before} ({move:+.0%})"
JUMP = Cause(
    "jump",
    "unexplained_jump",
    "warning",
    _MOVED + ", and no corporate action explains that.{more}",
    f"{EXPLAIN} For a split or a bonus, {_OWN}. A factor of 1 says that the move was real.",
    "opens lie far from the close before, with no corporate action",
)
JUMP_AFTER_PAUSE = JUMP._replace(
    name="jump_after_pause", severity="info", many="opens after a pause lie far from the last close"
)
JUMP_WITHOUT_ACTIONS = JUMP._replace(
    name="jump_without_actions",
    advice="Run `nse-pipeline sync --only-actions`.",
    many="opens lie far from the close before, on days whose corporate actions are not loaded",
)
DOUBTFUL = Cause(
    "doubtful_factor",
    "corporate_action",
    "warning",
    "After the factor {factor:.4g} for {texts}, it still opened {move:+.0%}.",
    f"`nse-pipeline actions {{symbol}}` lists its factors. If you know the right one, {_OWN}.",
    "factors do not fit the price move",
)
DEMERGER = DOUBTFUL._replace(
    name="demerger",
    message="The factor {factor:.4g} for {texts} is an estimate from the open.",
    many="demergers have factors that are estimates from the open",
)
UNSEEN_DEMERGER = DOUBTFUL._replace(
    name="demerger_in_gap",
    message="{texts} fell in days that were never loaded, so it is not adjusted for.",
    many="demergers fell in days that were never loaded",
)
UNREAD = DOUBTFUL._replace(
    name="unread_action",
    message="{texts} could not be read, so it is not adjusted for.",
    many="actions could not be read",
)
UNREAD_DIVIDEND = UNREAD._replace(
    name="unread_dividend",
    advice="`nse-pipeline actions {symbol}` lists its actions. Import that day's as a CSV headed "
    "symbol,ex-date,purpose, with a purpose such as 'Dividend Rs 2'.",
    many="dividends could not be read",
)
UNMATCHED = Cause(
    "unmatched_actions",
    "corporate_action",
    "info",
    "{count} actions name no known instrument, such as {examples}.",
    "`nse-pipeline actions` lists them. They apply once those shares are loaded.",
)
OWN_UNMATCHED = UNMATCHED._replace(name="own_actions_unmatched", severity="warning")


def history_faults(scope: Scope, bars: Histories, shown: Mask) -> Iterator[Fault]:
    steps = Steps(scope.snapshot, bars)
    factors = {step.row: step.total for step in steps.steps if step.applied}
    closes, stated = bars["close"], bars["prev_close"]
    for row in broken_links(closes, stated).tolist():
        if bars.follows[row] and shown[row]:
            close, previous = int(closes[row - 1]), int(stated[row])
            factor = float(factors[row]) if row in factors else None
            if cause := _why_unlinked(scope, bars, row, close, previous, factor):
                before, day = _day(bars, row - 1), _day(bars, row)
                values = {"stated": previous, "before": before, "close": close}
                owner = bars.instruments[bars.owner[row]]
                yield fault(cause, owner, day, previous / close, before + DAY, **values)
    for step in steps.steps:
        if step.flags and shown[step.row]:
            yield from _break(bars, step, bool(steps.cover.lacking[step.row]))


def _why_unlinked(
    scope: Scope, bars: Histories, row: int, close: int, stated: int, factor: float | None
) -> Cause | None:
    """A previous close that is not the close before it betrays a bar that is not stored."""
    coverage, between = scope.snapshot.coverage, slice(bars.days[row - 1] + 1, bars.days[row])
    unproved = ~coverage.settled[between] & coverage.weekday[between]
    unknown = unproved | coverage.lost[between]
    if unknown.any():
        received = coverage.received(bars.instruments[bars.owner[row]])[between]
        if (unknown & ~received).any():
            return None  # those days are missing or were never asked for, and have their finding
    # NSE restates a previous close for some actions, and when a share's tick grows.
    if factor is not None:
        days = map(from_number, range(between.start, between.stop))
        adjacent = not unproved.any() and coverage.calendar.sessions.keys().isdisjoint(days)
        if adjacent or abs(close * factor - stated) <= TWO_TICKS:
            return None
    if close % _TICK and not stated % _TICK and abs(close - stated) < _TICK:
        return None
    return BAR_LOST if unproved.any() else RESTATED if _paused(bars, row) else UNLINKED


def _break(bars: Histories, step: Step, lacks_actions: bool) -> Iterator[Fault]:
    """What an adjusted read flags."""
    row, ratio, more = step.row, step.move, ""
    day = _day(bars, row)
    # An ex-date with no bar is named, since the user's own action must give it.
    texts = "; ".join(
        f"'{action.text}'" + f" of {action.ex_date}" * (action.ex_date != day)
        for action in dict.fromkeys(applied.action for applied in step.applied)
    )
    if step.flags & Flag.UNEXPLAINED_JUMP or step.unadjustable:
        ordinary = _paused(bars, row) and 1 / _RESUMES_WITHIN < step.move < _RESUMES_WITHIN
        cause = JUMP_AFTER_PAUSE if ordinary else JUMP_WITHOUT_ACTIONS if lacks_actions else JUMP
        more = f" Listed: {texts}." if texts else ""
        if step.unadjustable and not lacks_actions:
            more += " No actions are loaded for it, so its earlier adjusted values are null."
    elif step.flags & Flag.DOUBTFUL_FACTOR:
        cause = DOUBTFUL
    elif step.flags & Flag.DEMERGER:
        cause = UNSEEN_DEMERGER if step.flags & Flag.AFTER_GAP else DEMERGER
        ratio = float(step.total)
    elif step.flags & Flag.UNREAD_ACTION:
        cause = UNREAD if "unread" in step.kinds else UNREAD_DIVIDEND
    else:
        return
    values = {
        "opened": bars.table["open"][row].as_py(),
        "close": bars.table["close"][row - 1].as_py(),
        "before": _day(bars, row - 1),
        "move": step.move - 1,
        "factor": float(step.total),
        "texts": texts,
        "more": more,
    }
    yield fault(cause, bars.instruments[bars.owner[row]], day, ratio, None, **values)


def unmatched_actions(scope: Scope, start: date, end: date) -> Iterator[Fault]:
    found = actions.standing(scope.snapshot.connection, start, end)
    if unmatched := actions_by_instrument(scope.snapshot, found).get(None, []):
        cause = OWN_UNMATCHED if any(action.factor for action in unmatched) else UNMATCHED
        examples = ", ".join(sorted({action.symbol for action in unmatched})[:5])
        values = {"count": len(unmatched), "examples": examples}
        yield Fault(cause, None, unmatched[0].ex_date, unmatched[-1].ex_date, values)


def _day(bars: Histories, row: int) -> date:
    return from_number(bars.days[row])


def _paused(bars: Histories, row: int) -> bool:
    """Whether the share had not traded for a while, being suspended or thin."""
    return bool(bars.days[row] - bars.days[row - 1] > _PAUSE_DAYS)
