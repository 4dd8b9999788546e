"""Questions to Dagster's own history."""

from collections.abc import Collection, Sequence

import dagster as dg

_STARTED = [dg.DagsterRunStatus[name] for name in ("STARTING", "STARTED", "CANCELING")]


def started_runs(instance: dg.DagsterInstance) -> Sequence[dg.DagsterRun]:
    return instance.get_runs(dg.RunsFilter(statuses=_STARTED))


def unfinished_runs(instance: dg.DagsterInstance) -> Sequence[dg.DagsterRun]:
    return instance.get_runs(dg.RunsFilter(statuses=[*_STARTED, dg.DagsterRunStatus.QUEUED]))


def latest_events(
    instance: dg.DagsterInstance, asset: str, partitions: Collection[str], observed: bool = False
) -> dict[str, dg.EventLogRecord]:
    """Each partition's latest materialization, or its latest observation."""
    key, types = dg.AssetKey(asset), dg.DagsterEventType
    kind = types.ASSET_OBSERVATION if observed else types.ASSET_MATERIALIZATION
    fetch = instance.fetch_observations if observed else instance.fetch_materializations
    ids = instance.get_latest_storage_id_by_partition(key, kind, set(partitions))
    if not (partitions and ids):
        return {}
    records = fetch(dg.AssetRecordsFilter(key, storage_ids=list(ids.values())), len(ids)).records
    return {record.partition_key or "": record for record in records}
