"""Exact, auditable daily bars of India's National Stock Exchange, in a database of your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nse_pipeline.errors import NsePipelineError, NsePipelineWarning
    from nse_pipeline.ingest.doctor import doctor
    from nse_pipeline.ingest.populate import populate_daily_bars
    from nse_pipeline.ingest.sync import sync
    from nse_pipeline.loading.importing import import_files
    from nse_pipeline.loading.replay import rebuild, verify
    from nse_pipeline.loading.withdrawal import withdraw
    from nse_pipeline.quality.checks import check
    from nse_pipeline.reading.actions import list_actions, read_actions
    from nse_pipeline.reading.captures import list_captures, list_corrections
    from nse_pipeline.reading.explain import explain
    from nse_pipeline.reading.export import export
    from nse_pipeline.reading.frames import read_bars, read_closes, read_returns
    from nse_pipeline.reading.indices import read_index_levels, read_indices
    from nse_pipeline.reading.instruments import read_instruments
    from nse_pipeline.reading.last_bars import read_last_bars
    from nse_pipeline.reading.market_caps import read_market_caps
    from nse_pipeline.reading.members import read_index_members
    from nse_pipeline.reading.screen import read_screen
    from nse_pipeline.reading.status import status
    from nse_pipeline.settings import Settings

__all__ = [
    "NsePipelineError",
    "NsePipelineWarning",
    "Settings",
    "check",
    "doctor",
    "explain",
    "export",
    "import_files",
    "list_actions",
    "list_captures",
    "list_corrections",
    "populate_daily_bars",
    "read_actions",
    "read_bars",
    "read_closes",
    "read_index_levels",
    "read_index_members",
    "read_indices",
    "read_instruments",
    "read_last_bars",
    "read_market_caps",
    "read_returns",
    "read_screen",
    "rebuild",
    "status",
    "sync",
    "verify",
    "withdraw",
]

# Each name is imported on first use, so that `--help` starts at once and reads load no HTTP client.
_MODULES = {
    "errors": "NsePipelineError NsePipelineWarning",
    "ingest.doctor": "doctor",
    "ingest.populate": "populate_daily_bars",
    "ingest.sync": "sync",
    "loading.importing": "import_files",
    "loading.replay": "rebuild verify",
    "loading.withdrawal": "withdraw",
    "quality.checks": "check",
    "reading.actions": "list_actions read_actions",
    "reading.captures": "list_captures list_corrections",
    "reading.explain": "explain",
    "reading.export": "export",
    "reading.frames": "read_bars read_closes read_returns",
    "reading.indices": "read_indices read_index_levels",
    "reading.instruments": "read_instruments",
    "reading.last_bars": "read_last_bars",
    "reading.market_caps": "read_market_caps",
    "reading.members": "read_index_members",
    "reading.screen": "read_screen",
    "reading.status": "status",
    "settings": "Settings",
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
