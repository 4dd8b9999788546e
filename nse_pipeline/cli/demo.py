import click


@click.command()
def demo() -> None:
    """Run on invented data."""
