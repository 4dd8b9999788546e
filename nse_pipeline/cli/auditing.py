"""verify and rebuild."""

import click

import nse_pipeline as nse
from nse_pipeline.cli import options
from nse_pipeline.cli.output import print_json, progress_bar, say


@click.command()
@options.as_json
def verify(as_json: bool) -> int:
    """Re-hash the archive, and prove that the database is what it parses to."""
    with progress_bar() as progress:
        result = nse.verify(progress=progress)
    if as_json:
        print_json(result)
    else:
        for problem in result.problems:
            say(problem)
        if result.pending:
            say(f"{len(result.pending)} captures are pending. The next sync or import loads them.")
        verdict = "Verified" if result.ok else "Not verified"
        say(f"{verdict}: {result.bars:,} bars against {result.captures:,} captures.")
    return options.DONE if result.ok else options.FLAWED


@click.command()
@options.as_json
def rebuild(as_json: bool) -> int:
    """Make the database again from the archive. The old one stays until the new one is whole."""
    with progress_bar() as progress:
        result = nse.rebuild(progress=progress)
    if as_json:
        print_json(result)
    else:
        say(f"Rebuilt {result.database}: {result.bars:,} bars from {result.captures:,} captures.")
        if result.damaged_file:
            say(f"The damaged file is kept as {result.damaged_file}.")
        if result.unreadable:
            say(f"{len(result.unreadable)} captures are damaged, and were left out.")
    return options.FLAWED if result.unreadable else options.DONE


COMMANDS = (verify, rebuild)
