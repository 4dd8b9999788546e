import json
from contextlib import suppress
from datetime import date
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import httpx
import pytest

from nse_pipeline.settings import Settings
from nse_pipeline.sources.webhook import notify
from nse_pipeline_tests.support.logs import log_everything

SECRET = "s3cret-token"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.path, self.headers["Content-Type"], body))
        if self.server.status is None:
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nEndless: ")
                while not self.server.done.wait(0.02):
                    self.wfile.write(b"a")
            return
        self.send_response(self.server.status)
        self.send_header("Location", f"/moved/{SECRET}")
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def hook(caplog):
    log_everything(caplog)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status, server.done = [], 200, Event()
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()


def test_posts_the_event_and_logs_no_address(hook, caplog):
    settings = Settings(webhook_url=hook.url)
    assert notify(settings, "loaded", "Done.", day=date(2025, 3, 3), close=Decimal("1.10"), bars=2)
    [(path, kind, body)] = hook.received
    assert (path, kind) == (f"/{SECRET}", "application/json")
    assert json.loads(body) == {
        "event": "loaded",
        "text": "Done.",
        "day": "2025-03-03",
        "close": "1.10",
        "bars": 2,
    }
    assert SECRET not in caplog.text and "127.0.0.1" not in caplog.text


def test_other_requests_are_still_logged(hook, caplog):
    notify(Settings(webhook_url=hook.url), "loaded", "Done.")
    httpx.post(hook.url.replace(SECRET, "public"), content="x")
    assert "/public" in caplog.text


def test_outside_text_cannot_link_or_mention(hook):
    notify(Settings(webhook_url=hook.url), "failed", "M&M <!channel> @here", text="<raw>")
    assert json.loads(hook.received[0][2])["text"] == "M&amp;M &lt;!channel&gt; @\u200bhere"


def test_no_webhook_is_no_fault(caplog):
    assert notify(Settings(webhook_url=None), "loaded", "Done.") is False
    assert caplog.text == ""


@pytest.mark.parametrize("status", [307, 404, 500])
def test_a_refusal_or_a_redirect_is_one_request_and_a_warning(hook, caplog, status):
    hook.status = status
    assert notify(Settings(webhook_url=hook.url), "failed", "Oh.") is False
    assert len(hook.received) == 1
    assert f"HTTP {status}" in caplog.text
    assert SECRET not in caplog.text


def test_a_reply_that_never_ends_is_given_up(hook, caplog):
    hook.status = None
    assert notify(Settings(webhook_url=hook.url, timeout_seconds=0.5), "failed", "Oh.") is False
    assert "TIMEOUT" in caplog.text


@pytest.mark.parametrize("url", ["{dead}/{secret}", "{secret}", "http://127.0.0.1:{secret}/"])
def test_an_unusable_url_is_a_warning_that_does_not_show_it(url, dead_url, caplog):
    log_everything(caplog)
    settings = Settings(webhook_url=url.format(dead=dead_url, secret=SECRET))
    assert notify(settings, "failed", "Oh.") is False
    assert caplog.records[-1].levelname == "WARNING"
    assert SECRET not in caplog.text
