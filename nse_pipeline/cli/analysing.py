"""export and explain."""

from typing import TYPE_CHECKING, Any

import click

import nse_pipeline as nse
from nse_pipeline.cli import options
from nse_pipeline.cli.output import print_fields, print_json, say
from nse_pipeline.cli.showing import _factor, _print_actions
from nse_pipeline.domain.days import INDIA

if TYPE_CHECKING:
    from nse_pipeline.reading.explain import Explanation


@click.command()
@click.argument("path", type=click.Path(dir_okay=False, readable=False))
@options.instruments
@options.reading
@options.as_json
def export(path: str, instruments: tuple[str, ...], as_json: bool, **request: Any) -> None:
    """Write stored bars to a .parquet or .csv file. No instrument means all."""
    rows = nse.export(path, instruments or None, **request)
    if as_json:
        print_json({"path": path, "rows": rows})
    else:
        say(f"{rows:,} bars written to {path}.")


@click.command()
@click.argument("instrument")
@click.argument("day", type=options.Day(), metavar="DATE")
@options.as_json
def explain(instrument: str, day: str, as_json: bool) -> None:
    """Show where a bar came from, or why there is none."""
    (print_json if as_json else print_explanation)(nse.explain(instrument, day))


def print_explanation(found: "Explanation") -> None:
    say(f"{found.symbol} {found.date}: {found.status.replace('_', ' ')}. {found.message}")
    if found.bar:
        say()
        print_fields(found.bar, indent=2)
    for source in found.sources:
        say()
        say(f"{source.role.capitalize()}: line {source.line} of {source.file}")
        other = {n: v for n, v in source.values.items() if found.bar and v != found.bar.get(n)}
        fields = {
            "text": source.text or "(not in this home's archive)",
            "differs": ", ".join(f"{n} {value}" for n, value in other.items() if value is not None),
            "capture": source.capture_id,
            "url": source.url,
            "sha256": source.sha256,
            "received": f"{source.retrieved_at.astimezone(INDIA):%Y-%m-%d %H:%M:%S} IST",
        }
        print_fields(fields, indent=2)
    if capital := found.capital:
        say()
        say(f"Shares in issue: line {capital.line} of {capital.file}")
        print_fields(capital.values, indent=2)
    if found.total_factor:
        say()
        say(f"Factors: splits {_factor(found.splits_factor)}, total {_factor(found.total_factor)}")
    if found.factors:
        _print_actions(found.factors)
    for join in found.joins:
        say()
        say(f"Joined on {join.date}, from {join.old} to {join.new}: {join.evidence}")


COMMANDS = (export, explain)
