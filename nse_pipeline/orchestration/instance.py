"""Dagster's instance: its run history in the home, or in the team's PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

import dagster as dg

from nse_pipeline.errors import StorageError
from nse_pipeline.orchestration.runtime.environment import STORAGE_VARIABLE, dagster_environment
from nse_pipeline.settings import Settings

_HEADING = "# nse-pipeline writes this file again at each start.\n"
_POSTGRES = f"storage:\n  postgres:\n    postgres_url:\n      env: {STORAGE_VARIABLE}\n"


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
