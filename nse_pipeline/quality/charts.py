"""Candlestick charts as data URIs, for the report and for Dagster's UI."""

from base64 import b64encode
from collections.abc import Collection
from datetime import date
from io import BytesIO

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

_RISE, _FALL, _MARK, _INK, _FAINT = "#0f766e", "#334155", "#c81e1e", "#475569", "#e2e8f0"
_LONGEST_TITLE = 48


def candlestick(bars: pd.DataFrame, title: str, marked: Collection[date] = ()) -> str:
    """A PNG of prices over volume. Rising candles are hollow, and marked days are shaded."""
    # One slot a bar, so that closed days leave no holes, and one for each marked day with no bar.
    traded = [moment.date() for moment in bars["date"]]
    days = sorted({*traded, *marked})
    slots = {day: slot for slot, day in enumerate(days)}
    x = np.array([slots[day] for day in traded])
    opens, highs, lows, closes, volumes = (
        bars[name].to_numpy("float64", na_value=np.nan)
        for name in ("open", "high", "low", "close", "volume")
    )

    figure = Figure(figsize=(5.6, 3.1), dpi=140, facecolor="white", layout="constrained")
    price, volume = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    span = max(len(days), 8) + 1
    price.set_xlim((len(days) - 1 - span) / 2, (len(days) - 1 + span) / 2)
    line = min(1.0, 70 / span)
    colours = [
        _MARK if day in marked else _RISE if rose else _FALL
        for day, rose in zip(traded, closes >= opens, strict=True)
    ]
    price.use_sticky_edges = False
    price.margins(y=0.12)
    price.vlines(x, lows, highs, colors=colours, linewidth=line, zorder=2)
    fills = np.where(closes >= opens, "white", colours)
    price.bar(x, closes - opens, 0.64, opens, color=fills, edgecolor=colours, lw=line, zorder=3)
    # A candle's body would hide a high or a low that lies inside it, which is the usual fault.
    suspects = np.array([day in marked for day in traded], dtype=bool)
    for ends in (lows, highs):
        price.plot(x[suspects], ends[suspects], "_", color="black", ms=7, zorder=4)
    volume.vlines(x, 0, volumes, colors=colours, linewidth=min(20, 220 / span), alpha=0.55)

    for day in set(marked):
        slot, reach = slots[day], max(0.5, span / 160)
        for axes in (price, volume):
            axes.axvspan(slot - reach, slot + reach, color="#fde3e1", linewidth=0, zorder=0)
        # A shape as well as a colour: a pointer at a bar, and a cross where there is none.
        shape = "v" if day in traded else "x"
        price.plot(slot, 0.97, shape, color=_MARK, ms=6, transform=price.get_xaxis_transform())

    heading = "".join(c if c.isprintable() else " " for c in title[:_LONGEST_TITLE])
    heading += "…" if len(title) > _LONGEST_TITLE else ""
    price.set_title(heading, loc="left", size=11, weight="bold", parse_math=False, usetex=False)
    _label(price, volume, days)

    image = BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None})
    return f"data:image/png;base64,{b64encode(image.getvalue()).decode('ascii')}"


def _label(price: Axes, volume: Axes, days: list[date]) -> None:
    ticks = sorted({len(days) * eighth // 8 for eighth in (1, 4, 7)}) if days else []
    ticks = ticks if len(days) >= 8 else ticks[:1] + ticks[2:]  # few slots leave no room for three
    volume.set_xticks(ticks, [days[tick].isoformat() for tick in ticks])
    volume.set_ylim(0, max(1, volume.get_ylim()[1]))
    volume.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    volume.yaxis.set_major_formatter(EngFormatter(sep=""))
    price.yaxis.set_major_locator(MaxNLocator(5))
    price.ticklabel_format(axis="y", style="plain", useOffset=False)
    price.grid(axis="y", color=_FAINT, linewidth=0.6)
    for axes, name in ((price, "Price"), (volume, "Volume")):
        axes.set_axisbelow(True)
        axes.set_ylabel(name, color=_INK, size=9)
        axes.tick_params(colors=_INK, labelsize=9.5, length=0)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.spines["bottom"].set_color(_FAINT)
    volume.tick_params(axis="x", length=3)
