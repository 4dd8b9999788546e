"""A Celery worker that runs the steps of the team's runs, one at a time."""

# mypy: allow-untyped-calls

import logging
import socket
from secrets import token_hex
from threading import Thread

from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task

from nse_pipeline.orchestration.runtime.broker import CELERY_OPTIONS, Broker
from nse_pipeline.settings import Settings


def work(settings: Settings) -> int:
    """Returns the exit status after Ctrl-C or SIGTERM, once the step at hand is done."""
    broker = Broker(settings)
    name = f"{token_hex(3)}@{socket.gethostname()}"  # a restarted worker is not the one that died
    broker.beat(name)
    Thread(target=broker.keep_beating, args=(name,), daemon=True).start()
    app = make_app({"broker": broker.url, "backend": broker.url})
    # Dagster prints a step's log, so Celery need not print it again.
    app.conf.update(CELERY_OPTIONS, worker_redirect_stdouts=False)
    logging.getLogger("nse_pipeline").propagate = False
    create_task(app)
    # A thread needs no fork, which Windows lacks, and Dagster cannot take its signals from Celery.
    alone = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    worker = app.Worker(hostname=name, pool="threads", concurrency=1, quiet=True, **alone)
    worker.start()
    return int(worker.exitcode or 0)
