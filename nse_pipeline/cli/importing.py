"""import, and the summary of any job that loads."""

from typing import TYPE_CHECKING, Any

import click

import nse_pipeline as nse
from nse_pipeline.cli import options
from nse_pipeline.cli.output import print_json, progress_bar, say
from nse_pipeline.domain.days import describe_span

if TYPE_CHECKING:
    from nse_pipeline.loading.summary import Summary

EXIT = {"FAILED": options.FAILED, "PARTIAL": options.FLAWED}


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
    return print_summary(
        result, as_json, f"{result.files} files stored, {len(result.failures)} refused."
    )


def print_summary(result: "Summary", as_json: bool, headline: str) -> int:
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
    return EXIT.get(result.status, options.DONE)


COMMANDS = (import_,)
