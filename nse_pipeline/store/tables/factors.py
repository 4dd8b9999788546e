"""What adjusting works out from the other tables, kept so that reads and SQL need not."""

import sqlalchemy as sa

from nse_pipeline.store.tables.columns import Day, Symbol, table

# Factors are exact fractions, as text. The view has no fractions, so the `*_divisor` columns
# give it one over the product of each step's factor and all later ones.
steps = table(
    "steps",
    key="instrument day",
    optional="prev_close_divisor",
    instrument=Symbol,
    day=Day,
    splits=sa.Text,
    total=sa.Text,
    shares=sa.Text,
    owed_splits=sa.Text,
    owed_total=sa.Text,
    flags=sa.Integer,
    splits_flags=sa.Integer,
    move=sa.Double,
    unadjustable=sa.Boolean,
    evidence=sa.Text,
    gap_in=sa.Text,
    splits_divisor=sa.Double,
    total_divisor=sa.Double,
    shares_divisor=sa.Double,
    prev_close_divisor=sa.Double,  # for the step's own bar, beside the later steps' divisor
)
step_rows = table(
    "step_rows",
    key="instrument position",
    optional="factor float_factor applied_on",
    instrument=Symbol,
    position=sa.Integer,
    ex_date=sa.Date,
    kind=sa.Text,
    factor=sa.Text,
    status=sa.Text,
    origin=sa.Text,
    flags=sa.Text,
    text=sa.Text,
    applied_on=sa.Date,
    float_factor=sa.Double,
)
# Each instrument as its steps were worked out, and the first day that each mode can adjust.
bases = table(
    "bases",
    key="instrument",
    instrument=Symbol,
    identity=sa.Text,
    first_bar=Day,
    last_bar=Day,
    splits_from=Day,
    total_from=Day,
)
# One row: the last load that the tables above allow for.
factors_cover = table("factors_cover", key="last_load", last_load=sa.Integer)

TABLES = (steps, step_rows, bases, factors_cover)
