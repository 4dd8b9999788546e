from contextlib import ExitStack

import pytest

from nse_pipeline.settings import Settings
from nse_pipeline_tests.sources.calls import Client


@pytest.fixture
def connect(standin, backoff):
    """Makes clients of the stand-in, with any setting changed."""
    with ExitStack() as clients:
        yield lambda **changes: clients.enter_context(Client(Settings(**changes)))


@pytest.fixture
def client(connect):
    return connect()
