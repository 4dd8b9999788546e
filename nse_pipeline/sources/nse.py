"""Requests to NSE's site and to its files host."""

import html
import threading
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import date
from time import monotonic
from typing import Literal, Self
from urllib.parse import quote, unquote, urlencode

from nse_pipeline.settings import PREFIX, Settings
from nse_pipeline.sources.hosts import may_follow
from nse_pipeline.sources.pacing import SharedTurn, turn
from nse_pipeline.sources.retries import failure, with_retries
from nse_pipeline.sources.wire import Exchange, Wire

REPORT_PAGE = "/report-detail/eq_security"
HISTORY_API = "/api/historicalOR/generateSecurityWiseHistoricalData"
ACTIONS_API = "/api/corporates-corporateActions"
SESSION_SECONDS = 300
MAX_REDIRECTS = 5
HEADERS = {
    "User-Agent": "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 "
    "(KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
    "Accept": "*/*",
    "Accept-Language": "en-US,en;q=0.9",
}
WITHHELD_PAGE = b"<html><!-- This page is withheld, because it echoed a cookie. --></html>"
USE_IMPORT = "download the files in a browser and load them with `nse-pipeline import`"


@dataclass(frozen=True)
class Reply:
    """A successful reply. `url` was asked for, and `final_url` answered."""

    url: str
    final_url: str
    status: int
    body: bytes = field(repr=False)


class NseClient:
    """A session with NSE. It opens nothing until the first request."""

    def __init__(self, settings: Settings, shared_turn: SharedTurn = nullcontext) -> None:
        self.requests = 0
        self._settings = settings
        self._shared_turn = shared_turn
        self._wire: Wire | None = None
        self._session_ends = float("-inf")
        self._cookie_values: set[str] = set()
        self._busy = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._busy:
            wire, self._wire, self._session_ends = self._wire, None, float("-inf")
            if wire:
                wire.close()

    def history(self, symbol: str, start: date, end: date, series: str = "ALL") -> Reply:
        """One symbol's security-wise CSV, both days included."""
        query = {
            "from": f"{start:%d-%m-%Y}",
            "to": f"{end:%d-%m-%Y}",
            "symbol": symbol,
            "type": "priceVolumeDeliverable",
            "series": series,
            "csv": "true",
        }
        return self._call("HISTORICAL", HISTORY_API, query)

    def actions(self, index: Literal["equities", "sme"], start: date, end: date) -> Reply:
        """The JSON list of corporate actions in a range."""
        query = {"index": index, "from_date": f"{start:%d-%m-%Y}", "to_date": f"{end:%d-%m-%Y}"}
        return self._call("ACTIONS", ACTIONS_API, query)

    def file(self, path: str) -> Reply:
        """A daily file or a list from the files host, which needs no cookies."""
        with self._busy:
            return self._get("FILE", f"{self._settings.files_url}/{quote(path.lstrip('/'))}")

    def _call(self, stage: str, path: str, query: dict[str, str]) -> Reply:
        site = self._settings.site_url
        with self._busy:
            if monotonic() >= self._session_ends:
                if self._wire:
                    self._wire.cookies.clear()
                self._get("BOOTSTRAP", site + REPORT_PAGE)
                self._session_ends = monotonic() + SESSION_SECONDS
            return self._get(stage, f"{site}{path}?{urlencode(query, quote_via=quote)}")

    def _get(self, stage: str, url: str) -> Reply:
        exchange = with_retries(lambda: self._follow(url), self._settings)
        body = exchange.body
        # Bodies are archived, and cookies must never be.
        if not exchange.succeeded:
            body = b"" if stage == "BOOTSTRAP" or self._echoes_cookie(body) else body
            raise failure(stage, exchange, _advice(stage, exchange), self._settings, body)
        if body[:200].lstrip().startswith(b"<") and self._echoes_cookie(body):
            body = WITHHELD_PAGE
        assert exchange.status is not None
        return Reply(url, exchange.url, exchange.status, body)

    def _follow(self, url: str) -> Exchange:
        exchange = self._send(url)
        for _ in range(MAX_REDIRECTS):
            if not (target := exchange.redirect):
                break
            if not may_follow(exchange.url, target, self._settings):
                break
            exchange = self._send(str(target))
        return exchange

    def _send(self, url: str) -> Exchange:
        settings = self._settings
        if self._wire is None:
            referer = quote(settings.site_url + REPORT_PAGE, safe=":/[]%")
            self._wire = Wire({**HEADERS, "Referer": referer}, settings.timeout_seconds)
        wire = self._wire
        with turn(url, settings, self._shared_turn):
            before = wire.requests
            try:
                return wire.get(url)
            finally:
                self.requests += wire.requests - before
                self._cookie_values |= {c.value.strip('"') for c in wire.cookies.jar if c.value}

    def _echoes_cookie(self, body: bytes) -> bool:
        text = body.decode("utf-8", "replace").replace("\\/", "/")
        readings = (text, html.unescape(text), unquote(text))
        values = {form for value in self._cookie_values for form in (value, unquote(value)) if form}
        return any(value in reading for value in values for reading in readings)


def _advice(stage: str, exchange: Exchange) -> str:
    setting = PREFIX + ("FILES_URL" if stage == "FILE" else "SITE_URL")
    if target := exchange.redirect:
        return (
            f"It leads to {target.scheme}://{target.netloc.decode('ascii')}. Redirects must stay "
            "within NSE's domains and the configured hosts, keep to https, and end within "
            f"{MAX_REDIRECTS} steps. If NSE has moved, set {setting} to its new address."
        )
    if exchange.fault:
        return (
            "Check the network and try again. NSE also blocks some addresses this way: if it "
            f"goes on, {USE_IMPORT}."
        )
    if exchange.status in (401, 403):
        return f"NSE has blocked this address or session. Try much later, or {USE_IMPORT}."
    if exchange.status == 429:
        return (
            f"NSE wants fewer requests. Wait, raise {PREFIX}REQUEST_INTERVAL_SECONDS, or "
            f"{USE_IMPORT}."
        )
    if exchange.status == 404 and stage == "FILE":
        return "There was no session, or the file is not published yet. Try again later."
    if (exchange.status or 0) >= 500:
        return "NSE's server is in trouble. Try again later."
    return f"NSE may have changed its site. Check {setting}, or {USE_IMPORT}."
