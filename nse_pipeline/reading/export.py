"""Bars as files and as text."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from nse_pipeline.domain.adjustment import Adjust
from nse_pipeline.domain.bars import QUANTITIES
from nse_pipeline.domain.days import DateLike
from nse_pipeline.errors import StorageError, UsageError
from nse_pipeline.reading.opening import open_snapshot
from nse_pipeline.reading.query import Query
from nse_pipeline.settings import Settings
from nse_pipeline.store.snapshot import Names


def export(
    path: str | os.PathLike[str],
    instruments: Names = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    *,
    adjust: Adjust | None = None,
    as_of: DateLike | None = None,
    settings: Settings | None = None,
) -> int:
    """Writes exact bars as .parquet or .csv, whole or not at all. Gives the count of rows."""
    target = Path(path).expanduser()
    write = {".parquet": write_parquet, ".csv": write_csv}.get(target.suffix.lower())
    if write is None:
        raise UsageError("INVALID_OPTION", f"{target} must end in .parquet or .csv.")
    query = Query(start, end, adjust)
    with whole_file(target) as file, open_snapshot(settings, instruments, as_of) as snapshot:
        rows = write(file, query.schema, query.tables(snapshot))
    query.notices.warn()
    return rows


@contextmanager
def whole_file(target: Path) -> Iterator[BinaryIO]:
    """A file that takes the target's place only once it is complete."""
    real = Path(os.path.realpath(target))  # a link stays a link
    draft = real.parent / f".{uuid4().hex}.part"
    try:
        if real.exists() and not real.is_file():
            raise OSError("It is not a regular file")
        with draft.open("wb") as file:
            if real.exists():
                shutil.copymode(real, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(real)
    except OSError as error:
        cause = error.strerror or error
        raise StorageError(
            message=f"{target} cannot be written: {cause}. Check its folder and disk."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_parquet(file: BinaryIO, schema: pa.Schema, tables: Iterable[pa.Table]) -> int:
    rows = 0
    with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)
            rows += len(table)
    return rows


def write_csv(file: BinaryIO, schema: pa.Schema, tables: Iterable[pa.Table]) -> int:
    file.write(",".join(schema.names).encode() + b"\n")
    rows = 0
    for table in tables:
        cells = []
        for column, text in zip(table.columns, as_text(table).columns, strict=True):
            text = pc.fill_null(text.cast(pa.string()), "")
            cells.append(_inert(text) if column.type == pa.string() else text)
        lines = pc.binary_join_element_wise(*cells, ",").to_pylist()
        file.write("".join(f"{line}\n" for line in lines).encode())
        rows += len(table)
    return rows


def _inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text that a spreadsheet cannot take for a formula, whichever separator it splits on."""
    text = pc.replace_substring_regex(text, r'(^|;)([ "]*[=+@-])', r"\1'\2")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, '[",;]'), quoted, text)


def as_text(table: pa.Table) -> pa.Table:
    """Dates and decimals as text. Money keeps two decimals, and more only if it has them."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_decimal(column.type):
            zeros = r"(\.\d*[1-9])0*$|\.0+$" if name in QUANTITIES else r"(\.\d\d\d*?)0*$"
            column = pc.replace_substring_regex(_plain_digits(column), zeros, r"\1")
        columns[name] = column.cast(pa.string()) if name == "date" else column
    return pa.table(columns)


def _plain_digits(column: pa.ChunkedArray) -> pa.Array:
    """Arrow's own cast prints a small decimal as 1E-7."""
    places = column.type.scale
    units = column.combine_chunks().view(pa.decimal128(column.type.precision, 0))
    digits = pc.utf8_lpad(units.cast(pa.string()), places + 1, "0")
    return pc.binary_replace_slice(digits, -places, -places, ".")
