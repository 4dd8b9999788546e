"""What a reader tells the user about a file that it did store."""

from nse_pipeline.domain.records import Load
from nse_pipeline.formats.table import Table


def add_note(load: Load, note: str) -> None:
    load.message = f"{load.message} {note}".lstrip()


def note_unread_columns(table: Table, load: Load) -> None:
    if unread := table.layout.foreign(table.header):
        names = ", ".join(repr(name[:40]) for name in unread)
        add_note(load, f"These columns were not read: {names}.")
