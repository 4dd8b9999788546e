"""Tell the user's webhook about a run."""

import html
import json
import logging
import re
from contextlib import closing

from nse_pipeline.errors import NsePipelineError
from nse_pipeline.settings import Settings
from nse_pipeline.sources.wire import Wire

log = logging.getLogger(__name__)

_LONGEST_WAIT_SECONDS = 10


def notify(settings: Settings, event: str, message: str, **details: object) -> bool:
    """POST an event to the webhook, if one is set. True if it was accepted; never raises."""
    if settings.webhook_url is None:
        return False
    seconds = min(settings.timeout_seconds, _LONGEST_WAIT_SECONDS)
    body = json.dumps({**details, "event": event, "text": _inert(message)}, default=str).encode()
    # The URL is a secret, so the log gets no text that could hold it.
    try:
        with closing(Wire({"Content-Type": "application/json"})) as wire:
            exchange = wire.send(settings.webhook_url.get_secret_value(), seconds, body)
        if exchange.succeeded:
            return True
        fault = exchange.fault or f"HTTP {exchange.status}"
    except NsePipelineError as error:
        fault = error.reason
    log.warning(
        "The webhook was not told of %s (%s). Check NSE_PIPELINE_WEBHOOK_URL.", event, fault
    )
    return False


def _inert(text: str) -> str:
    """Chat services read <...> as a link or a mention, and some read a bare @channel too."""
    escaped = html.escape(text, quote=False)
    return re.sub(r"(?i)@(?=all|channel|everyone|here)", "@\N{ZERO WIDTH SPACE}", escaped)
