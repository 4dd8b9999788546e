"""Finds a capture in the archive and the ledger, which outlast Dagster's run history."""

from nse_pipeline.domain.identity import clean_name
from nse_pipeline.domain.records import Capture
from nse_pipeline.errors import InstrumentError
from nse_pipeline.ingest.home import Home
from nse_pipeline.loading.upsert import unloaded
from nse_pipeline.store import ledger


def latest_history(home: Home, name: str) -> Capture:
    """The instrument's newest reply, whether Dagster or the command line asked for it."""
    name = clean_name(name)
    instrument = home.directory([name]).get(name)
    symbols = instrument.symbols if instrument else {name}
    with home.database.read() as connection:
        loads = [ledger.latest_load(connection, "history", symbol) for symbol in symbols]
    captures = [load.capture for load in loads if load] + [
        capture
        for capture in unloaded(home)
        if capture.kind == "history"
        and (capture.subject in symbols or capture.instrument_id == name)
    ]
    if not captures:
        raise InstrumentError(
            "NO_CAPTURE", f"No reply for {name} is archived. Materialize instrument_csv too."
        )
    return max(captures, key=lambda capture: capture.retrieved_at)
