"""The instruments, as a frame."""

from itertools import pairwise

import pandas as pd
import pyarrow as pa

from nse_pipeline.domain.days import EARLIEST, LATEST, DateLike, Span, from_number
from nse_pipeline.reading.frames import as_frame
from nse_pipeline.reading.opening import open_snapshot
from nse_pipeline.settings import Settings
from nse_pipeline.store import bars
from nse_pipeline.store.snapshot import Snapshot


def read_instruments(
    *, as_of: DateLike | None = None, settings: Settings | None = None
) -> pd.DataFrame:
    """Every instrument that has bars or is on a list, delisted ones included."""
    with open_snapshot(settings, None, as_of) as snapshot:
        extents = bars.extents(snapshot.connection) if as_of is None else _extents(snapshot)
    known = [i for i in snapshot.directory.instruments if i.symbol in extents or i.name is not None]
    texts = {
        "symbol": [instrument.symbol for instrument in known],
        "name": [instrument.name for instrument in known],
        "isin": [instrument.isins[-1] if instrument.isins else None for instrument in known],
        "kind": [instrument.kind for instrument in known],
    }
    columns = {name: pa.array(values, pa.string()) for name, values in texts.items()}
    for side, name in enumerate(("first_bar", "last_bar")):
        days = [extents.get(instrument.symbol, (None, None))[side] for instrument in known]
        columns[name] = pa.array(days, pa.date32())
    return as_frame(pa.table(columns))


def _extents(snapshot: Snapshot) -> dict[str, Span]:
    return {
        instrument.symbol: (from_number(history.days[first]), from_number(history.days[stop - 1]))
        for history in snapshot.histories(EARLIEST, LATEST, [])
        for instrument, (first, stop) in zip(
            history.instruments, pairwise(history.bounds), strict=True
        )
        if first < stop
    }
