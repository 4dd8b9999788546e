"""What a sync could not get although no request failed, in words."""

from collections.abc import Collection, Iterator
from datetime import date

from nse_pipeline.domain.calendar import Calendar
from nse_pipeline.domain.days import Span, describe_span, is_weekday, spans_of
from nse_pipeline.domain.planning import FIRST_DELIVERY_FILE
from nse_pipeline.domain.wording import some_of
from nse_pipeline.ingest.needs import Target

_SHOWN = 5


def of_market(calendar: Calendar, asked: Collection[date]) -> Iterator[str]:
    unproved = ("pending", "not_loaded")
    if absent := [day for day in asked if is_weekday(day) and calendar.state(day) in unproved]:
        yield (
            f"NSE has no market file for {_listed(spans_of(absent, reach=3))}: the market was "
            "closed, or it is not published yet."
        )
    sessions = (calendar.sessions.get(day) for day in asked if day >= FIRST_DELIVERY_FILE)
    if late := [
        session.day for session in sessions if session and not calendar.has("delivery", session.day)
    ]:
        yield (
            f"Delivery is not published for {_listed(spans_of(late, reach=3))}. The prices are "
            "stored, and a later sync adds it."
        )


def of_targets(targets: Collection[Target], missing_sessions: Collection[Span]) -> Iterator[str]:
    if empty := [target.name for target in targets if not target.has_bars]:
        yield f"There are no bars in this range for {some_of(empty, _SHOWN)}."
    for target in targets:
        # A session that the whole market lacks is reported once, not for each share.
        if holes := [hole for hole in target.holes if hole not in missing_sessions]:
            yield (
                f"{target.name} lacks bars in {_listed(holes)}, going by its previous closes. "
                "Sync later, or sync the whole market for those days."
            )


def _listed(spans: list[Span]) -> str:
    return some_of([describe_span(*span) for span in spans], _SHOWN)
