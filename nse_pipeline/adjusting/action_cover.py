"""Whether corporate actions are loaded for the days between each bar and the one before it."""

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
