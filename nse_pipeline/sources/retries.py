"""When to ask again, and how to report a request that failed for good."""

from collections.abc import Callable
from datetime import UTC
from email.utils import parsedate_to_datetime
from time import sleep

from tenacity import RetryCallState, Retrying, retry_if_result, stop_after_attempt, wait_exponential

from nse_pipeline.domain.days import now
from nse_pipeline.errors import TransportError
from nse_pipeline.settings import PREFIX, Settings
from nse_pipeline.sources.wire import Exchange

MAX_RETRY_AFTER = 30
BACKOFF = wait_exponential(max=8)


def with_retries(attempt: Callable[[], Exchange], settings: Settings) -> Exchange:
    """The first exchange that is not worth repeating, or else the last."""
    return Retrying(
        retry=retry_if_result(lambda e: is_transient(e) and _asked_wait(e) <= MAX_RETRY_AFTER),
        stop=stop_after_attempt(settings.max_retries + 1),
        wait=lambda state: max(BACKOFF(state), _asked_wait(_last(state))),
        sleep=sleep,
        retry_error_callback=_last,
    )(attempt)


def is_transient(exchange: Exchange) -> bool:
    return bool(exchange.fault) or exchange.status == 429 or (exchange.status or 0) >= 500


def failure(
    stage: str, exchange: Exchange, advice: str, settings: Settings, body: bytes = b""
) -> TransportError:
    """The error for a failed exchange: what happened, then `advice` on what to do."""
    url = exchange.url
    if exchange.fault == "TIMEOUT":
        cause = (
            f"{url} gave no whole reply in {settings.timeout_seconds:g} s ({PREFIX}TIMEOUT_SECONDS)"
        )
    elif exchange.fault:
        cause = f"The connection to {url} failed ({exchange.cause})"
    elif exchange.redirect:
        cause = f"{url} answered HTTP {exchange.status}, a redirect that was not followed"
    else:
        cause = f"{url} answered HTTP {exchange.status}"
        if wait := _asked_wait(exchange):
            cause += f" and asked for a wait of {wait:.0f} s"
    reason = f"{stage}_{exchange.fault or f'HTTP_{exchange.status}'}"
    return TransportError(reason, f"{cause}. {advice}", exchange.status, url, body)


def _last(state: RetryCallState) -> Exchange:
    assert state.outcome is not None
    exchange: Exchange = state.outcome.result()
    return exchange


def _asked_wait(exchange: Exchange) -> float:
    """Retry-After in seconds from now, or zero if it is absent or unreadable."""
    text = exchange.retry_after.strip()
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    try:
        moment = parsedate_to_datetime(text)
        return max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - now()).total_seconds())
    except (ValueError, OverflowError):
        return 0
