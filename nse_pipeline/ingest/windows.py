"""One instrument's history over any days, a window at a time."""

from collections.abc import Callable
from dataclasses import replace

from nse_pipeline.domain.days import describe_span
from nse_pipeline.domain.gate import Resolved
from nse_pipeline.domain.planning import windows_over
from nse_pipeline.errors import ContentError, TransportError
from nse_pipeline.ingest.blocks import Watch
from nse_pipeline.ingest.home import Home
from nse_pipeline.ingest.needs import Target
from nse_pipeline.ingest.populate import capture
from nse_pipeline.loading.summary import Failure
from nse_pipeline.loading.upsert import Loader


def sync_windows(
    home: Home, loader: Loader, watch: Watch, target: Target, step: Callable[[str], None]
) -> list[Failure]:
    """Captures and loads the target's open days, newest first. A block raises `Stopped`."""
    failures = []
    windows = windows_over(target.days, home.settings.request_window_days)
    spellings = _spellings(home, target) if windows else []
    for window in windows:
        subject = f"{target.name} {describe_span(*window)}"
        step(subject)
        try:
            for resolved in spellings:
                load = loader.add(capture(home, resolved, window)).load
                if load.failure_reason:
                    raise ContentError(load.failure_reason, load.message)
                watch.saw(None)
                if load.rows_parsed:
                    break
        except (TransportError, ContentError) as error:
            watch.saw_error(error)
            failures.append(Failure(subject, error.reason, error.message))
            if error.reason != "NO_VALID_HISTORY":
                break  # its other windows would fail too, and look like a block
    loader.settle()
    return failures


def _spellings(home: Home, target: Target) -> list[Resolved]:
    """For a while after a rename, NSE can know the history only under the former symbol."""
    assert target.resolved
    if target.instrument and len(target.instrument.spans) > 1:
        former = target.instrument.spans[-2].symbol
        holder = home.directory([former]).get(former)
        if holder and holder.symbol == target.instrument.symbol != former:
            return [target.resolved, replace(target.resolved, provider_symbol=former)]
    return [target.resolved]
