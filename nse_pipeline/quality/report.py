"""Writes the report: one page, with charts of the worst findings."""

import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

from nse_pipeline.domain.findings import CheckResult, Finding
from nse_pipeline.errors import InstrumentError, NsePipelineWarning
from nse_pipeline.quality.charts import candlestick
from nse_pipeline.quality.page import render_page
from nse_pipeline.reading.export import whole_file
from nse_pipeline.reading.frames import read_bars
from nse_pipeline.settings import Settings

_CHARTS = 6
_AROUND = 20  # bars on each side, which for a suspended share can reach back years


def write_report(result: CheckResult, path: Path, settings: Settings | None = None) -> None:
    page = render_page(result, _charts(result.findings, settings))
    with whole_file(path) as file:
        file.write(page.encode())


def _charts(findings: list[Finding], settings: Settings | None) -> list[tuple[Finding, str]]:
    """The most serious and largest first. The checks take turns, so none fills the page."""
    turns: Counter[tuple[str, str]] = Counter()
    ranked = []
    for finding in sorted(findings, key=lambda finding: -finding.size):
        if finding.symbol and finding.check != "stale" and finding.severity != "info":
            turns[finding.severity, finding.check] += 1
            ranked.append(
                (finding.severity != "error", turns[finding.severity, finding.check], finding)
            )
    charts: dict[tuple[str | None, object], tuple[Finding, str]] = {}
    for *_, finding in sorted(ranked, key=lambda item: item[:2])[: 3 * _CHARTS]:
        if len(charts) < _CHARTS and (finding.symbol, finding.end) not in charts:
            with warnings.catch_warnings(), suppress(InstrumentError):
                warnings.simplefilter("ignore", NsePipelineWarning)
                bars = read_bars(finding.symbol, settings=settings)
                at = int((bars["date"].dt.date < finding.end).sum())
                bars = bars.iloc[max(at - _AROUND, 0) : at + _AROUND]
                if len(bars):
                    chart = candlestick(bars, finding.symbol or "", [finding.end])
                    charts[finding.symbol, finding.end] = finding, chart
    return list(charts.values())
