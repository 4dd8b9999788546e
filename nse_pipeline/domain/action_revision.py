"""What a new list of corporate actions does to those that are stored.

A list always adds its rows, and a row replaces one that it corrects. A row that is merely absent
is retired only by a complete list.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date

from nse_pipeline.domain.action_coverage import KINDS, ActionCoverage
from nse_pipeline.domain.action_words import normalise, wording
from nse_pipeline.domain.actions import FURTHEST_MOVE, Action, listed_again
from nse_pipeline.domain.days import DAY, days_in, describe_span, india_day

# Before these days NSE's list is sparse, or the board did not exist.
_ROWS_EXPECTED_FROM = {"main": date(2000, 1, 1), "etf": date(2002, 1, 1), "sme": date(2012, 9, 1)}
_LONGEST_FAULT = 7 * DAY  # an answer that stands for this long is NSE's real one
_FULL_DOWNLOAD = 20  # rows
_ROWS_FOR_EACH_WITHDRAWAL = 25


@dataclass
class Revision:
    added: list[Action] = field(default_factory=list)
    retired: list[Action] = field(default_factory=list)
    coverage: list[ActionCoverage] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # why a reply was not believed


def revise_listed(
    standing: Sequence[Action],
    earlier: Sequence[ActionCoverage],
    actions: Iterable[Action],
    coverage: Sequence[ActionCoverage],
    copied: bool,
) -> Revision:
    """Applies a reply or a download from NSE's site.

    `standing` and `earlier` are what the site said before about the same days, in order of
    loading. A list that is `copied` from another home can be older than those.
    """
    offered = {action.identity: action for action in actions}
    newer = [e for e in earlier if copied and coverage and e.known_at > coverage[0].known_at]
    known = {old.identity for old in standing}
    revision = Revision()
    revision.added = [
        action
        for identity, action in offered.items()
        if identity not in known and not _overtaken(action, newer)
    ]
    news = defaultdict(list)
    for action in revision.added:
        news[action.symbol].append(action)

    retired: dict[Action, None] = {}
    for span in coverage:
        listed = [action for action in offered.values() if _within(action, span)]
        stored = [old for old in standing if _within(old, span)]
        if not span.fetched:  # a download may be of some companies, or purposes, only
            symbols, kinds = {a.symbol for a in listed}, {k for a in listed for k in a.kinds}
            stored = [old for old in stored if old.symbol in symbols and old.kinds <= kinds]
        lost = len(stored) - len(listed)
        complete = bool(listed) and lost <= 1 + len(listed) // _ROWS_FOR_EACH_WITHDRAWAL
        if not span.fetched:
            complete &= span.kinds == KINDS and not span.symbol and len(listed) >= _FULL_DOWNLOAD
        elif not complete and (stored or span.end >= _ROWS_EXPECTED_FROM[span.segment]):
            if _heard_before(span, earlier, contradicts=bool(stored)):
                complete = lost <= 2
            else:
                span = span._replace(believed=False)
                revision.doubts.append(_doubt(span, len(listed), len(stored)))
        revision.coverage.append(span)
        for old in stored:
            stays = old.identity in offered or (copied and old.known_at > span.known_at)
            if not stays and (complete or any(_corrects(new, old) for new in news[old.symbol])):
                retired[old] = None
    revision.retired = list(retired)
    return revision


def _within(action: Action, span: ActionCoverage) -> bool:
    return span.segment == action.segment and span.start <= action.ex_date <= span.end


def _overtaken(action: Action, newer: Sequence[ActionCoverage]) -> bool:
    """An old announcement, of a day for which NSE has been asked since."""
    announced = action.ex_date > india_day(action.known_at)
    return announced and any(span.fetched and _within(action, span) for span in newer)


def _corrects(new: Action, old: Action) -> bool:
    """The same action with other numbers, or with another ex-date."""
    if new.ex_date != old.ex_date:
        reach = FURTHEST_MOVE / 2 if "dividend" in old.kinds else FURTHEST_MOVE  # they recur
        near = abs(new.ex_date - old.ex_date) <= reach
        return near and normalise(new.text) == normalise(old.text)
    if old.kinds and "dividend" not in old.kinds:  # only dividends come in twos
        return old.kinds <= new.kinds
    return wording(new.text) == wording(old.text)


def _heard_before(
    span: ActionCoverage, earlier: Sequence[ActionCoverage], contradicts: bool
) -> bool:
    """Whether NSE gave the same answer for these days long enough ago to rule out a fault."""
    heard: set[date] = set()
    for before in earlier:
        if (before.segment, before.symbol, before.fetched) == (span.segment, "", True):
            days = days_in(before.start, before.end)
            if before.believed and contradicts:
                heard.difference_update(days)
            elif before.believed or span.known_at - before.known_at >= _LONGEST_FAULT:
                heard.update(days)
    last = min(span.end, india_day(span.known_at) - _LONGEST_FAULT)
    return heard.issuperset(days_in(span.start, max(span.start, last)))


def _doubt(span: ActionCoverage, listed: int, stored: int) -> str:
    what = f"{listed or 'no'} actions ({span.segment}) for {describe_span(span.start, span.end)}"
    kept = f", where {stored:,} are stored. Those are kept" if stored else ""
    return f"NSE listed {what}{kept}. That may be a fault, so a later sync asks again."


def revise_own(standing: Sequence[Action], actions: Iterable[Action], copied: bool) -> Revision:
    """A file of the user's replaces their earlier rows of each symbol and ex-date in it."""
    written = {(old.symbol, old.ex_date): old.known_at for old in standing if copied}
    offered = {
        action.identity: action
        for action in actions
        if written.get((action.symbol, action.ex_date), action.known_at) <= action.known_at
    }
    days = {(action.symbol, action.ex_date) for action in offered.values()}
    known = {old.identity for old in standing}
    return Revision(
        [action for identity, action in offered.items() if identity not in known],
        [o for o in standing if (o.symbol, o.ex_date) in days and o.identity not in offered],
    )


def revise_bundled(standing: Sequence[Action], actions: Iterable[Action]) -> Revision:
    """Keeps one row for each action, with the first and last bundles that list it."""
    known = {(old.symbol, old.ex_date, old.text): old for old in standing}
    revision = Revision()
    for key, action in {(a.symbol, a.ex_date, a.text): a for a in actions}.items():
        if key not in known:
            revision.added.append(action)
        elif (both := listed_again(known[key], action)) != known[key]:
            revision.added.append(both._replace(line=action.line))
            revision.retired.append(known[key])
    return revision
