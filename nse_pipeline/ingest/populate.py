"""The main job: one instrument's window, through resolve, capture, parse and upsert."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from nse_pipeline.domain.days import DateLike, Span, describe_span, request_window
from nse_pipeline.domain.gate import Resolved
from nse_pipeline.domain.records import COUNTS, Capture, Load
from nse_pipeline.errors import ContentError, NsePipelineError, TransportError
from nse_pipeline.ingest.capture import as_series, capture_history
from nse_pipeline.ingest.home import Home
from nse_pipeline.ingest.lists import current_list
from nse_pipeline.ingest.resolve import resolve
from nse_pipeline.loading.parse import parse
from nse_pipeline.loading.upsert import upsert
from nse_pipeline.settings import Settings


@dataclass
class PopulateResult:
    status: Literal["SUCCESS", "PARTIAL", "NO_DATA", "FAILED"] = "FAILED"
    failure_reason: str | None = None
    message: str = ""
    global_instrument_id: str | None = None
    provider: str = "NSE"
    provider_symbol: str | None = None
    currency: str | None = None
    request_from: date | None = None
    request_to: date | None = None
    http_status: int | None = None
    source_url: str | None = None
    retrieved_at: datetime | None = None
    capture_sha256: str | None = None
    rows_parsed: int = 0
    rows_accepted: int = 0
    rows_set_aside: int = 0
    rows_rejected: int = 0
    persisted_rows: int = 0
    inserted: int = 0
    revised: int = 0
    unchanged: int = 0
    rejection_reasons: dict[str, int] = field(default_factory=dict)
    first_trading_date: date | None = None
    last_trading_date: date | None = None


def populate_daily_bars(
    instrument: str,
    start: DateLike | None = None,
    end: DateLike | None = None,
    identity_headers: Mapping[str, str] | None = None,
    *,
    series: str = "ALL",
    settings: Settings | None = None,
) -> PopulateResult:
    """Fetches and stores one window, by default the last 30 days. A failure is in the result."""
    result = PopulateResult()
    try:
        with Home(settings) as home:
            window = request_window(start, end, home.settings.request_window_days)
            result.request_from, result.request_to = window
            series = as_series(series)
            resolved = resolve(home, str(instrument), identity_headers)
            result.global_instrument_id = resolved.global_instrument_id
            result.provider_symbol, result.currency = resolved.provider_symbol, resolved.currency
            captured = capture(home, resolved, window, series)
            result = _provenance(captured)
            return result_of(upsert(home, [parse(home, captured)])[0])
    except NsePipelineError as error:
        result.failure_reason, result.message = error.reason, error.message
        if isinstance(error, TransportError):
            result.http_status, result.source_url = error.status, error.url or None
        return result


def capture(home: Home, instrument: Resolved, window: Span, series: str = "ALL") -> Capture:
    """The reply, and the symbol changes too if they are needed to tell whose rows it holds."""
    captured = capture_history(home, instrument, window, series)
    if home.settings.portfolio_url and _hints_at_rename(home, captured, instrument):
        with suppress(TransportError, ContentError):  # without them, those rows are rejected
            current_list(home, "renames", "renames")
    return captured


def _hints_at_rename(home: Home, captured: Capture, instrument: Resolved) -> bool:
    """The id was known under another symbol, or the reply has rows under one."""
    known = home.directory([instrument.global_instrument_id]).get(instrument.global_instrument_id)
    if known and instrument.provider_symbol not in known.symbols:
        return True
    return "SYMBOL_MISMATCH" in parse(home, captured).load.rejection_reasons


def result_of(load: Load) -> PopulateResult:
    result = _provenance(load.capture)
    for name in COUNTS:
        setattr(result, name, getattr(load, name))
    result.persisted_rows = load.inserted + load.revised + load.unchanged
    result.rejection_reasons = load.rejection_reasons
    result.first_trading_date, result.last_trading_date = load.first_date, load.last_date
    symbol = load.capture.subject
    if load.failure_reason:
        result.failure_reason = load.failure_reason
        result.message = f"NSE's reply for {symbol} was archived but not stored. {load.message}"
    elif load.first_date and load.last_date:
        result.status = "PARTIAL" if load.rows_rejected else "SUCCESS"
        days = describe_span(load.first_date, load.last_date)
        result.message = (
            f"{symbol}, {days}: {load.inserted} bars new, {load.revised} revised, "
            f"{load.unchanged} unchanged."
        )
        if load.rows_rejected:
            result.message += f" {load.rows_rejected} rejected: `nse-pipeline check` says why."
    else:
        result.status = "NO_DATA"
        result.message = (
            f"NSE has no bars of {symbol} for these days: the market was closed, the share did not "
            "trade, or they are not published yet."
        )
    return result


def _provenance(captured: Capture) -> PopulateResult:
    return PopulateResult(
        global_instrument_id=captured.instrument_id,
        provider_symbol=captured.subject,
        currency=captured.currency,
        request_from=captured.start,
        request_to=captured.end,
        http_status=captured.http_status,
        source_url=captured.source,
        retrieved_at=captured.retrieved_at,
        capture_sha256=captured.sha256,
    )
