import csv
import os
import stat
from decimal import Decimal
from pathlib import Path

import duckdb
import polars
import pytest
from pyarrow import parquet

import nse_pipeline as nse
from nse_pipeline.domain.bars import PUBLIC_COLUMNS
from nse_pipeline.errors import ActionsNotLoadedError, StorageError, UsageError
from nse_pipeline_tests.reading.stores import DAYS, load_actions, load_bars, load_own, share, told


def rows_of(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_parquet_keeps_decimals_for_duckdb_and_polars(database):
    turnover = Decimal("999999999999.99")
    load_bars(share("AAA", "100.05", "66.70", turnover=turnover))
    load_actions(("AAA", DAYS[1], "Bonus 1:2"))
    for adjust, close in ((None, Decimal("100.05")), ("splits", Decimal("66.7"))):
        assert nse.export("bars.parquet", "AAA", adjust=adjust) == 2
        expected = (DAYS[0], close, turnover)
        query = "SELECT date, close, turnover FROM 'bars.parquet'"
        assert duckdb.sql(query).fetchall()[0] == expected
        assert polars.read_parquet("bars.parquet")["date", "close", "turnover"].row(0) == expected


def test_no_bars_still_gives_a_file_with_the_columns():
    assert nse.export("none.PARQUET") == nse.export("none.csv") == 0
    assert tuple(parquet.read_schema("none.PARQUET").names) == PUBLIC_COLUMNS
    assert Path("none.csv").read_text(encoding="utf-8") == ",".join(PUBLIC_COLUMNS) + "\n"


def test_csv_numbers_are_plain_however_small():
    load_bars(share("AAA", "0.05", "1234.5", volume=0), share("BBB", 10, 10, volume=3))
    load_actions()
    load_own(("AAA", DAYS[1], "0.000002", ""), ("BBB", DAYS[1], "2", ""))
    with told():
        nse.export("bars.csv", ["AAA", "BBB"], adjust="splits")
    printed = [(r["close"], r["volume"], r["turnover"], r["vwap"]) for r in rows_of("bars.csv")]
    assert printed == [
        ("0.0000001", "0", "0.00", ""),
        ("1234.50", "0", "0.00", ""),
        ("20.00", "1.5", "30.00", ""),
        ("10.00", "3", "30.00", ""),
    ]


def test_no_csv_cell_is_a_formula():
    symbols = ["=1+1", "+A", "-A", "@A", 'A;=B"', "M&M", "BAJAJ-AUTO"]
    load_bars(*(share(symbol, 100) for symbol in symbols), layout="legacy")
    nse.export("bars.csv")
    printed = {row["traded_as"] for row in rows_of("bars.csv")}
    assert printed >= {"'=1+1", "'+A", "'-A", "'@A", "A;'=B\"", "M&M", "BAJAJ-AUTO"}


def test_bars_are_written_a_part_at_a_time(monkeypatch):
    load_bars(share("AAA", 100, 101), share("BBB", 10, 5))
    load_actions(("BBB", DAYS[1], "Bonus 1:1"))
    nse.export("whole.parquet", adjust="total")
    monkeypatch.setattr("nse_pipeline.store.histories._DAYS_AT_ONCE", 1)
    nse.export("parts.parquet", adjust="total")
    assert parquet.read_metadata("parts.parquet").num_row_groups == 6
    assert parquet.read_table("parts.parquet") == parquet.read_table("whole.parquet")


@pytest.mark.parametrize("name", ["bars.csv", "bars.parquet"])
def test_a_failed_export_leaves_the_old_file_and_nothing_else(name, tmp_path):
    load_bars(share("AAA", 100, 100))
    target = tmp_path / "out" / name
    with pytest.raises(StorageError, match="cannot be written"):
        nse.export(target)
    target.parent.mkdir()
    target.write_bytes(b"old")
    with pytest.raises(ActionsNotLoadedError):
        nse.export(target, adjust="splits")
    assert list(target.parent.iterdir()) == [target]
    assert target.read_bytes() == b"old"


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX links and modes")
def test_a_link_and_a_mode_survive_and_a_pipe_is_not_replaced():
    Path("private.csv").touch(0o600)
    Path("latest.csv").symlink_to("private.csv")
    nse.export("latest.csv")
    found = Path("private.csv").stat()
    assert found.st_size and stat.S_IMODE(found.st_mode) == 0o600
    os.mkfifo("pipe.csv")
    with pytest.raises(StorageError, match="not a regular file"):
        nse.export("pipe.csv")


def test_another_suffix_is_refused():
    with pytest.raises(UsageError, match=r"\.parquet or \.csv"):
        nse.export("bars.xlsx")
