"""Serves Dagster's UI and daemon on loopback."""

import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Event, Thread

import dagster as dg
from dagster._cli.dev import dev_command
from filelock import FileLock, Timeout

from nse_pipeline.errors import NsePipelineError
from nse_pipeline.ingest.home import Home
from nse_pipeline.orchestration.defs.mirror import Mirror
from nse_pipeline.orchestration.instance import open_instance, started_runs
from nse_pipeline.settings import Settings

log = logging.getLogger(__name__)

HOST = "127.0.0.1"  # the UI has no login
_MIRROR_SECONDS = 2


def serve(settings: Settings, port: int, announce: Callable[[str], None]) -> None:
    """Returns after Ctrl-C or SIGTERM. `announce` is given the URL once it answers."""
    require_free_port(port)
    stopping = Event()
    with open_instance(settings) as instance, ExitStack() as stack:
        try:
            stack.enter_context(FileLock("ui.lock", timeout=0))
        except Timeout:
            message = f"A UI already runs on the home {settings.home}. Use that one, or stop it."
            raise NsePipelineError("UI_RUNNING", message) from None
        # Left as they are, these would hold back the sensors and the queue for ever.
        for run in started_runs(instance):
            instance.report_run_failed(run, "The UI stopped during this run. Run it again.")

        def stop(*_: object) -> None:
            if not stopping.is_set():
                stopping.set()
                for run in started_runs(instance):
                    with suppress(dg.DagsterError):  # Ctrl-C reaches the runs directly too
                        instance.run_launcher.terminate(run.run_id)
                raise KeyboardInterrupt

        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, stop))
        Thread(target=_announce, args=(port, announce, stopping), daemon=True).start()
        mirror = Thread(target=_mirror, args=(instance, Home(settings), stopping), daemon=True)
        mirror.start()
        _run_dagster(port)
        asked_to_stop = stopping.is_set()
        stopping.set()
        mirror.join(30)
    if not asked_to_stop:
        raise NsePipelineError("UI_FAILED", "Dagster stopped by itself. The lines above say why.")


def require_free_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise NsePipelineError(
            "PORT_IN_USE", f"Port {port} cannot be used ({cause}). Choose another with --port."
        ) from None


def _run_dagster(port: int) -> None:
    arguments = f"-m nse_pipeline.definitions --host {HOST} --port {port} --log-level warning"
    with suppress(KeyboardInterrupt), dev_command.make_context("ui", arguments.split()) as context:
        dev_command.invoke(context)


def _announce(port: int, announce: Callable[[str], None], stopping: Event) -> None:
    while not stopping.wait(0.2):
        with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            announce(f"http://{HOST}:{port}")
            return


def _mirror(instance: dg.DagsterInstance, home: Home, stopping: Event) -> None:
    mirror, pause = None, 0
    while not stopping.wait(pause):
        try:
            mirror = mirror or Mirror(instance, home)
            pause = 0 if mirror.step() else _MIRROR_SECONDS
        except Exception as error:  # a database that is away must not end the mirror for good
            log.warning("The command line's loads cannot be shown for now. %s", error)
            mirror, pause = None, 30
