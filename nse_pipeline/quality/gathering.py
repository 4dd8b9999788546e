"""Gathers the rows that share a cause into one finding."""

import shlex
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date

from nse_pipeline.domain.days import spans_of
from nse_pipeline.domain.findings import CHECKS, Cause, Fault, Finding

# One symptom in many shares at once, or day after day, comes from the market's files or rules.
# A few scattered rows may each have a cause of their own, and stay apart.
_MANY_IN_A_DAY = 20
_MANY_IN_A_RUN, _RUN_BREAKS_AFTER = 100, 14  # rows, and days
_MANY_IN_A_LONG_RUN, _LONG_RUN_BREAKS_AFTER = 20, 92  # for notes, and for lasting causes
_MANY_IN_A_SHARE = 3


def gather(faults: Iterable[Fault]) -> list[Finding]:
    """The most serious first, then by check, then the newest first."""
    by_cause: dict[Cause, list[Fault]] = defaultdict(list)
    for fault in faults:
        by_cause[fault.cause].append(fault)
    findings = [
        _finding(rows) for cause, alike in by_cause.items() for rows in _groups(cause, alike)
    ]
    checks = list(CHECKS)
    return sorted(
        findings, key=lambda f: (f.rank, checks.index(f.check), -f.end.toordinal(), f.symbol or "")
    )


def _groups(cause: Cause, faults: list[Fault]) -> Iterator[list[Fault]]:
    """A group holds every row of its days, or of its share in its days, so a range lists it."""
    if not cause.many:
        yield from ([fault] for fault in faults)
        return
    crowds = _crowds(
        Counter(fault.day for fault in faults), cause.lasting or cause.severity == "info"
    )
    crowded = sorted(crowds)
    groups: dict[object, list[Fault]] = defaultdict(list)
    for fault in faults:
        key = crowds.get(fault.day) or (fault.symbol, bisect_left(crowded, fault.day))
        groups[key].append(fault)
    for rows in groups.values():
        if len(rows) >= _MANY_IN_A_SHARE and (rows[0].symbol or rows[0].day in crowds):
            yield rows
        else:
            yield from ([row] for row in rows)


def _crowds(counts: Counter[date], lasting: bool) -> dict[date, date]:
    """Each day whose rows are gathered across shares, with the last day of its gathering."""
    crowds = {day: day for day, count in counts.items() if count >= _MANY_IN_A_DAY}
    days = sorted(counts)
    for start, end in spans_of(days, _LONG_RUN_BREAKS_AFTER if lasting else _RUN_BREAKS_AFTER):
        run = days[bisect_left(days, start) : bisect_left(days, end) + 1]
        long = lasting and (end - start).days > _LONG_RUN_BREAKS_AFTER
        if sum(map(counts.__getitem__, run)) >= (_MANY_IN_A_LONG_RUN if long else _MANY_IN_A_RUN):
            crowds |= dict.fromkeys(run, end)
    return crowds


def _finding(rows: list[Fault]) -> Finding:
    worst = max(rows, key=lambda row: (row.size, row.day))
    example = worst.worded()
    if len(rows) == 1:
        return example
    symbols, days = {row.symbol for row in rows}, [row.day for row in rows]
    symbol = worst.symbol if len(symbols) == 1 else None
    start, end = min(days), max(days)
    command = ["nse-pipeline check", *([shlex.quote(symbol)] if symbol else [])]
    command += [f"--start {start} --end {end} --rows {example.cause}"]
    spread = f", in {len(symbols):,} instruments" if len(symbols) > 1 else ""
    which = f"{'The largest' if worst.size else 'The newest'} is {worst.symbol or 'the market'}"
    return replace(
        example,
        symbol=symbol,
        start=start,
        end=end,
        count=len(rows),
        traded_as=example.traded_as if symbol else None,
        message=f"{len(rows):,} {worst.cause.many}{spread}. {which} on {worst.day}: "
        f"{example.message}",
        advice=f"`{' '.join(command)}` lists them.",
    )
