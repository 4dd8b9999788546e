"""Dagster's Celery executor, taught to notice a dead worker, for which it would wait for ever."""

# mypy: allow-untyped-calls

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import dagster as dg
from celery.exceptions import TaskRevokedError  # type: ignore[import-untyped]
from dagster_celery.core_execution_loop import core_celery_execution_loop
from dagster_celery.executor import CeleryExecutor

from nse_pipeline.errors import NsePipelineError
from nse_pipeline.orchestration.private import NO_RETRIES, Failed, submit_to_worker
from nse_pipeline.orchestration.runtime.broker import CELERY_OPTIONS, Broker
from nse_pipeline.settings import Settings

_MOST_LOSSES = 2  # a step that kills its worker must not go through the whole team


@dg.executor(name="celery", requirements=dg.multiple_process_executor_requirements())
def on_workers(context: dg.InitExecutorContext) -> dg.Executor:
    # The URL is not run config, so its password is never stored or shown.
    return _Executor(Broker(Settings()))


class _Executor(CeleryExecutor):
    def __init__(self, broker: Broker) -> None:
        super().__init__(NO_RETRIES, broker.url, broker.url, config_source=CELERY_OPTIONS)
        self._broker = broker

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        # dagster-celery registers its one task anew for each step.
        warnings.filterwarnings("ignore", "Task name 'execute_plan' is already registered")
        submit = partial(_WatchedStep, self._broker)
        yield from core_celery_execution_loop(plan_context, execution_plan, submit)


class _WatchedStep:
    """Stands in for a Celery result. Every step is safe to run twice."""

    def __init__(self, broker: Broker, app: Any, context: Any, step: Any, *rest: Any) -> None:
        self._broker, self._context, self._key = broker, context, step.key
        self._submit = partial(submit_to_worker, app, context, step, *rest)
        self._result, self._losses, self._revoked = self._submit(), 0, False

    def get(self) -> Any:
        if self._revoked:
            raise TaskRevokedError
        return self._result.get()

    def revoke(self) -> None:
        """A cancelled run does not wait for a worker to confirm, since none may be up."""
        self._revoked = True
        self._result.revoke()

    def ready(self) -> bool:
        if self._revoked:
            return True
        progress = self._result.info
        worker = progress.get("hostname") if isinstance(progress, dict) else None
        if worker and not self._broker.is_alive(worker) and not self._result.ready():
            self._losses += 1
            cause = f"The worker {worker} died during {self._key}."
            if self._losses > _MOST_LOSSES:
                raise Failed(NsePipelineError("WORKER_LOST", f"{cause} Check the workers' memory."))
            self._context.log.warning(f"{cause} The step goes to another.")
            self._result = self._submit()
        return bool(self._result.ready())
