"""check."""

from collections import Counter
from itertools import groupby
from pathlib import Path

import click

import nse_pipeline as nse
from nse_pipeline.cli import options
from nse_pipeline.cli.output import print_json, say
from nse_pipeline.domain.days import describe_span
from nse_pipeline.domain.findings import SEVERITIES, CheckResult

_SHOWN = 10


@click.command()
@options.instruments
@options.date_range
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Write the report here."
)
@options.as_json
def check(
    instruments: tuple[str, ...],
    start: str | None,
    end: str | None,
    html: Path | None,
    as_json: bool,
) -> int:
    """Run the quality checks on stored data. An error, not a warning, fails it."""
    result = nse.check(instruments or None, start, end)
    if html:
        from nse_pipeline.quality.report import write_report

        write_report(result, html)
        say(f"The report is in {html}.", err=True)
    if as_json:
        fields = {name: value for name, value in vars(result).items() if name != "days"}
        print_json({"passed": result.passed, **fields})
    else:
        print_findings(result)
    return options.DONE if result.passed else options.FLAWED


def print_findings(result: CheckResult) -> None:
    for (severity, name), group in groupby(result.findings, lambda f: (f.severity, f.check)):
        findings = list(group)
        click.secho(f"{severity}: {name} ({len(findings):,})", bold=True)
        for advice, alike in groupby(findings[:_SHOWN], lambda found: found.advice):
            for found in alike:
                days = describe_span(found.start, found.end)
                say(f"  {found.symbol or 'market'} {days}: {found.message}")
            say(f"  -> {advice}")
        if len(findings) > _SHOWN:
            say(f"  and {len(findings) - _SHOWN:,} more, which --json lists")
    if not result.bars:
        say("No bars are stored for these days. Load them with `nse-pipeline sync`.")
    counts = Counter(finding.severity for finding in result.findings)
    tally = ", ".join(f"{severity}: {counts[severity]:,}" for severity in SEVERITIES)
    say(
        f"{'Passed' if result.passed else 'Failed'}: {result.bars:,} bars of "
        f"{result.instruments:,} instruments ({tally})."
    )


COMMANDS = (check,)
