"""The second format. Each part in `second_parts/` changes the tables of one subject.

Once released, neither this nor its parts ever change.
"""

from importlib import import_module
from pkgutil import iter_modules

from nse_pipeline.store.migrations import second_parts

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # In order of name, which puts the views last.
    for part in iter_modules(second_parts.__path__):
        import_module(f"{second_parts.__name__}.{part.name}").upgrade()
