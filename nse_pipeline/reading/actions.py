"""An instrument's corporate actions and breaks, with the factor applied for each."""

from dataclasses import dataclass
from datetime import date
from fractions import Fraction

from nse_pipeline.adjusting import steps
from nse_pipeline.domain.actions import Action
from nse_pipeline.domain.adjustment import effects_of
from nse_pipeline.domain.bars import Flag, flag_names
from nse_pipeline.domain.days import EARLIEST, LATEST, from_number
from nse_pipeline.domain.identity import Instrument
from nse_pipeline.reading.opening import open_snapshot
from nse_pipeline.settings import Settings
from nse_pipeline.store import actions
from nse_pipeline.store.snapshot import Snapshot


@dataclass(frozen=True)
class ActionRow:
    symbol: str
    ex_date: date
    kind: str
    factor: Fraction | None  # multiplies earlier prices
    status: str  # applied, not_applied, outside_bars or unmatched
    flags: str
    text: str


def list_actions(
    instrument: str | None = None, *, settings: Settings | None = None
) -> list[ActionRow]:
    """One instrument's actions and breaks. With none: all that are unread or unmatched."""
    with open_snapshot(settings, instrument) as snapshot:
        found = actions.standing(snapshot.connection, EARLIEST, LATEST, snapshot.names)
        if snapshot.names and (snapshot.directory.get(snapshot.names[0]) or not found):
            return rows_of(snapshot)
        owned = steps.actions_by_instrument(snapshot, found)
    rows = [
        row
        for owner, each in owned.items()
        for action in each
        for row in _unapplied(action, owner, "not_applied" if owner else "unmatched")
        if owner is None or row.kind.startswith("unread")
    ]
    return sorted(rows, key=lambda row: (row.symbol, row.ex_date))


def rows_of(snapshot: Snapshot) -> list[ActionRow]:
    [instrument], [bars] = snapshot.instruments, snapshot.histories(EARLIEST, LATEST, steps.COLUMNS)
    rows, placed = [], set()
    for step in steps.Steps(snapshot, bars).steps:
        flags, day = flag_names(step.flags), from_number(bars.days[step.row])
        for action, kind, factor in step.applied:
            status = "applied" if factor else "not_applied"
            rows.append(
                ActionRow(
                    instrument.symbol, action.ex_date, kind, factor, status, flags, action.text
                )
            )
            placed.add(action)
        if step.flags & Flag.UNEXPLAINED_JUMP or step.unadjustable:
            when = "over days never loaded" if step.flags & Flag.AFTER_GAP else "at the open"
            text = f"It moved {step.move - 1:+.0%} {when}, and no action says why."
            rows.append(ActionRow(instrument.symbol, day, "jump", None, "not_applied", flags, text))
    symbols = instrument.symbols
    found = actions.standing(snapshot.connection, EARLIEST, LATEST, symbols, snapshot.known)
    for action in steps.actions_by_instrument(snapshot, found).get(instrument, []):
        if action not in placed:
            rows += _unapplied(action, instrument, "outside_bars")
    return sorted(rows, key=lambda row: row.ex_date)


def _unapplied(action: Action, owner: Instrument | None, status: str) -> list[ActionRow]:
    return [
        ActionRow(
            owner.symbol if owner else action.symbol,
            action.ex_date,
            "own" if action.factor else effect.kind,
            effect.ratio if effect.kind in ("split", "bonus") else None,
            status,
            "",
            action.text,
        )
        for effect in effects_of(action)
    ]
