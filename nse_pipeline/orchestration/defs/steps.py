"""What every step does around its work: open the home, heed a block, and fail in plain words."""

# mypy: allow-untyped-calls

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from dagster._core.errors import DagsterUserCodeProcessError
from dagster_shared.error import SerializableErrorInfo

from nse_pipeline.errors import NsePipelineError
from nse_pipeline.ingest.blocks import Stopped, pause_reason
from nse_pipeline.ingest.home import Home
from nse_pipeline.settings import Settings
from nse_pipeline.sources.webhook import notify
from nse_pipeline.store import reminders

Context = dg.OpExecutionContext | dg.AssetExecutionContext


class Failed(DagsterUserCodeProcessError, dg.Failure):
    """A failure that its message explains. Dagster shows the first base as is, with no stack."""

    def __init__(self, error: NsePipelineError) -> None:
        text = f"{error.reason}: {error.message}"
        details = {"failure_reason": error.reason, "message": error.message}
        shown = [SerializableErrorInfo(text, [], "Failed")]
        super().__init__(text, details, allow_retries=False, user_code_process_error_infos=shown)


@contextmanager
def working(context: Context, asks_nse: bool = False) -> Iterator[Home]:
    settings = None
    try:
        settings = Settings()
        with Home(settings) as home:
            if asks_nse and (reason := pause_reason(home)) and _unattended(context, home):
                raise Stopped("PAUSED", reason)
            yield home
    except NsePipelineError as error:
        _tell(context, settings, error.reason, error.message)
        raise Failed(error) from None
    except Exception as error:
        _tell(context, settings, type(error).__name__, "The run's log has the details.")
        raise


def _unattended(context: Context, home: Home) -> bool:
    """A backfill was asked for by a person, but not in the knowledge of a block that came later."""
    tags = context.run.tags
    if backfill := context.instance.get_backfill(tags.get("dagster/backfill", "")):
        block = reminders.recall_block(home.database)
        return not block or block.at.timestamp() > backfill.backfill_timestamp
    return "dagster/sensor_name" in tags or "dagster/schedule_name" in tags


def _tell(context: Context, settings: Settings | None, reason: str, message: str) -> None:
    if settings:
        text = f"{context.asset_key.to_user_string()} failed. {reason}: {message}"
        notify(settings, "run_failed", text, run_id=context.run.run_id, failure_reason=reason)
