"""Runs the analyst guide's code against the stand-in."""

import re
from datetime import date
from pathlib import Path

import matplotlib
import pytest

from nse_pipeline.standin import Action, Market
from nse_pipeline.standin.market import isin_for
from nse_pipeline_tests.reading.stores import share, told

GUIDE = Path(__file__).parents[2] / "docs" / "analyst-guide.md"
DAYS = [date(2025, 11, 24 + n) for n in range(5)] + [date(2025, 12, 1 + n) for n in range(5)]


def test_the_guide_runs_from_an_empty_home(standin, capsys):
    bought = share("BOUGHT", *[10] * 10, days=DAYS)
    bars = [
        *share("RELIANCE", *[100] * 5, *[50] * 4, 55, days=DAYS),
        *(row for name in ("TCS", "INFY") for row in share(name, *[100] * 10, days=DAYS)),
        *bought[:5],
        *(row._replace(delivery=900) for row in bought[5:]),
        *share("DELISTED", 100, 100, days=DAYS),
        *share("FUND", *[100] * 10, days=DAYS, isin=isin_for(1, fund=True)),
    ]
    standin.market = Market.of(bars, actions=[Action("RELIANCE", DAYS[5], "Bonus 1:1")])
    code = "".join(re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL))
    shorter = code.replace('"2025-01-01", "2025-12-31"', f'"{DAYS[0]}", "{DAYS[-1]}"')
    assert shorter != code

    matplotlib.use("agg")
    names = {}
    with told() as warnings:
        exec(shorter, names)
    assert not warnings
    assert names["growth"].RELIANCE.iloc[-1] == pytest.approx(1.1)
    assert Path("returns.png").read_bytes().startswith(b"\x89PNG")
    assert names["screen"].index[0] == "BOUGHT"
    assert names["universe"].DELISTED.tolist() == [True, False]
    assert "FUND" not in names["universe"]
    assert "RELIANCE, EQ, 01-Dec-2025" in capsys.readouterr().out
