"""The tables that are worked out from the others, once a job's loads are in."""

from nse_pipeline.store.database import Connection


def refresh(connection: Connection) -> None:
    """Nothing yet."""
