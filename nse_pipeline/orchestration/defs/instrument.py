"""One instrument's window: four ops in two assets."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import dagster as dg
from pydantic import Field

from nse_pipeline.domain.days import Span, request_window
from nse_pipeline.domain.findings import Finding
from nse_pipeline.domain.gate import Resolved
from nse_pipeline.domain.records import Load
from nse_pipeline.errors import ContentError, NsePipelineError
from nse_pipeline.ingest import populate
from nse_pipeline.ingest.capture import as_series
from nse_pipeline.ingest.home import Home
from nse_pipeline.ingest.resolve import resolve
from nse_pipeline.loading.parse import parse
from nse_pipeline.loading.upsert import upsert
from nse_pipeline.orchestration.defs import checks, metadata
from nse_pipeline.orchestration.defs.captures import latest_history
from nse_pipeline.orchestration.defs.partitions import by_instrument
from nse_pipeline.orchestration.defs.steps import Failed, working
from nse_pipeline.quality.checks import check
from nse_pipeline.settings import Settings

_CHECKS = checks.specs("instrument_bars", by_instrument)


class Request(dg.Config):
    # Blank defaults, unlike None, are written out in the launchpad.
    start: str | None = Field("", description="The first day, YYYY-MM-DD. Blank: 30 days back.")
    end: str | None = Field("", description="The last day, YYYY-MM-DD. Blank: today in India.")
    series: str = Field("ALL", description="One series, such as EQ, or ALL.")

    def window(self, settings: Settings) -> Span:
        return request_window(self.start or None, self.end or None, settings.request_window_days)


@dg.config_mapping
def _refuse_bad_request(config: Request) -> dict[str, Any]:
    """Runs at launch, so a bad window makes no run at all."""
    try:
        config.window(Settings())
        as_series(config.series)
    except NsePipelineError as error:
        raise Failed(error) from None
    return {"resolve": {"config": config.model_dump()}}


@dg.op(name="resolve", description="Finds the symbol that NSE may be asked for.")
def resolve_op(context: dg.OpExecutionContext, config: Request) -> dict[str, Any]:
    with working(context, asks_nse=True) as home:
        window = config.window(home.settings)
        return {
            "instrument": asdict(resolve(home, context.partition_key)),
            "window": [*map(str, window)],
            "series": as_series(config.series),
        }


@dg.op(name="capture", description="Asks NSE, and archives the reply byte for byte.")
def capture_op(context: dg.OpExecutionContext, request: dict[str, Any]) -> dict[str, Any]:
    with working(context) as home:
        start, end = request["window"]
        window = request_window(start, end, home.settings.request_window_days)
        kept = populate.capture(home, Resolved(**request["instrument"]), window, request["series"])
        context.add_output_metadata(metadata.of_capture(kept))
        return {"capture": kept.id}


@dg.op(name="parse", description="Reads the archived reply, with no network.")
def parse_op(context: dg.OpExecutionContext, reference: Any) -> dict[str, Any]:
    with working(context) as home:
        if reference:
            kept = home.archive.capture(reference["capture"])
        else:
            kept = latest_history(home, context.partition_key)
        load = parse(home, kept).load
        context.add_output_metadata(metadata.row_counts(load))
        return {"capture": kept.id}


@dg.op(
    name="upsert",
    description="Stores the bars in one transaction, and checks them.",
    out={"result": dg.Out(dg.Nothing)}
    | {spec.get_python_identifier(): dg.Out(dg.Nothing) for spec in _CHECKS},
)
def upsert_op(context: dg.OpExecutionContext, reference: dict[str, Any]) -> Iterator[Any]:
    with working(context) as home:
        # Only references travel between steps, and a window is parsed again in no time.
        [load] = upsert(home, [parse(home, home.archive.capture(reference["capture"]))])
        if load.failure_reason:
            raise ContentError(load.failure_reason, populate.result_of(load).message)
        symbol = load.capture.subject or context.partition_key
        shown, found = review(home, load, symbol)
        findings = {context.partition_key: found}
        checks.tell_errors(home.settings, context.run_id, symbol, findings)
    context.log.info(shown["message"])
    yield dg.Output(None, metadata=shown)
    yield from checks.results(context.instance, "instrument_bars", findings)


def review(home: Home, load: Load, symbol: str) -> tuple[metadata.Metadata, list[Finding]]:
    """What to show for a stored load, and what the checks find in its days."""
    days = load.capture.start or load.first_date, load.capture.end or load.last_date
    known = home.directory([symbol]).get(symbol)
    found = check(symbol, *days, settings=home.settings).findings if known else []
    own = [finding for finding in found if finding.symbol]
    return metadata.of_window(load, symbol, own, home.settings), own


@dg.graph_asset(partitions_def=by_instrument, config=_refuse_bad_request)
def instrument_csv() -> Any:
    """NSE's reply for one instrument, archived as proof. A click takes the last 30 days."""
    return capture_op(resolve_op())


@dg.graph_asset(partitions_def=by_instrument, check_specs=_CHECKS)
def instrument_bars(instrument_csv: Any) -> Any:
    """Exact, checked bars from the instrument's latest reply. Needs no network."""
    return upsert_op(parse_op(instrument_csv))._asdict()
