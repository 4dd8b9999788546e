"""An index's members on a day, as a frame."""

import pandas as pd
import pyarrow as pa

from nse_pipeline.datasets.members import list_key
from nse_pipeline.domain.days import LATEST, DateLike, as_day
from nse_pipeline.domain.indices import index_key
from nse_pipeline.errors import InstrumentError
from nse_pipeline.reading.frames import as_frame
from nse_pipeline.reading.opening import open_snapshot
from nse_pipeline.settings import Settings
from nse_pipeline.store import indices, members


def read_index_members(
    index: str,
    on: DateLike | None = None,
    *,
    as_of: DateLike | None = None,
    settings: Settings | None = None,
) -> pd.DataFrame:
    """An index's members, from the last stored list on or before a day.

    The columns are `symbol` (the share's present one), `industry`, and `listed_as_of`, the day of
    the list that answers. A day before the first list is refused.

    Args:
        index: The index's name or former name, in any case or spacing.
        on: The day. By default the newest list answers.
        as_of: Answer from what was stored at that moment.
        settings: In place of those from the environment.
    """
    day, name = LATEST if on is None else as_day(on), str(index)
    with open_snapshot(settings, None, as_of) as snapshot:
        connection, known = snapshot.connection, snapshot.known
        found = indices.find(connection, name, known)
        names = {list_key(key) for key in (name, *(found.keys if found else ()))} - {""}
        lists = members.lists(connection, names, known)
        if not lists:
            raise InstrumentError(
                "UNKNOWN_INDEX",
                f"No list of the members of '{name[:60]}' is stored. "
                f"`nse-pipeline sync --index {index_key(name)[:60]}` fetches today's.",
            )
        if day < lists[0][0]:
            raise InstrumentError(
                "MEMBERS_NOT_KNOWN",
                f"The first stored list of {name} is of {lists[0][0]}, so its members on {day} "
                "are not known. NSE keeps no earlier lists: import one, if you have it.",
            )
        listed_on, load_id = [row for row in lists if row[0] <= day][-1]
        listed = members.members(connection, load_id)
        holders = [snapshot.directory.holder(member.symbol, listed_on) for member in listed]
    columns = {
        "symbol": [
            (holder or member).symbol for holder, member in zip(holders, listed, strict=True)
        ],
        "industry": pa.array([member.industry or None for member in listed], pa.string()),
        "listed_as_of": [listed_on] * len(listed),
    }
    return as_frame(pa.table(columns).sort_by("symbol"))
