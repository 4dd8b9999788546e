"""pandas frames for notebooks."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nse_pipeline.adjusting import steps
from nse_pipeline.domain.adjustment import Adjust
from nse_pipeline.domain.bars import PUBLIC_COLUMNS, dates, ints
from nse_pipeline.domain.days import DateLike
from nse_pipeline.reading.opening import open_snapshot
from nse_pipeline.reading.query import Query
from nse_pipeline.settings import Settings
from nse_pipeline.store.histories import Histories
from nse_pipeline.store.snapshot import Names, Snapshot


def read_bars(
    instruments: Names = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    *,
    adjust: Adjust | None = None,
    as_of: DateLike | None = None,
    exact: bool = False,
    columns: Sequence[str] | None = None,
    settings: Settings | None = None,
) -> pd.DataFrame:
    """One row a bar, by instrument and date. Prices are float64, or Arrow decimals if `exact`."""
    query = Query(start, end, adjust, PUBLIC_COLUMNS if columns is None else columns, exact)
    with open_snapshot(settings, instruments, as_of) as snapshot:
        table = pa.concat_tables([query.schema.empty_table(), *query.tables(snapshot)])
    query.notices.warn()
    return as_frame(table)


def read_closes(
    instruments: Names = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    *,
    adjust: Adjust | None = "splits",
    as_of: DateLike | None = None,
    settings: Settings | None = None,
) -> pd.DataFrame:
    """Closes, dates by symbols, adjusted for splits, bonuses and rights. NaN for no bar."""
    query = Query(start, end, adjust, ("symbol", "date", "close"), exact=False)
    with open_snapshot(settings, instruments, as_of) as snapshot:
        frame = _wide(snapshot, query, query.tables(snapshot))
    query.notices.warn()
    return frame


def read_returns(
    instruments: Names = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    *,
    adjust: Adjust | None = "total",
    as_of: DateLike | None = None,
    settings: Settings | None = None,
) -> pd.DataFrame:
    """Each bar's total return since the bar before, dates by symbols. NaN across a break."""
    query = Query(start, end, adjust, ("symbol", "date", "close"), exact=False)

    def returns(history: Histories) -> pa.Table:
        shown, closes = history.within(*query.span), history["close"]
        before = np.where(history.follows, np.roll(closes, 1), np.nan)
        if adjust:
            found = steps.Steps(snapshot, history)
            found.cover.require(shown, query.span[0])
            own = [step for step in found.steps if shown[step.row]]
            query.notices.note_breaks(history, own, adjust, shown)
            before[found.cover.lacking] = np.nan  # a first return, from before the actions begin
            for step in own:
                factor = np.nan if step.unresolved(adjust) else float(step.factor(adjust))
                before[step.row] *= factor
        symbols = pa.array([instrument.symbol for instrument in history.instruments])
        columns = [symbols.take(history.owner), dates(history.days), closes / before - 1]
        return pa.table(columns, schema=query.schema).filter(shown)

    with open_snapshot(settings, instruments, as_of) as snapshot:
        histories = query.histories(snapshot, query.span[1], steps.COLUMNS)
        frame = _wide(snapshot, query, map(returns, histories))
    query.notices.warn()
    return frame


def as_frame(table: pa.Table) -> pd.DataFrame:
    def dtype(kind: pa.DataType) -> object:
        if pa.types.is_decimal(kind):
            return pd.ArrowDtype(kind)
        return pd.Int64Dtype() if kind == pa.int64() else None

    frame: pd.DataFrame = table.to_pandas(
        types_mapper=dtype, date_as_object=False, coerce_temporal_nanoseconds=True
    )
    return frame


def _wide(snapshot: Snapshot, query: Query, tables: Iterable[pa.Table]) -> pd.DataFrame:
    table = pa.concat_tables([query.schema.empty_table(), *tables])
    symbols = pa.array([instrument.symbol for instrument in snapshot.instruments], pa.string())
    if snapshot.names is None:
        symbols = pc.unique(table["symbol"])
    days = np.sort(ints(pc.unique(table["date"])))
    grid = np.full((len(days), len(symbols)), np.nan)
    place = days.searchsorted(ints(table["date"])), ints(pc.index_in(table["symbol"], symbols))
    grid[place] = table["close"].to_numpy()
    index = pd.DatetimeIndex(days.astype("datetime64[D]").astype("datetime64[ns]"), name="date")
    return pd.DataFrame(grid, index, pd.Index(symbols.to_pylist(), name="symbol"), copy=False)
