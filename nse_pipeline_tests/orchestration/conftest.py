import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from nse_pipeline.orchestration.instance import open_instance
from nse_pipeline.settings import Settings
from nse_pipeline_tests.orchestration.runs import recent_market


@pytest.fixture
def instance(tmp_path):
    """A real instance. The settings stay the test's own, to be changed as it goes."""
    with open_instance(Settings(home=tmp_path / "history")) as opened:
        ref = opened.get_ref()
    with type(opened).from_ref(ref) as reopened:
        yield reopened


@pytest.fixture
def market(standin):
    standin.market = recent_market()
    return standin.market


@pytest.fixture
def webhook(monkeypatch):
    """The messages that the webhook has received."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/hook-secret"
        monkeypatch.setenv("NSE_PIPELINE_WEBHOOK_URL", url)
        yield received
        server.shutdown()
