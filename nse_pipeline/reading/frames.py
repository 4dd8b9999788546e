"""pandas frames for notebooks."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nse_pipeline.domain.adjustment import Adjust
from nse_pipeline.domain.bars import PUBLIC_COLUMNS, Flag, dates, ints
from nse_pipeline.domain.days import DateLike
from nse_pipeline.domain.indices import Index
from nse_pipeline.reading.opening import open_snapshot
from nse_pipeline.reading.periods import Grouping, Interval, Periods
from nse_pipeline.reading.query import Query
from nse_pipeline.settings import Settings
from nse_pipeline.store.snapshot import Names, Snapshot

_WIDE = ("symbol", "date", "close")


def read_bars(
    instruments: Names = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    *,
    adjust: Adjust | None = None,
    adjust_to: DateLike | None = None,
    infer: bool = True,
    interval: Interval | None = None,
    as_of: DateLike | None = None,
    exact: bool = False,
    columns: Sequence[str] | None = None,
    settings: Settings | None = None,
) -> pd.DataFrame:
    """One row a bar, by instrument and date.

    Args:
        instruments: Symbols, former symbols, ISINs or names of indices. None means all shares.
        start: The first day, included.
        end: The last day, included.
        adjust: "splits" for splits, bonuses and rights; "total" for dividends and demergers too.
        adjust_to: Prices as a holder saw them on this day. It needs no later actions, ends the
            range, and means "splits" unless `adjust` says otherwise.
        infer: False applies no inferred factor, and leaves values before such a break null.
        interval: "week" or "month" combines the adjusted bars, dated by their last session.
        as_of: Reads the database as it stood at this moment.
        exact: Arrow decimals in place of float64.
        columns: The columns to give, in order. Fewer are quicker.
        settings: The home to read, if not the one that the environment names.
    """
    wanted = PUBLIC_COLUMNS if columns is None else columns
    query = Query(start, end, adjust, wanted, exact, adjust_to, infer, interval)
    with open_snapshot(settings, instruments, as_of) as snapshot:
        frame = _joined(query.schema, query.tables(snapshot))
    query.notices.warn()
    return frame


def read_closes(
    instruments: Names = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    *,
    adjust: Adjust | None = "splits",
    adjust_to: DateLike | None = None,
    infer: bool = True,
    interval: Interval | None = None,
    as_of: DateLike | None = None,
    settings: Settings | None = None,
) -> pd.DataFrame:
    """Closes, dates by symbols, adjusted for splits, bonuses and rights. NaN for no bar.

    The parameters are those of `read_bars`.
    """
    query = Query(start, end, adjust, _WIDE, False, adjust_to, infer, interval)
    with open_snapshot(settings, instruments, as_of) as snapshot:
        frame = _wide(snapshot, query.tables(snapshot))
    query.notices.warn()
    return frame


def read_returns(
    instruments: Names = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    *,
    adjust: Adjust | None = "total",
    adjust_to: DateLike | None = None,
    infer: bool = True,
    interval: Interval | None = None,
    as_of: DateLike | None = None,
    settings: Settings | None = None,
) -> pd.DataFrame:
    """Each bar's total return since the bar before, dates by symbols. NaN across a break.

    The parameters are those of `read_bars`. It needs no actions after the range's end.
    """
    query = Query(start, end, adjust, _WIDE, False, adjust_to, infer, interval)
    with open_snapshot(settings, instruments, as_of) as snapshot:
        frame = _wide(snapshot, _returns(snapshot, query))
    query.notices.warn()
    return frame


def _returns(snapshot: Snapshot, query: Query) -> Iterator[pa.Table]:
    periods = query.interval and Periods(snapshot, query.interval, query.span)
    for bars, shown, steps in query.batches(snapshot, ["close"], to_basis=False):
        closes = bars["close"]
        before = np.where(bars.follows, np.roll(closes, 1), np.nan)
        for number, instrument in enumerate(bars.instruments):
            if isinstance(instrument, Index):
                before[bars["flags"] & Flag.AFTER_GAP.value != 0] = np.nan
                continue
            unknown = [bars.row_from(number, join.date) for join in instrument.joins]
            if adjust := query.adjust:
                unknown, row = [], bars.row_from(number, query.span[0])
                # A first return can reach back to before the actions begin.
                if row and bars.follows[row]:
                    after, until = bars.days[row - 1 : row + 1].tolist()
                    unknown = [row] * bool(
                        query.factors.cover.holes(instrument, adjust, after, until)
                    )
                for step in steps[number]:
                    factor = np.nan if step.unresolved(adjust) else float(step.factor(adjust))
                    before[bars.row_from(number, step.day)] *= factor
            before[[row for row in unknown if row is not None]] = np.nan
        growth, owner, days = (closes / before)[shown], bars.owner[shown], bars.days[shown]
        if periods:
            grouping = Grouping(periods, bars, shown)
            growth = np.multiply.reduceat(growth, grouping.firsts)
            owner, days = owner[grouping.firsts], grouping.days
        symbols = pa.array([instrument.symbol for instrument in bars.instruments])
        yield pa.table([symbols.take(owner), dates(days), growth - 1], names=_WIDE)


def as_frame(table: pa.Table) -> pd.DataFrame:
    def dtype(kind: pa.DataType) -> object:
        if pa.types.is_decimal(kind):
            return pd.ArrowDtype(kind)
        return pd.Int64Dtype() if kind == pa.int64() else None

    frame: pd.DataFrame = table.to_pandas(
        types_mapper=dtype, date_as_object=False, coerce_temporal_nanoseconds=True
    )
    return frame


def _joined(schema: pa.Schema, tables: Iterable[pa.Table]) -> pd.DataFrame:
    """Converts one column at a time, and lets it go, so that all is never held twice."""
    whole = pa.concat_tables([schema.empty_table(), *tables])
    waiting = dict(zip(schema.names, whole.columns, strict=True))
    del whole
    columns = {}
    for name in schema.names:
        columns[name] = as_frame(pa.table({name: waiting.pop(name)}))[name]
        pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def _wide(snapshot: Snapshot, tables: Iterable[pa.Table]) -> pd.DataFrame:
    named = [] if snapshot.names is None else snapshot.instruments
    places = {instrument.symbol: number for number, instrument in enumerate(named)}
    parts, traded = [], np.zeros(1, bool)
    for table in tables:
        runs = pc.run_end_encode(table["symbol"].combine_chunks())
        owners = [places.setdefault(symbol, len(places)) for symbol in runs.values.to_pylist()]
        days = ints(table["date"])
        traded = np.pad(traded, (0, max(days.max() + 1 - len(traded), 0)))
        traded[days] = True
        parts.append((owners, np.diff(runs.run_ends, prepend=0), days, table["close"].to_numpy()))
    row_of_day = np.cumsum(traded) - 1
    # Each symbol's values lie together, as they do in the parts and in a frame.
    grid = np.full((len(places), int(traded.sum())), np.nan)
    for owners, lengths, days, values in parts:
        grid.ravel()[np.repeat(owners, lengths) * grid.shape[1] + row_of_day[days]] = values
    sessions = np.flatnonzero(traded).astype("datetime64[D]").astype("datetime64[ns]")
    index, columns = pd.DatetimeIndex(sessions, name="date"), pd.Index(list(places), name="symbol")
    return pd.DataFrame(grid.T, index, columns, copy=False)
