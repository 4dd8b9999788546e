"""When each commit was made, judged from clocks that were sometimes wrong."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime


def commits_by(stamps: Sequence[datetime], moment: datetime, present: datetime) -> int:
    """How many of the commits, given in their true order, had been made by that moment.

    The longest rising run of past stamps is believed. Any other commit was stamped by a wrong
    clock, and counts from the believed one before it.
    """
    ends: list[int] = []  # for each length of a rising run, the one that ends earliest
    before: dict[int, int | None] = {}
    for number, stamp in enumerate(stamps):
        if stamp <= present:
            length = bisect_left(ends, stamp, key=stamps.__getitem__)
            before[number] = ends[length - 1] if length else None
            ends[length : length + 1] = [number]
    count, believed = len(stamps), ends[-1] if ends else None
    while believed is not None and stamps[believed] > moment:
        count, believed = believed, before[believed]
    return count
