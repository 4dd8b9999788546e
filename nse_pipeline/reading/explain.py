"""Where a bar came from, or why there is none."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from math import prod
from typing import Any

import pyarrow as pa

from nse_pipeline.adjusting import steps
from nse_pipeline.archive.archive import Archive, open_archive
from nse_pipeline.datasets.contents import source_line
from nse_pipeline.domain.bars import MONEY, NULL, VALUES, flag_names, rupees
from nse_pipeline.domain.days import (
    DAY,
    FIRST_SESSION,
    LATEST,
    DateLike,
    as_day,
    day_number,
    describe_span,
    is_weekday,
    today,
)
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.domain.merge import differs, merge
from nse_pipeline.domain.records import Load, Rejection
from nse_pipeline.errors import ActionsNotLoadedError, StorageError
from nse_pipeline.reading.actions import ActionRow, rows_of
from nse_pipeline.reading.opening import open_snapshot
from nse_pipeline.settings import Settings
from nse_pipeline.store import bars, ledger
from nse_pipeline.store.histories import Histories
from nse_pipeline.store.snapshot import Snapshot

Values = dict[str, Decimal | int | str | None]


@dataclass(frozen=True)
class Source:
    role: str  # used, agrees, earlier (since corrected), disagrees or rejected
    capture_id: str  # what `withdraw` takes
    layout: str
    file: str
    url: str | None
    sha256: str
    retrieved_at: datetime
    stored_at: datetime | None
    line: int
    text: str | None  # the line as NSE sent it, or None if the archive is not at hand
    values: Values


@dataclass
class Explanation:
    symbol: str
    date: date
    status: str = "stored"  # or market_closed, not_listed, not_traded, rejected, never_loaded
    message: str = ""
    bar: Values | None = None
    sources: list[Source] = field(default_factory=list)
    factors: list[ActionRow] = field(default_factory=list)  # the later actions and breaks
    splits_factor: Fraction | None = None
    total_factor: Fraction | None = None


def explain(instrument: str, day: DateLike, *, settings: Settings | None = None) -> Explanation:
    settings, day = settings or Settings(), as_day(day)
    archive = open_archive(settings)
    with open_snapshot(settings, instrument) as snapshot:
        # A share whose every row was rejected is no instrument, and still has an answer.
        [name] = snapshot.names or []
        known = snapshot.directory.get(name)
        held = {s.symbol for s in known.spans if s.start <= day < s.until} if known else {name}
        rejected = _rejected(snapshot, held, day)
        observed = bars.observations(snapshot.connection, held, day, day)
        result = Explanation(known.symbol if known else name, day)
        if rejected and not len(observed):
            _, row = rejected[-1]
            result.status = "rejected"
            result.message = f"Its row was rejected as {row.reason}: {row.detail}."
        else:
            [found], [history] = (
                snapshot.instruments,
                snapshot.histories(day, LATEST, steps.COLUMNS),
            )
            if len(observed):
                _describe_bar(
                    result, archive, observed, bars.loads_behind(snapshot.connection, observed)
                )
                _add_factors(result, snapshot, history)
            else:
                result.status, result.message = _why_none(snapshot, found, history, day)
    result.sources += [_source(archive, "rejected", load, row.line, {}) for load, row in rejected]
    return result


def _rejected(
    snapshot: Snapshot, symbols: Collection[str], day: date
) -> list[tuple[Load, Rejection]]:
    rows = ledger.rejected_rows(snapshot.connection, day, day)
    rows = [(load_id, row) for load_id, row in rows if row.day == day and row.symbol in symbols]
    loads = ledger.loads_by_id(snapshot.connection, {load_id for load_id, _ in rows})
    return [(loads[n], row) for n, row in rows if loads[n].bars_of]


def _describe_bar(
    result: Explanation, archive: Archive, observed: pa.Table, loads: dict[int, Load]
) -> None:
    bar = merge(observed, loads).to_pylist()[0]
    result.bar = {**_values(bar), "traded_as": bar["symbol"], "flags": flag_names(bar["flags"])}
    result.message = f"From {loads[bar['load_id']].capture.source}."
    rows = observed.to_pylist()
    for row in sorted(rows, key=lambda row: (row["load_id"] != bar["load_id"], -row["load_id"])):
        load = loads[row["load_id"]]
        role = "used" if load.id == bar["load_id"] else "agrees"
        if differs(row, bar):
            newer = (
                (other.layout, other.rank) == (load.layout, load.rank)
                and other.capture.retrieved_at > load.capture.retrieved_at
                for other in loads.values()
            )
            role = "earlier" if any(newer) else "disagrees"
        result.sources.append(_source(archive, role, load, row["line"], _values(row)))


def _values(row: dict[str, Any]) -> Values:
    money = {name: rupees(row[name]) for name in MONEY if row[name] is not None}
    return {name: money.get(name, row[name]) for name in ("series", *VALUES)}


def _source(archive: Archive, role: str, load: Load, line: int, values: Values) -> Source:
    capture, text = load.capture, None
    with suppress(StorageError):  # an analyst may have the database alone
        text = source_line(archive.body(capture), line)
    return Source(
        role=role,
        capture_id=capture.id,
        layout=load.layout,
        file=capture.source if capture.imported else capture.source.split("?")[0].split("/")[-1],
        url=None if capture.imported else capture.source,
        sha256=capture.sha256,
        retrieved_at=capture.retrieved_at,
        stored_at=load.stored_at,
        line=line,
        text=text,
        values=values,
    )


def _add_factors(result: Explanation, snapshot: Snapshot, history: Histories) -> None:
    found, after = steps.Steps(snapshot, history), history.days > day_number(result.date)
    rows = rows_of(snapshot)
    result.factors = [r for r in rows if r.ex_date > result.date and r.status != "outside_bars"]
    later = [step for step in found.steps if after[step.row]]
    try:
        found.cover.require(after, result.date + DAY)
    except ActionsNotLoadedError as error:
        result.message += f" {error.message}"
        return
    if not any(step.unadjustable for step in later):
        result.splits_factor = Fraction(prod(step.splits for step in later))
        result.total_factor = Fraction(prod(step.total for step in later))


def _why_none(
    snapshot: Snapshot, found: Instrument, history: Histories, day: date
) -> tuple[str, str]:
    coverage, number = snapshot.coverage, day_number(day)
    calendar, state = coverage.calendar, coverage.calendar.state(day)
    if state == "closed":
        return "market_closed", "The market was closed: the sessions on both sides link up."
    if day < FIRST_SESSION:
        return "market_closed", f"NSE's first session was on {FIRST_SESSION}."
    if day > today():
        return "never_loaded", "This day is still to come."
    traded_before = bool(len(history.days)) and history.days[0] < number
    # The list gives the day of a move to the main board, or of a relisting, as a listing too.
    listed_on = found.listed_on
    if listed_on and found.traded and found.traded[0] < listed_on:
        listed_on = None
    if listed_on and day < listed_on:
        return "not_listed", f"It was not listed until {listed_on}."
    if state == "session" and not calendar.is_short(day, calendar.sessions[day].rows):
        if not traded_before and not listed_on:
            return "not_listed", "It is not in that day's market file, and has no earlier bar."
        since = "" if history.days.max(initial=0) > number else " It has no later bar either."
        return "not_traded", f"The market was open, and it had no trade in an equity series.{since}"

    broken = traded_before and len(history.days) > 1
    broken = broken and history["prev_close"][1] not in (NULL, history["close"][0])
    if day < today() and coverage.received(found)[number] and not broken:
        if not is_weekday(day):
            return "market_closed", "It is a weekend day, and NSE's history has no row for it."
        return "not_traded", "NSE's history has no row: it did not trade, or the market was closed."
    gap = next((gap for gap in calendar.gaps() if gap[0] <= day <= gap[1]), (day, day))
    cause = f" A session is missing in {describe_span(*gap)}." if state == "missing" else ""
    command = f"nse-pipeline sync --start {gap[0]} --end {gap[1]}"
    return "never_loaded", f"This day was never loaded.{cause} Run `{command}`."
