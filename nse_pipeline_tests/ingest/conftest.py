import json

import pytest

from nse_pipeline.standin import IDENTITY_HEADERS
from nse_pipeline_tests.ingest.clock import clock  # noqa: F401


@pytest.fixture
def portfolio(standin, monkeypatch):
    """The stand-in as the portfolio service too, with the caller's identity set."""
    monkeypatch.setenv("NSE_PIPELINE_PORTFOLIO_URL", standin.url)
    monkeypatch.setenv("NSE_PIPELINE_IDENTITY_HEADERS", json.dumps(IDENTITY_HEADERS))
    return standin
