"""The whole schema: its format, and every table that the modules in `tables/` declare."""

from importlib import import_module
from pkgutil import iter_modules

from nse_pipeline.store import tables
from nse_pipeline.store.tables.columns import metadata
from nse_pipeline.store.tables.reminders import reminders

REVISION = "0002"

for _module in iter_modules(tables.__path__):
    import_module(f"{tables.__name__}.{_module.name}")

TABLES = metadata.tables
REBUILT = [table for table in TABLES.values() if table is not reminders]
