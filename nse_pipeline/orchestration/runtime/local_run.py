"""Runs the main job in this process, and keeps it in the run history."""

from collections.abc import Iterable

from nse_pipeline.errors import NsePipelineError
from nse_pipeline.orchestration.defs.location import definitions
from nse_pipeline.orchestration.defs.partitions import INSTRUMENTS
from nse_pipeline.orchestration.instance import open_instance
from nse_pipeline.settings import Settings

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_main_job(settings: Settings, symbols: Iterable[str]) -> dict[str, dict[str, bool]]:
    """One run for each symbol's last 30 days. Gives whether each of its checks passed."""
    verdicts = {}
    with open_instance(settings) as instance:
        job = definitions().resolve_job_def("populate_daily_bars")
        for symbol in symbols:
            instance.add_dynamic_partitions(INSTRUMENTS, [symbol])
            run = job.execute_in_process(_QUIET, instance, symbol, raise_on_error=False)
            for event in run.get_step_failure_events():
                raise NsePipelineError("RUN_FAILED", event.step_failure_data.error_display_string)
            verdicts[symbol] = {e.check_name: e.passed for e in run.get_asset_check_evaluations()}
    return verdicts
