"""Capture: ask NSE, and archive the reply byte for byte before anything reads it."""

from collections.abc import Callable
from datetime import date
from typing import Any, Literal

from nse_pipeline.datasets.catalog import DATASETS
from nse_pipeline.domain.bars import EQUITY_SERIES
from nse_pipeline.domain.days import Span
from nse_pipeline.domain.gate import Resolved
from nse_pipeline.domain.records import Capture, Load, Parsed
from nse_pipeline.domain.requests import Request
from nse_pipeline.errors import TransportError, UsageError
from nse_pipeline.ingest.blocks import note_reply
from nse_pipeline.ingest.home import Home
from nse_pipeline.loading.upsert import upsert
from nse_pipeline.sources.nse import Reply


def as_series(series: str) -> str:
    if (series := series.strip().upper()) not in (known := ("ALL", *EQUITY_SERIES)):
        raise UsageError("INVALID_SERIES", f"The series must be one of {', '.join(known)}.")
    return series


def capture_history(home: Home, instrument: Resolved, window: Span, series: str = "ALL") -> Capture:
    return _capture(
        home,
        "history",
        lambda: home.nse.history(instrument.provider_symbol, *window, series),
        start=window[0],
        end=window[1],
        subject=instrument.provider_symbol,
        series=series,
        instrument_id=instrument.global_instrument_id,
        id_issuer=instrument.id_issuer,
        currency=instrument.currency,
    )


def capture_market_file(home: Home, kind: str, day: date) -> Capture:
    path = DATASETS["prices" if kind == "probe" else kind].path(Request(kind, day, day))
    return _capture(home, kind, lambda: home.nse.file(path), start=day, end=day)


def capture_list(home: Home, kind: str, subject: str) -> Capture:
    path = DATASETS[kind].path(Request(kind, subject=subject))
    return _capture(home, kind, lambda: home.nse.file(path), subject=subject)


def capture_actions(home: Home, board: Literal["main", "sme"], start: date, end: date) -> Capture:
    def ask() -> Reply:
        return home.nse.actions("sme" if board == "sme" else "equities", start, end)

    return _capture(home, "actions", ask, start=start, end=end, subject=board)


def _capture(home: Home, kind: str, ask: Callable[[], Reply], **request: Any) -> Capture:
    try:
        reply = ask()
    except TransportError as error:
        note_reply(home, error)
        if error.status and not error.reason.startswith("BOOTSTRAP"):
            kept = home.archive.keep(
                error.body, kind, error.url, http_status=error.status, **request
            )
            if kind in ("prices", "delivery", "probe") and error.status == 404:
                return kept  # an answer, not a failure: there is no such file
            reason = error.reason.partition("_")[2]  # without its stage
            refusal = Load(kept, failure_reason=reason, message=error.message)
            upsert(home, [Parsed(refusal)])
        raise
    kept = home.archive.keep(
        reply.body, kind, reply.url, final_url=reply.final_url, http_status=reply.status, **request
    )
    if not reply.body[:200].lstrip().startswith(b"<"):
        note_reply(home, None)
    return kept
