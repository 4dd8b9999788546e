from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from nse_pipeline.quality.charts import candlestick

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def bars(count):
    close = 100 + 5 * np.sin(np.arange(count))
    return pd.DataFrame(
        {
            "date": pd.bdate_range("2025-03-03", periods=count),
            "open": 100.0,
            "high": 106.0,
            "low": 94.0,
            "close": close,
            "volume": pd.array([None, *range(1, count)], dtype="Int64"),
        }
    )


def pixels(uri):
    kind, data = uri.split(",")
    assert kind == "data:image/png;base64"
    return imread(BytesIO(b64decode(data)))


def red_columns(uri):
    """Where the chart is red, from 0 at its left edge to 1 at its right."""
    image = pixels(uri)
    red = image[..., 0] - image[..., 1] > 0.4
    return np.flatnonzero(red.any(axis=0)) / image.shape[1]


@pytest.mark.parametrize("count", [1, 2, 30, 250])
def test_a_chart_is_a_small_png_with_nothing_marked(count):
    uri = candlestick(bars(count), "ACME")
    assert len(uri) < 60_000
    assert len(red_columns(uri)) == 0


@pytest.mark.parametrize(
    ("day", "left", "right"),
    [(date(2025, 3, 4), 0.1, 0.25), (date(2025, 3, 22), 0.45, 0.65), (date(2025, 5, 1), 0.9, 1)],
    ids=["with a bar", "with no bar", "after the last bar"],
)
def test_a_marked_day_shows_in_its_place(day, left, right):
    columns = red_columns(candlestick(bars(30), "ACME", [day]))
    assert left < columns.min() < columns.max() < right


def test_a_flat_bar_with_no_volume_is_drawn():
    flat = bars(1).assign(high=100.0, low=100.0)
    assert len(red_columns(candlestick(flat, "ACME", {date(2025, 3, 3)}))) > 0


@pytest.mark.parametrize("title", [r"$\nonsense{$", "a\x00\n\ud800b", "W" * 5000], ids=len)
def test_any_title_is_drawn_as_text(title):
    assert candlestick(bars(3), title) != candlestick(bars(3), "")


def test_threads_draw_the_same_chart():
    with ThreadPoolExecutor(4) as pool:
        charts = set(pool.map(lambda _: candlestick(bars(20), "ACME"), range(4)))
    assert charts == {candlestick(bars(20), "ACME")}
