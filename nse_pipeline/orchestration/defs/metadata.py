"""What a materialization shows. Text from NSE goes into text and tables, never into markdown."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import dagster as dg
import pyarrow as pa

from nse_pipeline.domain.days import describe_span
from nse_pipeline.domain.findings import Finding
from nse_pipeline.domain.records import Capture, Load
from nse_pipeline.errors import NsePipelineWarning
from nse_pipeline.ingest.populate import result_of
from nse_pipeline.loading.summary import Summary
from nse_pipeline.quality.charts import candlestick
from nse_pipeline.reading.export import as_text
from nse_pipeline.reading.frames import read_bars
from nse_pipeline.settings import Settings

Metadata = dict[str, Any]

_MOST_ROWS = 100
_BAR_COLUMNS = ("date", "series", "open", "high", "low", "close", "volume", "turnover", "flags")


def fields(values: Mapping[str, object]) -> Metadata:
    return {
        name: value if isinstance(value, int | dict) else str(value)
        for name, value in values.items()
        if value or value == 0
    }


def table(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> dg.TableMetadataValue:
    records = [
        dg.TableRecord(
            {n: "" if cell is None else str(cell) for n, cell in zip(columns, row, strict=True)}
        )
        for row in rows
    ]
    return dg.MetadataValue.table(records, dg.TableSchema([*map(dg.TableColumn, columns)]))


def findings_table(findings: Sequence[Finding]) -> dg.TableMetadataValue:
    return table(
        ("symbol", "days", "problem", "next step"),
        (
            (f.symbol or "market", describe_span(f.start, f.end), f.message, f.advice)
            for f in findings[:_MOST_ROWS]
        ),
    )


def row_counts(load: Load) -> Metadata:
    return {name: count for name, count in vars(load).items() if name.startswith("rows_")}


def of_capture(capture: Capture) -> Metadata:
    return fields(
        {
            "provider_symbol": capture.subject,
            "request_from": capture.start,
            "request_to": capture.end,
            "source_url": capture.source,
            "capture_sha256": capture.sha256,
            "bytes": capture.size,
        }
    )


def of_window(load: Load, symbol: str, findings: Iterable[Finding], settings: Settings) -> Metadata:
    """One instrument's load: its result, and the bars that are now stored for those days."""
    result = fields(vars(result_of(load)))
    if not load.first_date:
        return result
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NsePipelineWarning)
        span = load.first_date, load.last_date
        bars = read_bars(symbol, *span, exact=True, columns=_BAR_COLUMNS, settings=settings)
    bars = bars.tail(_MOST_ROWS)
    rows = as_text(pa.Table.from_pandas(bars, preserve_index=False)).to_pylist()
    days = [date.fromisoformat(row["date"][:10]) for row in rows]
    marked = [f.end for f in findings if f.severity == "error" and f.end >= days[0]]
    return {
        "chart": dg.MetadataValue.md(f"![Candlesticks]({candlestick(bars, symbol, marked)})"),
        **result,
        "bars": table(
            _BAR_COLUMNS,
            ((row | {"date": day}).values() for row, day in zip(rows, days, strict=True)),
        ),
    }


def of_files(loads: Iterable[Load]) -> Metadata:
    """One day's market files: the latest of each layout."""
    shown: Metadata = {}
    for load in loads:
        kind = "delivery" if load.layout == "full" else "prices"
        shown[f"{kind}_url"] = load.capture.source
        shown[f"{kind}_sha256"] = load.capture.sha256
        shown |= {f"{kind}_{name}": count for name, count in row_counts(load).items()}
    return shown


def of_summary(summary: Summary) -> Metadata:
    counts = {n: v for n, v in vars(summary).items() if isinstance(v, int | str | date)}
    return fields(counts | {"notes": " ".join(summary.notes)})
