"""Serves the pages on loopback, from a thread."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import uvicorn

from nse_pipeline.errors import NsePipelineError
from nse_pipeline.pages.app import application
from nse_pipeline.pages.links import HOST
from nse_pipeline.settings import Settings


@contextmanager
def serving(settings: Settings, port: int) -> Iterator[str]:
    """Gives the pages' loopback URL, which answers until the block ends. Port 0 is any free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        message = f"Port {port} cannot be used for the pages ({cause}). Choose another with --port."
        raise NsePipelineError("PORT_IN_USE", message) from error
    with listener:
        app = application(settings)
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
        )
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http://{HOST}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = server.force_exit = True
            thread.join(5)
