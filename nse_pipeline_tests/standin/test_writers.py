import csv
import io
import json
import zipfile
from datetime import date
from decimal import Decimal

import pytest

from nse_pipeline.standin import Action, Bar, Market, bar, run, writers

BAR = bar("M&M", "2025-01-02", "1234.5", volume=1_559_741, last=None)
MARKET = Market.of([BAR], actions=[Action("M&M", BAR.day, "Bonus 1:1")])


def rows(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig")), skipinitialspace=True))


@pytest.mark.parametrize(
    ("write", "cells"),
    [
        (writers.udiff_csv, {"TradDt": "2025-01-02", "TtlTrfVal": "1925500264.50", "LastPric": ""}),
        (writers.legacy_csv, {"TIMESTAMP": "02-JAN-2025", "CLOSE": "1234.50", "LAST": ""}),
        (writers.full_csv, {"SYMBOL": "M&M", "TURNOVER_LACS": "19255.00", "DELIV_PER": "50.00"}),
        (writers.history_csv, {"Turnover ₹  ": "1,92,55,00,264.50", "Last Price  ": "-"}),
    ],
)
def test_cells_are_printed_as_each_format_prints_them(write, cells):
    (row,) = rows(write([BAR]))
    assert cells.items() <= row.items()
    assert None not in (*row, *row.values())


def test_write_days_names_a_file_for_each_session(tmp_path):
    paths = writers.write_days(
        tmp_path, run("ACME", {"2010-01-04": 10, "2010-01-05": 11}), "legacy"
    )
    assert [path.name for path in paths] == ["cm04JAN2010bhav.csv.zip", "cm05JAN2010bhav.csv.zip"]
    with zipfile.ZipFile(paths[1]) as archive:
        (row,) = rows(archive.read("cm05JAN2010bhav.csv"))
    assert (row["PREVCLOSE"], row["CLOSE"], "ISIN" in row) == ("10.00", "11.00", False)


@pytest.mark.parametrize(
    ("written", "real"),
    [
        (writers.udiff_csv([BAR]), "BhavCopy_NSE_CM_0_0_0_20241028_F_0000.csv"),
        (writers.legacy_csv([BAR]), "cm22JUN2011bhav.csv"),
        (writers.legacy_csv([BAR._replace(day=date(2000, 1, 3))]), "cm03JAN2000bhav.csv"),
        (writers.full_csv([BAR]), "sec_bhavdata_full_28102024.csv"),
        (writers.equity_list([]), "EQUITY_L.csv"),
        (writers.sme_list([]), "SME_EQUITY_L.csv"),
        (writers.index_list([]), "ind_nifty50list.csv"),
        (writers.actions_csv(MARKET), "CF-CA-equities.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_headers_equal_the_real_ones(real_data, written, real):
    assert written.splitlines()[0] == next(real_data.rglob(real)).read_bytes().splitlines()[0]


def test_actions_have_the_real_keys(real_data):
    real = json.loads(next(real_data.rglob("corporateActions_*.json")).read_bytes())
    assert json.loads(writers.actions_json(MARKET))[0].keys() == real[0].keys()


def test_a_real_history_reply_is_written_again_byte_for_byte(real_data):
    real = (real_data / "security_wise/seed/nse_historical_daily.csv").read_bytes()
    bars = []
    for row in rows(real):
        symbol, series, day, *figures = (cell.replace(",", "") for cell in row.values())
        prev, opening, high, low, last, close, vwap, volume, value, trades, kept, _ = figures
        prices = map(Decimal, (opening, high, low, close, last, prev, vwap))
        totals = (int(volume), Decimal(value), int(trades), int(kept))
        bars.append(Bar(symbol, date(2026, 9, int(day[:2])), series, *prices, *totals, "", ""))
    assert writers.history_csv(bars) == real
