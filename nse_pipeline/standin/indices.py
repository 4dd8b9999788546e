"""The daily file of index levels, for two indices: the market's own, or two that wander."""

from datetime import date
from decimal import Decimal
from math import exp, sin

from nse_pipeline.standin.market import Market

FIRST_DAY = date(2012, 10, 1)
_HEADER = (
    "Index Name,Index Date,Open Index Value,High Index Value,Low Index Value,Closing Index Value,"
    "Points Change,Change(%),Volume,Turnover (Rs. Cr.),P/E,P/B,Div Yield"
)
_BASES = {"Nifty 50": 5_700, "Nifty 500": 4_500}


def path(day: date) -> str:
    return f"/content/indices/ind_close_all_{day:%d%m%Y}.csv"


def level(name: str, day: date) -> Decimal:
    days = (day - FIRST_DAY).days
    swing = sin(days / 53) / 20 + sin(days / 7.3) / 80 + sin(days * days) / 250
    return Decimal(f"{_BASES[name] * exp(days / 3400 + swing):.2f}")


def write(market: Market, day: date) -> bytes | None:
    if day < FIRST_DAY or day not in market.sessions:
        return None
    before = max((session for session in market.sessions if session < day), default=day)
    lines = [_HEADER]
    for name in _BASES:
        own = market.levels.get(name)
        start, close = (own[on] if own else level(name, on) for on in (before, day))
        high, low, change = max(start, close) + 20, min(start, close) - 20, close - start
        figures = f"{start},{high},{low},{close},{change},{change / start * 100:.2f}"
        lines.append(f"{name},{day:%d-%m-%Y},{figures},250000000,21000.5,21.5,3.4,1.25")
    return "\n".join([*lines, ""]).encode()
