"""Tell the user's webhook about a run."""

import html
import json
import logging
import re
from queue import Empty, SimpleQueue
from threading import Thread, current_thread

import httpx

from nse_pipeline.settings import Settings

log = logging.getLogger(__name__)

_LONGEST_WAIT_SECONDS = 10
_SENDER = "nse-pipeline-webhook"

# The URL is a secret, and these loggers print it or its host. Only the sending thread is silenced.
for _name in ("httpx", *(f"httpcore.{part}" for part in ("connection", "http11", "proxy"))):
    logging.getLogger(_name).addFilter(lambda _: current_thread().name != _SENDER)


def notify(settings: Settings, event: str, message: str, **details: object) -> bool:
    """POST an event to the webhook, if one is set. True if it was accepted; never raises."""
    if settings.webhook_url is None:
        return False
    url = settings.webhook_url.get_secret_value()
    seconds = min(settings.timeout_seconds, _LONGEST_WAIT_SECONDS)
    payload = {**details, "event": event, "text": _inert(message)}
    faults: SimpleQueue[str | None] = SimpleQueue()
    # httpx bounds each read but not the whole exchange, so the deadline is kept from outside.
    Thread(
        target=lambda: faults.put(_post(url, payload, seconds)), name=_SENDER, daemon=True
    ).start()
    try:
        fault = faults.get(timeout=seconds)
    except Empty:
        fault = f"no reply in {seconds:g} s"
    if fault:
        log.warning(
            "The webhook was not told of %s (%s). Check NSE_PIPELINE_WEBHOOK_URL.", event, fault
        )
    return fault is None


def _inert(text: str) -> str:
    """Chat services read <...> as a link or a mention, and some read a bare @channel too."""
    escaped = html.escape(text, quote=False)
    return re.sub(r"(?i)@(?=all|channel|everyone|here)", "@\N{ZERO WIDTH SPACE}", escaped)


def _post(url: str, payload: dict[str, object], seconds: float) -> str | None:
    """What went wrong, if anything, in words that cannot hold the URL."""
    try:
        with httpx.stream(
            "POST",
            url,
            content=json.dumps(payload, default=str),
            headers={"Content-Type": "application/json"},
            timeout=seconds,
            follow_redirects=False,
        ) as reply:
            return None if reply.is_success else f"HTTP {reply.status_code}"
    except Exception as error:  # a notice must never fail the run that it reports
        return type(error).__name__
