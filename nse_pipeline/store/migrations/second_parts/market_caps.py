"""Shares in issue, from the daily bundle."""

import sqlalchemy as sa

from nse_pipeline.store.migrations.versions.first import DAY, MONEY, SYMBOL, create


def upgrade() -> None:
    create(
        "market_caps",
        "symbol date load_id",
        ("symbol", SYMBOL),
        ("date", DAY),
        ("shares", sa.BigInteger),
        ("face_value market_cap", MONEY),
        ("line load_id", sa.Integer),
    )
