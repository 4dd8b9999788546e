"""Runs a job in this process, and keeps it in the run history."""

from nse_pipeline.errors import NsePipelineError
from nse_pipeline.orchestration.defs.location import definitions
from nse_pipeline.orchestration.defs.partitions import INSTRUMENTS
from nse_pipeline.orchestration.instance import open_instance
from nse_pipeline.settings import Settings

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_job(settings: Settings, name: str, symbol: str | None = None) -> dict[str, bool]:
    """Gives whether each of the run's checks passed. `symbol` is the partition, if it has one."""
    with open_instance(settings) as instance:
        instance.add_dynamic_partitions(INSTRUMENTS, [symbol] if symbol else [])
        job = definitions().resolve_job_def(name)
        run = job.execute_in_process(_QUIET, instance, symbol, raise_on_error=False)
        for event in run.get_step_failure_events():
            raise NsePipelineError("RUN_FAILED", event.step_failure_data.error_display_string)
        return {one.check_name: one.passed for one in run.get_asset_check_evaluations()}
