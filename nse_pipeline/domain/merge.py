"""Merging observations into bars. A bar depends on the set of its observations, not their order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nse_pipeline.domain.bars import (
    BAR,
    EQUITY_SERIES,
    NULL,
    OBSERVATION,
    UNITS_PER_RUPEE,
    VALUES,
    Flag,
    Ints,
    Mask,
    ints,
    nullable,
)
from nse_pipeline.domain.records import MARKET_LAYOUTS, Load

FIELDS = ("series", *VALUES)
SERIES, OPEN, HIGH, LOW, CLOSE, TURNOVER = (
    FIELDS.index(name) for name in ("series", "open", "high", "low", "close", "turnover")
)


@dataclass(frozen=True)
class Changes:
    inserted: pa.Table  # bars
    replaced: pa.Table  # bars
    observations: pa.Table  # to keep, now that their bar has more than one
    new: Mask  # for each incoming row: it made a bar
    revised: Mask  # for each incoming row: it changed a bar's values


def merge(observations: pa.Table, loads: Mapping[int, Load]) -> pa.Table:
    """One bar for each symbol and date."""
    return _Evidence(observations, loads).bars(np.arange(len(observations)))


def apply(stored: pa.Table, incoming: pa.Table, loads: Mapping[int, Load]) -> Changes:
    """What to write when `incoming`, in order of load, joins the stored observations."""
    table = pa.concat_tables([stored, incoming])
    evidence = _Evidence(table, loads)
    keys, count = evidence.keys, len(stored)
    kept = np.arange(len(table)) < count
    new, revised = np.zeros_like(kept), np.zeros_like(kept)

    # Each round takes one more row for each key, so a batch equals its files loaded one by one.
    waiting = np.arange(count, len(table))
    while len(waiting):
        round_keys, first = np.unique(keys[waiting], return_index=True)
        rows, waiting = waiting[first], np.delete(waiting, first)
        known = np.flatnonzero(kept & np.isin(keys, round_keys))
        new[rows] = ~np.isin(round_keys, keys[known])
        again = rows[~new[rows]]
        if len(again):
            both = np.concatenate([known, again])
            revised[again] = (evidence.values(known)[0] != evidence.values(both)[0]).any(axis=0)
        kept[rows] = True
        kept[again] = revised[again] | ~evidence.repeats(known, again)

    touched = np.flatnonzero(kept & np.isin(keys, keys[count:][kept[count:]]))
    touched_keys, group, sources = np.unique(keys[touched], return_inverse=True, return_counts=True)
    before = np.bincount(group[touched < count], minlength=len(touched_keys))
    # A bar with one source is its own observation, until a second source arrives.
    unwritten = (sources[group] > 1) & ((touched >= count) | (before[group] == 1))
    bars = evidence.bars(touched)
    return Changes(
        inserted=bars.filter(before == 0),
        replaced=bars.filter(before > 0),
        observations=table.take(touched[unwritten]).sort_by("symbol"),
        new=new[count:],
        revised=revised[count:],
    )


def differs(observation: Mapping[str, Any], bar: Mapping[str, Any]) -> list[str]:
    """The fields in which one observation contradicts its bar."""
    fields = [name for name in FIELDS if observation[name] not in (None, bar[name])]
    if "turnover" in fields and _rounds_to(
        *np.array([[bar["turnover"]], [observation["turnover"]]])
    ):
        fields.remove("turnover")
    return fields


class _Evidence:
    """Observations as arrays, with how far each is trusted."""

    def __init__(self, table: pa.Table, loads: Mapping[int, Load]) -> None:
        self.table = table
        symbols = pc.unique(table["symbol"]).sort()
        self.keys = ints(pc.index_in(table["symbol"], symbols)) << 20 | ints(table["date"])
        series = pc.index_in(table["series"], pa.array(EQUITY_SERIES))
        self.fields = np.stack([ints(series), *(ints(table[name]) for name in VALUES)])

        ids, which = np.unique(ints(table["load_id"]), return_inverse=True)
        used = [loads[int(number)] for number in ids]
        newest = sorted(used, key=lambda load: (load.capture.retrieved_at, load.id), reverse=True)
        place = {load.id: n for n, load in enumerate(sorted(newest, key=lambda load: load.rank))}
        kinds = [(load.layout, load.capture.imported) for load in used]
        source = {kind: n for n, kind in enumerate(set(kinds))}
        self.place = np.array([place[load.id] for load in used], np.int64)[which]
        self.source = np.array([source[kind] for kind in kinds], np.int64)[which]
        self.market = np.array([load.layout in MARKET_LAYOUTS for load in used], bool)[which]

    def repeats(self, known: Ints, rows: Ints) -> Mask:
        """Whether each row says just what its source said the time before."""
        both = np.concatenate([known, rows])
        both = both[np.lexsort((-self.place[both], self.source[both], self.keys[both]))]
        later, earlier = both[1:], both[:-1]
        same = (self.keys[later] == self.keys[earlier]) & (
            self.source[later] == self.source[earlier]
        )
        same &= (self.fields[:, later] == self.fields[:, earlier]).all(axis=0)
        return np.isin(rows, later[same])

    def values(self, rows: Ints) -> tuple[Ints, Ints, Ints]:
        """For each key in order: the merged fields, the best-ranked row, and the flags."""
        # A file of one series can hold a BE row for a day whose bar is the EQ row.
        eq = self.fields[SERIES, rows] == 0
        rows = rows[eq | self.market[rows] | ~np.isin(self.keys[rows], self.keys[rows[eq]])]
        rows = rows[np.lexsort((self.place[rows], self.keys[rows]))]
        _, first, group = np.unique(self.keys[rows], return_index=True, return_inverse=True)
        fields = self.fields[:, rows]
        merged = fields[:, first]
        flags = np.zeros(len(first), np.int64)

        depth = np.arange(len(rows)) - first[group]
        others = np.flatnonzero(depth)
        others = others[np.argsort(depth[others], kind="stable")]
        for level in np.split(others, np.flatnonzero(np.diff(depth[others])) + 1):
            best, offered = merged[:, group[level]], fields[:, level]
            better = best == NULL
            better[TURNOVER] |= _rounds_to(offered[TURNOVER], best[TURNOVER])
            merged[:, group[level]] = np.where(better, offered, best)

        final, offered = merged[:, group[others]], fields[:, others]
        agrees = (offered == final) | (offered == NULL)
        agrees[TURNOVER] |= _rounds_to(final[TURNOVER], offered[TURNOVER])
        differing = others[~agrees.all(axis=0)]
        if len(differing):
            # A source's older word was corrected. Its latest word, if overruled, disagrees.
            pairs = np.stack([group, self.source[rows]])
            latest = np.isin(differing, np.unique(pairs, axis=1, return_index=True)[1])
            flags[group[differing[latest]]] |= Flag.SOURCES_DISAGREE
            flags[group[differing[~latest]]] |= Flag.REVISED
        ends = merged[[OPEN, CLOSE]]
        flags[((ends < merged[LOW]) | (ends > merged[HIGH])).any(axis=0)] |= Flag.OHLC_RANGE
        return merged, rows[first], flags

    def bars(self, rows: Ints) -> pa.Table:
        merged, best, flags = self.values(rows)
        taken = self.table.select([n for n in OBSERVATION.names if n not in VALUES]).take(best)
        columns = {name: taken[name] for name in taken.column_names}
        columns |= {name: nullable(merged[FIELDS.index(name)]) for name in VALUES}
        sources = np.unique(self.keys[rows], return_counts=True)[1]
        return pa.table(columns | {"flags": flags, "sources": sources}, schema=BAR)


def _rounds_to(precise: Ints, rough: Ints) -> Mask:
    """Whether a spreadsheet that shows one decimal, or none, would print `rough` for `precise`."""
    agree = np.zeros(len(precise), bool)
    for step in (UNITS_PER_RUPEE, UNITS_PER_RUPEE // 10):
        agree |= (rough % step == 0) & (2 * np.abs(precise - rough) <= step)
    agree &= precise != NULL
    return agree
