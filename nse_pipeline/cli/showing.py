"""show, export, explain, actions and status."""

import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import click

import nse_pipeline as nse
from nse_pipeline.cli import options
from nse_pipeline.cli.output import print_fields, print_json, print_table, say
from nse_pipeline.domain.days import INDIA, Span, describe_moment, describe_span, today

if TYPE_CHECKING:
    from nse_pipeline.reading.actions import ActionRow
    from nse_pipeline.reading.explain import Explanation


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="INSTRUMENT...")
@options.reading
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
def show(names: tuple[str, ...], form: str, as_of: str | None, **request: Any) -> None:
    """Print stored bars."""
    from nse_pipeline.reading.export import as_text, write_csv
    from nse_pipeline.reading.opening import open_snapshot
    from nse_pipeline.reading.query import Query

    query = Query(**request)
    with open_snapshot(None, names, as_of) as snapshot:
        tables = list(query.tables(snapshot))
    query.notices.warn()
    if form == "csv":
        write_csv(sys.stdout.buffer, query.schema, tables)
        return
    rows = [row for table in tables for row in as_text(table).to_pylist()]
    if form == "json":
        print_json(rows)
    elif rows:
        print_table(query.columns, (list(row.values()) for row in rows), left=3)
    else:
        say("No bars are stored for these days.", err=True)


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
        other = {n: v for n, v in source.values.items() if found.bar and v != found.bar[n]}
        fields = {
            "text": source.text or "(not in this home's archive)",
            "differs": ", ".join(f"{n} {value}" for n, value in other.items() if value is not None),
            "url": source.url,
            "sha256": source.sha256,
            "received": f"{source.retrieved_at.astimezone(INDIA):%Y-%m-%d %H:%M:%S} IST",
        }
        print_fields(fields, indent=2)
    if found.total_factor:
        say()
        say(f"Factors: splits {_factor(found.splits_factor)}, total {_factor(found.total_factor)}")
    if found.factors:
        _print_actions(found.factors)


@click.command()
@click.argument("instrument", required=False)
@options.as_json
def actions(instrument: str | None, as_json: bool) -> None:
    """List corporate actions and breaks, with the factor applied for each.

    No instrument lists the actions that could not be read, or matched to a share.
    """
    rows = nse.list_actions(instrument)
    if as_json:
        print_json(rows)
    elif rows:
        _print_actions(rows)
    else:
        say("None. `nse-pipeline status` shows the dates for which actions are loaded.")


def _print_actions(rows: Sequence["ActionRow"]) -> None:
    header = ("symbol", "ex_date", "kind", "factor", "status", "flags", "text")
    cells = ({**vars(row), "factor": _factor(row.factor)} for row in rows)
    print_table(header, ([row[name] for name in header] for row in cells), left=len(header))


def _factor(factor: Fraction | None) -> str:
    if factor is None:
        return ""
    return str(factor) if factor.denominator <= 100 else f"{float(factor):.6f}"


@click.command()
@click.option(
    "--require",
    type=options.Day(),
    metavar="DATE|today",
    help="Exit 3 unless this day is in, with delivery.",
)
@options.as_json
def status(require: str | None, as_json: bool) -> int:
    """Show what is stored, how fresh and how large it is, and where."""
    found = nse.status(require)

    def spans(each: list[Span]) -> str:
        return ", ".join(describe_span(*span) for span in each)

    held = "none: try `nse-pipeline fetch TCS`"
    if found.first_bar and found.last_bar:
        held = (
            f"{found.bars:,} of {found.instruments:,} instruments, {found.first_bar} to "
            f"{found.last_bar} ({(today() - found.last_bar).days} days ago)"
        )
    fields = {
        "bars": held,
        "market sessions": found.market_sessions,
        "missing sessions": spans(found.missing_sessions),
        "corporate actions": "; ".join(f"{k} {spans(v)}" for k, v in found.actions_cover.items())
        or "none",
        "last load": found.last_load and describe_moment(found.last_load),
        "last block": found.last_block,
        "home": found.home,
        "database": f"{found.database} ({found.database_bytes / 1e6:,.1f} MB)",
        "archive": f"{found.archive} ({found.archive_bytes / 1e6:,.1f} MB)",
        "captures": f"{found.captures:,}",
        str(require): require and ("in" if found.required_day_is_in else "not in, with delivery"),
    }
    print_json(found) if as_json else print_fields(fields)
    return options.FLAWED if found.required_day_is_in is False else options.DONE


COMMANDS = (show, export, explain, actions, status)
