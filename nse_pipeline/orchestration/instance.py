"""Dagster's instance: its run history in the home, or in the team's PostgreSQL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files

import dagster as dg
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage

from nse_pipeline.errors import StorageError
from nse_pipeline.orchestration.runtime.environment import STORAGE_VARIABLE, dagster_environment
from nse_pipeline.settings import Settings

_HEADING = "# nse-pipeline writes this file again at each start.\n"
_POSTGRES = f"storage:\n  postgres:\n    postgres_url:\n      env: {STORAGE_VARIABLE}\n"
_STARTED = [dg.DagsterRunStatus[name] for name in ("STARTING", "STARTED", "CANCELING")]


@contextmanager
def open_instance(settings: Settings) -> Iterator[dg.DagsterInstance]:
    """Within it, runs and child processes get these settings and no others."""
    with dagster_environment(settings) as folder:
        config = _HEADING + (files(__package__) / "dagster.yaml").read_text(encoding="utf-8")
        config += _POSTGRES if settings.dagster_database_url else ""
        try:
            (folder / "dagster.yaml").write_text(config, encoding="utf-8")
            instance = dg.DagsterInstance.from_config(str(folder))
        except Exception as error:  # whichever driver's, and its text may quote the URL
            place = "NSE_PIPELINE_DAGSTER_DATABASE_URL" if settings.dagster_database_url else folder
            raise StorageError(
                message=f"Dagster's run history cannot be opened ({type(error).__name__}). "
                f"Check {place}, and that it can be reached and written."
            ) from None
        with instance:
            yield instance


def expect_many_events(instance: dg.DagsterInstance) -> None:
    """Dagster connects to PostgreSQL anew for each event, which is ten times the event's cost."""
    instance.event_log_storage.optimize_for_webserver(
        statement_timeout=60_000, pool_recycle=600, max_overflow=4
    )


def forget_runless_checks(instance: dg.DagsterInstance, asset: str, partitions: list[str]) -> None:
    """Dagster has room for one result with no run for each check and partition, and no update."""
    storage, results = instance.event_log_storage, AssetCheckExecutionsTable
    assert isinstance(storage, SqlEventLogStorage)
    old = results.delete().where(
        results.c.asset_key == dg.AssetKey(asset).to_string(),
        results.c.run_id == "",
        results.c.partition.in_(partitions),
    )
    with storage.index_connection() as connection:
        connection.execute(old)


def started_runs(instance: dg.DagsterInstance) -> Sequence[dg.DagsterRun]:
    return instance.get_runs(dg.RunsFilter(statuses=_STARTED))


def unfinished_runs(instance: dg.DagsterInstance) -> Sequence[dg.DagsterRun]:
    return instance.get_runs(dg.RunsFilter(statuses=[*_STARTED, dg.DagsterRunStatus.QUEUED]))
