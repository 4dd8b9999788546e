"""ui and worker. Dagster is imported only once one of them runs."""

from typing import TYPE_CHECKING

import click

from nse_pipeline.cli.output import say
from nse_pipeline.errors import UsageError

if TYPE_CHECKING:
    from nse_pipeline.settings import Settings

port = click.option(
    "--port",
    type=click.IntRange(1, 65534),
    default=3000,
    show_default=True,
    help="Dagster's port. The pages take the next.",
)


@click.command()
@port
def ui(port: int) -> None:
    """Start Dagster's UI and daemon, and the pages of every share, on 127.0.0.1."""
    from nse_pipeline.settings import Settings

    serve_ui(Settings(), port)


def serve_ui(settings: "Settings", port: int) -> None:
    from nse_pipeline.orchestration.runtime.server import serve

    def announce(url: str, pages: str) -> None:
        say(f"Charts, bars and the report are at {pages}")
        say(f"The UI is at {url} (Ctrl-C stops it).")
        say("To load a share, click Materialize all here, and add its symbol as a partition:")
        say(f"{url}/locations/nse_pipeline.definitions/jobs/populate_daily_bars")

    say(f"Starting Dagster on {settings.home} ...", err=True)
    serve(settings, port, announce)


@click.command()
def worker() -> int:
    """Run the steps of a team's runs, taken from NSE_PIPELINE_BROKER_URL."""
    from nse_pipeline.orchestration.instance import open_instance
    from nse_pipeline.settings import Settings

    settings = Settings()
    if settings.broker_url is None:
        raise UsageError(
            "INVALID_SETTING", "A worker needs NSE_PIPELINE_BROKER_URL, the team's Redis."
        )
    with open_instance(settings):
        from nse_pipeline.orchestration.runtime.worker import work

        say("The worker is starting. Ctrl-C stops it after the step at hand.", err=True)
        return work(settings)


COMMANDS = (ui, worker)
