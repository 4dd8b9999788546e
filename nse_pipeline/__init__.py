"""Exact, auditable daily bars of India's National Stock Exchange, in a database of your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nse_pipeline.errors import NsePipelineError, NsePipelineWarning
    from nse_pipeline.ingest.populate import populate_daily_bars
    from nse_pipeline.ingest.sync import sync
    from nse_pipeline.loading.importing import import_files
    from nse_pipeline.loading.replay import rebuild, verify
    from nse_pipeline.quality.checks import check
    from nse_pipeline.reading.actions import list_actions
    from nse_pipeline.reading.explain import explain
    from nse_pipeline.reading.export import export
    from nse_pipeline.reading.frames import read_bars, read_closes, read_returns
    from nse_pipeline.reading.instruments import read_instruments
    from nse_pipeline.reading.status import status
    from nse_pipeline.settings import Settings

__all__ = [
    "NsePipelineError",
    "NsePipelineWarning",
    "Settings",
    "check",
    "explain",
    "export",
    "import_files",
    "list_actions",
    "populate_daily_bars",
    "read_bars",
    "read_closes",
    "read_instruments",
    "read_returns",
    "rebuild",
    "status",
    "sync",
    "verify",
]

# Each name is imported on first use, so that `--help` starts at once and reads load no HTTP client.
_MODULES = {
    "errors": "NsePipelineError NsePipelineWarning",
    "settings": "Settings",
    "ingest.doctor": "doctor",
    "loading.withdrawal": "withdraw",
    "reading.captures": "list_captures list_corrections",
    "reading.indices": "read_indices read_index_levels",
    "reading.instruments": "read_instruments",
    "reading.last_bars": "read_last_bars",
    "reading.market_caps": "read_market_caps",
    "reading.members": "read_index_members",
    "reading.screen": "read_screen",
    "loading.importing": "import_files",
    "ingest.populate": "populate_daily_bars",
    "loading.replay": "rebuild verify",
    "ingest.sync": "sync",
    "quality.checks": "check",
    "reading.actions": "list_actions read_actions",
    "reading.explain": "explain",
    "reading.export": "export",
    "reading.frames": "read_bars read_closes read_returns",
    "reading.status": "status",
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
