"""Whom a sync is for, and which of them only the market files can serve."""

from collections.abc import Callable, Collection, Mapping, Sequence

from nse_pipeline.domain.days import Span, days_in, is_weekday
from nse_pipeline.domain.identity import Member, as_global_id
from nse_pipeline.errors import ContentError, InstrumentError, TransportError
from nse_pipeline.ingest import lists
from nse_pipeline.ingest.blocks import Watch
from nse_pipeline.ingest.capture import capture_market_file
from nse_pipeline.ingest.home import Home
from nse_pipeline.ingest.needs import Target
from nse_pipeline.ingest.resolve import Resolver
from nse_pipeline.loading.summary import Failure, Summary
from nse_pipeline.loading.upsert import Loader

_PROBES = 12


def stored_targets(
    home: Home, names: Sequence[str], index: str | None, result: Summary
) -> list[Target] | None:
    """A guess from what is stored, with no request. None if the index's members are unknown."""
    if index:
        if not (kept := lists.kept_list(home, "index", index)):
            result.notes.append(
                f"The members of {index} are not stored: this is the most it costs."
            )
            return None
        members = [member.symbol for member in kept.of(Member)]
        result.notes.append(_about_index(index, members))
        names = list(dict.fromkeys((*names, *members)))
    directory = home.directory()
    has_lists = not home.settings.portfolio_url and lists.kept_list(home, "listing", "main")
    targets = []
    for name in names:
        known = directory.get(name)
        if has_lists and not known:
            step = "If it is an ETF or was delisted, it takes the market files."
            result.notes.append(directory.unknown(name, step).message)
        listed = bool(known and known.name) if has_lists else not known or known.kind != "ETF"
        targets.append(Target(name, gated=listed))
    return targets


def find_targets(
    home: Home,
    loader: Loader,
    names: Sequence[str],
    index: str | None,
    span: Span,
    identity_headers: Mapping[str, str] | None,
    result: Summary,
    step: Callable[[str], None],
) -> list[Target]:
    """The names that cannot be loaded go into the result's failures."""
    watch = Watch(home)
    resolver = Resolver(home, identity_headers)
    note_list_failures(home, resolver.lists, result)
    members = _members(home, watch, index, result) if index else []
    targets, unknown = list[Target](), []
    for name in dict.fromkeys((*names, *members)):
        try:
            resolved = resolver.resolve(name)
            if all(target.resolved != resolved for target in targets):
                targets.append(Target(name, resolved))
        except (InstrumentError, TransportError, ContentError) as error:
            unlisted = error.reason in ("UNKNOWN_INSTRUMENT", "UNSUPPORTED_INSTRUMENT")
            unlisted |= not home.settings.portfolio_url  # also when the lists failed
            if unlisted and (resolver.directory.get(name) or name in members):
                targets.append(Target(name, gated=False))
            elif unlisted and name and not as_global_id(name):
                unknown.append(name)
            else:
                result.failures.append(Failure(name, error.reason, error.message))
    traded = _probe(home, loader, watch, unknown, span, step)
    for name in unknown:
        if name in traded:
            targets.append(Target(name, gated=False))
        else:
            advice = "If it traded only briefly or at another time, sync those days."
            refusal = resolver.directory.unknown(name, advice)
            result.failures.append(Failure(name, refusal.reason, refusal.message))
    return targets


def note_list_failures(home: Home, fetched: lists.Lists, result: Summary) -> None:
    """Market files need no list, so only a block stops the sync."""
    for failure in fetched.failures:
        Watch(home).saw_error(failure)
        result.notes.append(f"A list was not loaded: {failure.message}")


def _members(home: Home, watch: Watch, index: str, result: Summary) -> list[str]:
    try:
        members = [row.symbol for row in lists.current_list(home, "index", index).of(Member)]
    except (TransportError, ContentError) as error:
        watch.saw_error(error)
        if error.reason == "FILE_HTTP_404":
            message = "NSE has no list of that name. Try one such as nifty50 or nifty500."
            result.failures.append(Failure(index, "UNKNOWN_INDEX", message))
        else:
            result.failures.append(Failure(index, error.reason, error.message))
        return []
    result.notes.append(_about_index(index, members))
    return members


def _about_index(index: str, members: Collection[str]) -> str:
    return f"{index} means its {len(members)} members of today, not those of the past."


def _probe(
    home: Home,
    loader: Loader,
    watch: Watch,
    names: Collection[str],
    span: Span,
    step: Callable[[str], None],
) -> set[str]:
    """Which names are in a few market files, so that a typing slip does not load them all."""
    days = [day for day in days_in(*span) if is_weekday(day)] or days_in(*span)
    found: set[str] = set()
    for day in sorted({*days[:2], *days[:: len(days) // _PROBES + 1], *days[-2:]}, reverse=True):
        if len(found) == len(names):
            break
        step(f"looking in {day}")
        try:
            parsed = loader.add(capture_market_file(home, "probe", day))
        except (TransportError, ContentError) as error:
            watch.saw_error(error)
            continue
        watch.saw(parsed.load.failure_reason, parsed.load.message)
        for column in parsed.sightings.select(["symbol", "isin"]) if parsed.sightings else ():
            found |= set(names).intersection(column.to_pylist())
    return found
