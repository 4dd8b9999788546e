"""Keeps the partitions true to the store, whoever loaded it, so loading never imports Dagster."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import islice
from typing import Any

import dagster as dg

from nse_pipeline.domain.days import now
from nse_pipeline.domain.records import Load
from nse_pipeline.loading.parse import parse
from nse_pipeline.loading.storage import Storage
from nse_pipeline.orchestration.defs import metadata, shares
from nse_pipeline.orchestration.defs.days import BARS, Days, around, days_of
from nse_pipeline.orchestration.defs.history import latest_events, unfinished_runs
from nse_pipeline.orchestration.defs.partitions import INSTRUMENTS, by_instrument
from nse_pipeline.orchestration.defs.resources import PipelineSettings
from nse_pipeline.orchestration.private import expect_many_events
from nse_pipeline.pages.links import Links
from nse_pipeline.store import calendar, ledger

# A large import is shown a slice at a time, newest first, so that a later fetch does not wait.
_DAYS_AT_ONCE, _SHARES_AT_ONCE = 366, 200
_RETRY_SECONDS = 600
_BROKEN = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED])


class Unshown:
    """The next slice of the partitions that changed after a load, and do not show it yet."""

    def __init__(self, storage: Storage, instance: dg.DagsterInstance, after_load: int) -> None:
        self._storage, self._instance = storage, instance
        # A run that broke off may have left a partition without its checks.
        self._broken = set(instance.get_run_ids(_BROKEN))
        self.version = metadata.store_version(storage)
        with storage.database.read() as connection:
            loads = ledger.loads_after(connection, after_load)
            known = calendar.calendar(connection)
        days: dict[date, int] = {}
        for load in loads:
            if not load.failure_reason:
                days |= dict.fromkeys(around(known, days_of(load)), load.id)
        changed = {str(day): days[day] for day in sorted(days, reverse=True)}
        stale = islice(self._stale(BARS, changed), _DAYS_AT_ONCE)
        self.days = sorted(map(date.fromisoformat, stale))
        self.shares = self._shares(loads, max(days.values(), default=0))

    def _shares(self, loads: Sequence[Load], market_load: int) -> dict[str, Load | None]:
        directory = self._storage.directory()
        own = {
            shares.symbol_of(directory, name): load
            for load in loads
            if load.bars_of in ("share", "unnamed") and load.first_date and not load.failure_reason
            for name in self._names(load)
        }
        newest_first = sorted(own, key=lambda symbol: -own[symbol].id)
        loaded = self._stale("instrument_bars", {symbol: own[symbol].id for symbol in newest_first})
        found: dict[str, Load | None] = {symbol: own[symbol] for symbol in loaded}
        # The market's files can mend or spoil the bars of any share that has a result.
        listed = set(self._instance.get_dynamic_partitions(INSTRUMENTS))
        shown = listed & self._instance.get_materialized_partitions(dg.AssetKey("instrument_bars"))
        for key in self._stale("instrument_bars", dict.fromkeys(sorted(shown), market_load)):
            found.setdefault(shares.symbol_of(directory, key), None)
        return dict(islice(found.items(), _SHARES_AT_ONCE))

    def _names(self, load: Load) -> Iterable[str]:
        if load.capture.subject:
            return [load.capture.subject]
        return list(parse(self._storage, load.capture).bars["symbol"].unique().to_pylist())

    def _stale(self, asset: str, changed: Mapping[str, int]) -> Iterator[str]:
        """Of the partitions, each with the version at which it changed, those that show older."""
        keys = iter(changed)
        while some := list(islice(keys, _DAYS_AT_ONCE)):
            shown = dict.fromkeys(some, 0)
            for observed in (False, True):
                for key, record in latest_events(self._instance, asset, some, observed).items():
                    event = record.asset_event
                    version: Any = event and event.metadata.get(metadata.VERSION)
                    if version and record.run_id not in self._broken:
                        shown[key] = max(shown[key], version.value)
            yield from (key for key in some if not changed[key] <= shown[key] <= self.version)


class Since(dg.Config):
    after_load: int = 0


@dg.op(name="show", out={})
def show_op(
    context: dg.OpExecutionContext, config: Since, settings: PipelineSettings
) -> Iterator[Any]:
    instance = context.instance
    expect_many_events(instance)
    with settings.storage() as storage:
        unshown = Unshown(storage, instance, config.after_load)
        if loads := unshown.shares:
            links = Links.of(storage.settings)
            replies = latest_events(instance, "instrument_csv", loads)
            for symbol, load in loads.items():
                if load and not load.capture.imported and not _shows(replies.get(symbol), load):
                    shown = metadata.of_capture(load.capture, links)
                    yield dg.AssetMaterialization("instrument_csv", None, shown, symbol)
            findings = shares.findings_of(storage, loads)
            yield from shares.events(storage, instance, loads, findings, unshown.version)
        if unshown.days:
            state = Days(storage, unshown.days)
            yield from state.events(instance, state.assets)


def _shows(record: dg.EventLogRecord | None, load: Load) -> bool:
    event = record and record.asset_event
    return bool(event and event.metadata.get("capture") == dg.MetadataValue.text(load.capture.id))


# A run, since Dagster keeps only one check result without a run for each partition.
@dg.job(executor_def=dg.in_process_executor)
def show_loads() -> None:
    """Shows in the partitions what the command line has loaded. It loads nothing itself."""
    show_op()


def mirror_sensor(context: dg.SensorEvaluationContext, settings: PipelineSettings) -> Any:
    """Shows what the command line loads, with its checks. It never asks NSE."""
    instance = context.instance
    with settings.storage() as storage:
        shown, version = int(context.cursor or 0), metadata.store_version(storage)
        if shown == version:
            return dg.SkipReason("The partitions show what is stored.")
        if unfinished_runs(instance):
            return dg.SkipReason("A run is in progress, and shows its own loads.")
        after = shown if shown < version else 0  # or else another database has taken its place
        unshown = Unshown(storage, instance, after)
        if unshown.days or unshown.shares:
            work = f"{version} {unshown.days[:1]} {list(unshown.shares)[:1]}"
            return dg.RunRequest(
                f"{work} {now().timestamp() // _RETRY_SECONDS:.0f}",
                dg.RunConfig({"show": Since(after_load=after)}),
            )
        if any(not backfill.backfill_end_timestamp for backfill in instance.get_backfills(limit=5)):
            return dg.SkipReason("A backfill is in progress, and may need its partitions.")
        return dg.SensorResult(
            skip_reason="The partitions show what is stored.",
            cursor=str(unshown.version),
            dynamic_partitions_requests=_drop_other_names(storage, instance),
        )


def _drop_other_names(
    storage: Storage, instance: dg.DagsterInstance
) -> list[dg.DeleteDynamicPartitionsRequest]:
    """A share that was loaded as `tcs`, by its ISIN or by a former symbol keeps one partition."""
    directory, keys = storage.directory(), instance.get_dynamic_partitions(INSTRUMENTS)
    shown = instance.get_materialized_partitions(dg.AssetKey("instrument_bars"))
    others = [key for key in keys if shares.symbol_of(directory, key) in shown - {key}]
    return [by_instrument.build_delete_request(others)] if others else []
