"""The checks that compare a bar with the one before it."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from nse_pipeline.domain.adjustment import TWO_TICKS, Step
from nse_pipeline.domain.bars import Flag, rupees
from nse_pipeline.domain.days import DAY, day_number
from nse_pipeline.domain.findings import Finding, Severity
from nse_pipeline.domain.planning import broken_links
from nse_pipeline.quality.batch import EXPLAIN, Batch

_TICK = TWO_TICKS // 2
_RESUMES_WITHIN = 3  # times its last price: after a pause, only a larger move is suspect
_OWN_ACTION = "import a CSV of symbol, ex-date, factor and note."


def instrument_gaps(batch: Batch) -> Iterator[Finding]:
    """A previous close that is not the close before it betrays a bar that is not stored."""
    bars, coverage = batch.bars, batch.snapshot.coverage
    closes, stated = bars["close"], bars["prev_close"]
    factors = {step.row: step.total for step in batch.steps.steps if step.applied}
    sessions = {day_number(day) for day in coverage.calendar.days}
    for row in broken_links(closes, stated).tolist():
        if not (bars.follows[row] and batch.shown[row]):
            continue
        instrument, between = batch.instrument(row), slice(bars.days[row - 1] + 1, bars.days[row])
        received = coverage.received(instrument)[between]
        if (coverage.lost[between] & ~received).any():
            continue  # the market's finding covers it, once for all shares
        unproved = ~coverage.settled[between] & coverage.weekday[between]
        adjacent = not unproved.any() and sessions.isdisjoint(range(between.start, between.stop))

        # NSE restates a previous close for some actions, and when a share's tick grows.
        close, previous = int(closes[row - 1]), int(stated[row])
        if row in factors and (adjacent or abs(close * factors[row] - previous) <= TWO_TICKS):
            continue
        if close % _TICK and not previous % _TICK and abs(close - previous) < _TICK:
            continue

        before, day = batch.day(row - 1), batch.day(row)
        start = min(before + DAY, day)
        sync = f"nse-pipeline sync {shlex.quote(instrument.symbol)} --start {start} --end {day}"
        severity: Severity = "warning"
        if (unproved & received).any():
            severity, cause, advice = "error", "NSE's history lacks a bar", f"Run `{sync}`."
        elif unproved.any():
            cause, advice = "the days between were never loaded", f"Run `{sync}`."
        elif batch.after_pause(row):
            severity, cause, advice = "info", "NSE may restate it after a pause", EXPLAIN
        else:
            cause = "a row is missing or wrong, or NSE restated it"
            advice = f"{EXPLAIN} `nse-pipeline sync --refresh` asks for those days again."
        message = (
            f"The previous close on {day} is {rupees(previous)}, but {before} closed at "
            f"{rupees(close)}: {cause}."
        )
        found = batch.finding(row, "instrument_gap", severity, message, advice, previous / close)
        yield replace(found, start=start)


def breaks(batch: Batch) -> Iterator[Finding]:
    """What an adjusted read flags. Days that were never loaded have findings of their own."""
    of_an_action = Flag.DOUBTFUL_FACTOR | Flag.DEMERGER | Flag.UNREAD_ACTION
    for step in batch.steps.steps:
        if not (step.flags and batch.shown[step.row]):
            continue
        if step.flags & Flag.UNEXPLAINED_JUMP or step.unadjustable:
            yield _jump(batch, step)
        elif step.flags & of_an_action:
            yield _action(batch, step)


def _jump(batch: Batch, step: Step) -> Finding:
    when = "over days never loaded" if step.flags & Flag.AFTER_GAP else "at the open"
    message = f"It moved {step.move - 1:+.0%} {when}, and no corporate action explains that."
    if step.applied:
        message += f" Listed: {_texts(batch, step)}."
    advice = f"For a split or a bonus, {_OWN_ACTION} A factor of 1 says that the move was real."
    if batch.steps.cover.lacking[step.row]:
        advice = "Run `nse-pipeline sync --only-actions`."
    elif step.unadjustable:
        message += " No actions are loaded for it, so its earlier adjusted values are null."
    ordinary = batch.after_pause(step.row) and 1 / _RESUMES_WITHIN < step.move < _RESUMES_WITHIN
    severity: Severity = "info" if ordinary else "warning"
    return batch.finding(step.row, "unexplained_jump", severity, message, advice, step.move)


def _action(batch: Batch, step: Step) -> Finding:
    texts, factor = _texts(batch, step), f"{float(step.total):.4g}"
    advice = f"If you know the right factor, {_OWN_ACTION}"
    if step.flags & Flag.DOUBTFUL_FACTOR:
        message = f"After the factor {factor} for {texts}, it still opened {step.move - 1:+.0%}."
    elif step.flags & Flag.DEMERGER and step.flags & Flag.AFTER_GAP:
        message = f"{texts} fell in days that were never loaded, so it is not adjusted for."
    elif step.flags & Flag.DEMERGER:
        message = f"The factor {factor} for {texts} is an estimate from the open."
    else:
        message = f"{texts} could not be read, so it is not adjusted for."
        if "unread" not in step.kinds:
            advice = (
                "Import that day's actions of the share as a CSV of symbol, ex-date and purpose, "
                "with a purpose such as 'Dividend Rs 2'."
            )
    ratio = float(step.total) if step.flags & Flag.DEMERGER else step.move
    return batch.finding(step.row, "corporate_action", "warning", message, advice, ratio)


def _texts(batch: Batch, step: Step) -> str:
    """An ex-date with no bar is named, since the user's own action must give it."""
    return "; ".join(
        f"'{action.text}'" + f" of {action.ex_date}" * (action.ex_date != batch.day(step.row))
        for action in dict.fromkeys(applied.action for applied in step.applied)
    )
