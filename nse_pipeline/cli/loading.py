"""fetch, sync and import."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

import nse_pipeline as nse
from nse_pipeline.cli import options
from nse_pipeline.cli.output import print_fields, print_json, progress_bar, say
from nse_pipeline.domain.days import describe_span

if TYPE_CHECKING:
    from nse_pipeline.ingest.summary import Summary

_EXIT = {"FAILED": options.FAILED, "PARTIAL": options.FLAWED}


@click.command()
@click.argument("instrument")
@options.date_range
@click.option("--series", default="ALL", help="Ask NSE for one series, such as EQ, not for all.")
@options.as_json
def fetch(instrument: str, as_json: bool, **window: Any) -> int:
    """Fetch one window of one instrument, by default the last 30 days."""
    result = nse.populate_daily_bars(instrument, **window)
    if as_json:
        print_json(result)
    elif result.failure_reason:
        say(f"Error: {result.failure_reason}. {result.message}", err=True)
    else:
        say(result.message)
        print_fields({"source": result.source_url, "sha256": result.capture_sha256})
    if result.failure_reason in ("INVALID_SERIES", "INVALID_SETTING"):
        return options.WRONG_USAGE
    return _EXIT.get(result.status, options.DONE)


@click.command()
@options.instruments
@click.option("--index", help="Today's members of an index, such as nifty500.")
@options.date_range
@click.option("--refresh", is_flag=True, help="Ask again for what is already stored.")
@click.option("--dry-run", is_flag=True, help="Print the plan and its cost, and ask for nothing.")
@click.option("--only-actions", is_flag=True, help="Fetch only the corporate actions.")
@options.as_json
def sync(as_json: bool, **request: Any) -> int:
    """Load what is missing, over any range. No instrument means the whole market.

    With no start it carries on from what is stored, or takes the last year.
    """
    with progress_bar() as progress:
        result = nse.sync(**request, progress=progress)
    if (plan := result.plan) and not as_json:
        say(
            f"Plan for {describe_span(plan.start, plan.end)}: {plan.market_files} market files, "
            f"{plan.windows} windows and {plan.other_requests} other requests. That is about "
            f"{plan.requests} requests, and {timedelta(seconds=plan.seconds)} of spacing."
        )
    made = "Nothing was asked for." if request["dry_run"] else f"{result.requests} requests made."
    return _report(result, as_json, made)


@click.command("import")
@click.argument(
    "paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False)
)
@click.option("--symbol", help="The share in files that have no symbol column.")
@click.option(
    "--dates", type=click.Choice(["day-first", "month-first"]), help="How to read 01-02-2024."
)
@click.option("--start", type=options.Day(), help="The first ex-date that an actions file covers.")
@click.option("--end", type=options.Day(), help="The last ex-date that an actions file covers.")
@options.as_json
def import_(as_json: bool, **request: Any) -> int:
    """Load NSE's files, folders of them, or another home's archive. Needs no network."""
    with progress_bar() as progress:
        result = nse.import_files(**request, progress=progress)
    return _report(result, as_json, f"{result.files} files stored, {len(result.failures)} refused.")


def _report(result: "Summary", as_json: bool, headline: str) -> int:
    for note in result.notes:
        say(f"Note: {note}", err=True)
    for failure in result.failures:
        say(f"Error: {failure.subject}: {failure.reason}. {failure.message}", err=True)
    if as_json:
        # The same two fields as a command that fails before it has a result.
        cause = result.failures[-1] if result.status == "FAILED" else None
        why = {"failure_reason": cause and cause.reason, "message": cause and cause.message}
        print_json(vars(result) | why)
    else:
        say(headline)
        if result.first_trading_date and result.last_trading_date:
            say(
                f"{describe_span(result.first_trading_date, result.last_trading_date)}: "
                f"{result.inserted:,} bars new, {result.revised:,} filled in or revised, "
                f"{result.unchanged:,} unchanged. {result.rows_set_aside:,} rows set aside, "
                f"{result.rows_rejected:,} rejected."
            )
    return _EXIT.get(result.status, options.DONE)


COMMANDS = (fetch, sync, import_)
