"""What a step that asks NSE does around its work: it heeds a block."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from nse_pipeline.ingest.blocks import Stopped, pause_reason
from nse_pipeline.ingest.home import Home
from nse_pipeline.orchestration.defs.resources import PipelineSettings
from nse_pipeline.store import reminders

Context = dg.OpExecutionContext | dg.AssetExecutionContext


@contextmanager
def working(context: Context, settings: PipelineSettings, asks_nse: bool = False) -> Iterator[Home]:
    with settings.storage() as storage, Home(storage.settings) as home:
        if asks_nse and (reason := pause_reason(home)) and _unattended(context, home):
            raise Stopped("PAUSED", reason)
        yield home


def _unattended(context: Context, home: Home) -> bool:
    """A backfill was asked for by a person, but not in the knowledge of a block that came later."""
    tags = context.run.tags
    if backfill := context.instance.get_backfill(tags.get("dagster/backfill", "")):
        block = reminders.recall_block(home.database)
        return not block or block.at.timestamp() > backfill.backfill_timestamp
    return "dagster/sensor_name" in tags or "dagster/schedule_name" in tags
