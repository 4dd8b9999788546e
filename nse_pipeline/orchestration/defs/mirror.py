"""Shows in the UI what the command line loads, so that loading never has to import Dagster."""

from collections.abc import Callable, Iterator
from datetime import date
from itertools import pairwise

import dagster as dg

from nse_pipeline.domain.days import DAY, days_in
from nse_pipeline.domain.identity import Directory
from nse_pipeline.domain.records import Load
from nse_pipeline.ingest.home import Home
from nse_pipeline.loading.parse import parse
from nse_pipeline.orchestration.defs import checks, metadata
from nse_pipeline.orchestration.defs.instrument import review
from nse_pipeline.orchestration.defs.market_days import check_days, days_of, describe_days
from nse_pipeline.orchestration.defs.partitions import INSTRUMENTS, RANGE_TAGS
from nse_pipeline.orchestration.instance import (
    expect_many_events,
    forget_runless_checks,
    started_runs,
)
from nse_pipeline.store import calendar, ledger

# A large import is shown a slice at a time, newest first, so that a later fetch does not wait.
_DAYS_AT_ONCE, _INSTRUMENTS_AT_ONCE = 200, 10
_CHECKED_DAYS = 31 * DAY  # of the newest; `nse-pipeline check` is far quicker over years


class Mirror:
    def __init__(self, instance: dg.DagsterInstance, home: Home) -> None:
        self._instance, self._home = instance, home
        expect_many_events(instance)
        self._name = f"nse_pipeline/mirrored/{home.database.location}"
        saved = instance.daemon_cursor_storage.get_cursor_values({self._name})
        self._read = self._saved = int(saved.get(self._name, 0))
        # The latest load of each partition that is still to be shown.
        self._days: dict[str, Load] = {}
        self._symbols: dict[str, Load] = {}
        self._checked_from = date.max

    def step(self) -> bool:
        """Shows a slice of the new loads. True if it got anywhere, and so may have more."""
        self._read_ledger()
        waiting = len(self._days) + len(self._symbols)
        if waiting:
            # A run reports its own loads when it ends, so its partitions wait until then.
            tags = [run.tags for run in started_runs(self._instance)]
            single = [tag["dagster/partition"] for tag in tags if "dagster/partition" in tag]
            ranges = [[tag.get(name, "") for name in RANGE_TAGS] for tag in tags]
            self._show_instruments(single)
            self._show_days([*ranges, *([key, key] for key in single)])
        left = len(self._days) + len(self._symbols)
        if not left and self._saved != self._read:
            self._instance.daemon_cursor_storage.set_cursor_values({self._name: str(self._read)})
            self._saved = self._read
        return left < waiting

    def _read_ledger(self) -> None:
        with self._home.database.read() as connection:
            if ledger.last_load_id(connection) < self._read:
                self._read = 0  # another database has taken its place
            loads = ledger.loads_after(connection, self._read)
            if not loads:
                return
            known = calendar.calendar(connection)
        directory = self._home.directory()
        sessions: dict[date, Load] = {}
        for load in loads:
            if load.bars_of == "market":
                sessions |= dict.fromkeys(days_of(load), load)
            elif load.layout in ("history", "quote") and days_of(load):
                self._symbols |= {_key(directory, name): load for name in self._names(load)}
        self._days |= {str(day): load for day, load in sessions.items()}
        for before, after in pairwise(known.days):
            if after in sessions and known.sessions[after].follows == before:
                closed = days_in(before + DAY, after - DAY)
                self._days |= dict.fromkeys(map(str, closed), sessions[after])
        if sessions:
            self._checked_from = max(sessions) - _CHECKED_DAYS
        self._read = loads[-1].id

    def _names(self, load: Load) -> list[str]:
        if load.capture.subject:
            return [load.capture.subject]
        return list(parse(self._home, load.capture).bars["symbol"].unique().to_pylist())

    def _show_instruments(self, busy: list[str]) -> None:
        if not self._symbols:
            return
        directory = self._home.directory()
        free = self._symbols.keys() - {_key(directory, name) for name in busy}
        keys = sorted(free, key=lambda key: -self._symbols[key].id)[:_INSTRUMENTS_AT_ONCE]
        loads = {key: self._symbols.pop(key) for key in keys}
        for key in self._unreported("instrument_bars", loads, lambda name: _key(directory, name)):
            load = loads[key]
            shown, found = review(self._home, load, key)
            self._instance.add_dynamic_partitions(INSTRUMENTS, [key])
            if not load.capture.imported:
                self._report("instrument_csv", key, metadata.of_capture(load.capture))
            self._report("instrument_bars", key, shown)
            self._report_checks("instrument_bars", {key: found})

    def _show_days(self, busy: list[list[str]]) -> None:
        free = [key for key in self._days if not any(a <= key <= b for a, b in busy)]
        loads = {key: self._days.pop(key) for key in sorted(free)[-_DAYS_AT_ONCE:]}
        if days := [*map(date.fromisoformat, self._unreported("market_bars", loads))]:
            # A new materialization voids a day's check results, so those must be made again.
            before = self._instance.get_materialized_partitions(dg.AssetKey("market_bars"))
            for day, shown in describe_days(self._home, days).items():
                self._report("market_files", str(day), {})
                self._report("market_bars", str(day), shown)
            if due := [day for day in days if day >= self._checked_from or str(day) in before]:
                self._report_checks("market_bars", check_days(self._home, due))

    def _unreported(
        self, asset: str, loads: dict[str, Load], key_of: Callable[[str], str] | None = None
    ) -> Iterator[str]:
        """The partitions with no materialization since their load.

        `key_of` is for assets whose partitions can go by other names too.
        """
        stored = {key: load.stored_at.timestamp() for key, load in loads.items() if load.stored_at}
        if not stored:
            return
        wanted = dg.AssetRecordsFilter(
            dg.AssetKey(asset),
            asset_partitions=None if key_of else list(stored),
            after_timestamp=min(stored.values()),
        )
        records = self._instance.fetch_materializations(wanted, 10_000, ascending=True).records
        reported = {(key_of or str)(r.partition_key or ""): r.timestamp for r in records}
        yield from (key for key, moment in stored.items() if reported.get(key, 0) < moment)

    def _report(self, asset: str, key: str, shown: metadata.Metadata) -> None:
        event = dg.AssetMaterialization(asset, metadata=shown, partition=key)
        self._instance.report_runless_asset_event(event)

    def _report_checks(self, asset: str, findings: checks.Findings) -> None:
        forget_runless_checks(self._instance, asset, list(findings))
        for evaluation in checks.evaluations(self._instance, asset, findings):
            self._instance.report_runless_asset_event(evaluation)


def _key(directory: Directory, name: str) -> str:
    instrument = directory.get(name)
    return instrument.symbol if instrument else name
