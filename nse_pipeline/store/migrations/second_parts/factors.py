"""The factors that adjusting works out, kept for reads and for SQL."""

import sqlalchemy as sa

from nse_pipeline.store.migrations.versions.first import DAY, SYMBOL, create


def upgrade() -> None:
    create(
        "steps",
        "instrument day",
        ("instrument", SYMBOL),
        ("day", DAY),
        ("splits total shares owed_splits owed_total", sa.Text),
        ("flags splits_flags", sa.Integer),
        ("move", sa.Double),
        ("unadjustable", sa.Boolean),
        ("evidence gap_in", sa.Text),
        ("splits_divisor total_divisor shares_divisor prev_close_divisor?", sa.Double),
    )
    create(
        "step_rows",
        "instrument position",
        ("instrument", SYMBOL),
        ("position", sa.Integer),
        ("ex_date", sa.Date),
        ("kind factor? status origin flags text", sa.Text),
        ("applied_on?", sa.Date),
        ("float_factor?", sa.Double),
    )
    create(
        "bases",
        "instrument",
        ("instrument", SYMBOL),
        ("identity", sa.Text),
        ("first_bar last_bar splits_from total_from", DAY),
    )
    create("factors_cover", "last_load", ("last_load", sa.Integer))
