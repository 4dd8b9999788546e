"""The one shape of a table of bars. Money is a whole number of ten-thousandths of a rupee."""

from decimal import Decimal
from enum import IntFlag, auto
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

PLACES = 4
UNITS_PER_RUPEE = 10**PLACES
NULL = -1  # no stored value is negative, so this stands for null in numpy

# In order of preference, when a share has rows in two series on one day. RR and IV are trusts.
EQUITY_SERIES = ("EQ", "BE", "BZ", "SM", "ST", "SZ", "RR", "IV")
SME_SERIES = ("SM", "ST", "SZ")
RIGHTS_ENTITLEMENT = r"-RE\d*$"  # how its symbol ends

OHLC = ("open", "high", "low", "close")
PRICES = (*OHLC, "last", "prev_close", "vwap")
MONEY = (*PRICES, "turnover")
QUANTITIES = ("volume", "delivery_quantity")
VALUES = (*PRICES, "volume", "turnover", "trades", "delivery_quantity")
PUBLIC_COLUMNS = ("symbol", "date", "series", *VALUES, "traded_as", "flags")

# What one line of one file says about one share on one day.
OBSERVATION = pa.schema(
    [("symbol", pa.string()), ("date", pa.date32()), ("series", pa.string())]
    + [(name, pa.int64()) for name in (*VALUES, "line", "load_id")]
)
# A bar merges its `sources` observations. Its line and load are the best-ranked one's.
BAR = pa.schema([*OBSERVATION, ("flags", pa.int64()), ("sources", pa.int64())])


class Flag(IntFlag):
    # Stored with the bar, so these three values are part of the database's format.
    OHLC_RANGE = 1
    SOURCES_DISAGREE = 2
    REVISED = 4
    # Added by a read. Stored factors and the SQL views hold these values too.
    UNEXPLAINED_JUMP = auto()
    DOUBTFUL_FACTOR = auto()
    UNREAD_ACTION = auto()
    DEMERGER = auto()
    ESTIMATED = auto()
    AFTER_GAP = auto()
    UNADJUSTABLE = auto()
    INFERRED = auto()
    RELISTED = auto()
    INCOMPLETE = auto()  # of a weekly or monthly bar


def flag_names(flags: int) -> str:
    return ",".join(str(flag.name).lower() for flag in Flag(int(flags)))


def outside_range(opens: Ints, high: Ints, low: Ints, close: Ints) -> Mask:
    return np.asarray((np.minimum(opens, close) < low) | (np.maximum(opens, close) > high))


def ints(column: Any) -> Ints:
    """An integer or date column in numpy, with NULL for null."""
    if column.type == pa.date32():
        column = column.cast(pa.int32())
    whole = pc.fill_null(column, NULL) if column.null_count else column
    return np.asarray(whole, np.int64)


def nullable(values: Ints) -> pa.Array:
    absent = values == NULL
    return pa.array(values, mask=absent if absent.any() else None)


def dates(numbers: Ints) -> pa.Array:
    return pa.array(numbers.astype(np.int32), pa.date32())


def rupees(units: int) -> Decimal:
    """The amount with two decimals, or more if it has them."""
    whole, part = divmod(int(units), UNITS_PER_RUPEE)
    return Decimal(f"{whole}.{f'{part:04}'.rstrip('0'):0<2}")


def decimals(units: Any) -> pa.Array:
    """A column of units as Arrow decimals: the same digits, with the point moved."""
    whole = units.cast(pa.decimal128(19, 0))
    whole = whole.combine_chunks() if isinstance(whole, pa.ChunkedArray) else whole
    return whole.view(pa.decimal128(18, PLACES))


def money(units: Any, exact: bool) -> pa.Array:
    """A column of units as a read gives it: decimals if `exact`, or else floats."""
    if exact:
        return decimals(units)
    return pc.divide(units.cast(pa.float64(), safe=False), UNITS_PER_RUPEE)
