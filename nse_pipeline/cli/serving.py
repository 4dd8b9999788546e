import click


@click.command()
def ui() -> None:
    """Serve the UI."""


@click.command()
def worker() -> None:
    """Run a worker."""
