"""What the webhook is told."""

from collections.abc import Iterable

import dagster as dg

from nse_pipeline.domain.findings import Finding
from nse_pipeline.orchestration.defs.resources import PipelineSettings
from nse_pipeline.settings import Settings
from nse_pipeline.sources.webhook import notify


@dg.run_failure_sensor(
    description="Tells NSE_PIPELINE_WEBHOOK_URL of each failed run, with its reason.",
    default_status=dg.DefaultSensorStatus.RUNNING,
    minimum_interval_seconds=15,
    monitor_all_code_locations=True,  # a script's runs belong to none
)
def failure_sensor(context: dg.RunFailureSensorContext, settings: PipelineSettings) -> None:
    run = context.dagster_run
    # Another error's own text could hold a secret.
    reason, message = "RUN_FAILED", "The run's log has the details."
    for event in context.get_step_failure_events()[:1]:
        failure = event.step_failure_data
        details = failure.user_failure_data.metadata if failure.user_failure_data else {}
        if "failure_reason" in details:
            reason, message = (str(details[name].value) for name in ("failure_reason", "message"))
    keys = sorted(key.to_user_string() for key in run.asset_selection or ())
    name = ", ".join(keys) if run.job_name.startswith("__") and keys else run.job_name
    subject = f"{name} {context.partition_key or ''}".strip()
    with settings.storage() as storage:
        text = f"{subject} failed. {reason}: {message}"
        notify(storage.settings, "run_failed", text, run_id=run.run_id, failure_reason=reason)


def tell_errors(settings: Settings, run_id: str, subject: str, findings: Iterable[Finding]) -> bool:
    """Tells the webhook of the errors, in one message. True if there were any."""
    errors = list(dict.fromkeys(found for found in findings if found.severity == "error"))
    if errors:
        names, first = sorted({error.check for error in errors}), errors[0]
        text = (
            f"{subject} failed {', '.join(names)}. The first of {len(errors)}: "
            f"{first.symbol or 'market'} {first.end}: {first.message}"
        )
        notify(settings, "check_failed", text, run_id=run_id, checks=names)
    return bool(errors)
