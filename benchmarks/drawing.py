"""Times a share's page in Chromium, from asking for it until its chart is drawn.

python benchmarks/drawing.py HOME
"""

import shutil
import sys

from playwright.sync_api import sync_playwright

import nse_pipeline as nse
from nse_pipeline.pages.links import Links
from nse_pipeline.pages.server import serving

REPEATS = 5


def seconds_to_draw(home: object) -> tuple[float, float]:
    """For RELIANCE, or else the longest history, and for the share whose history is nearest a year.

    Each is the best of a few, with the chart library in the browser's cache.
    """
    settings = nse.Settings(home=home)
    shares = nse.read_instruments(settings=settings).dropna(subset="first_bar").set_index("symbol")
    days = (shares["last_bar"] - shares["first_bar"]).dt.days
    living = days[shares["last_bar"] == shares["last_bar"].max()]
    symbols = "RELIANCE" if "RELIANCE" in days else days.idxmax(), (living - 365).abs().idxmin()
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    with (
        serving(settings, 0) as url,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=browser).new_page() as page,
    ):

        def draw(symbol: str) -> float:
            page.goto(Links(url).share(symbol))
            chart = page.wait_for_selector("#chart[data-drawn]")
            return float(chart.get_attribute("data-drawn")) / 1000

        rounds = [list(map(draw, symbols)) for _ in range(REPEATS)]
    longest, shortest = map(min, zip(*rounds, strict=True))
    return longest, shortest


if __name__ == "__main__":
    print(
        "{:.3f} s for the long history, {:.3f} s for a year".format(*seconds_to_draw(sys.argv[1]))
    )
