"""The view of instruments."""

from alembic import op


def upgrade() -> None:
    sqlite = op.get_bind().dialect.name == "sqlite"
    day = "date({} * 86400, 'unixepoch')" if sqlite else "{}"
    held = "b.symbol = s.symbol AND b.date >= s.valid_from AND b.date < s.valid_until"
    op.execute(f"""
        CREATE VIEW instruments AS
        SELECT p.symbol, p.name, p.isin, p.kind,
            {day.format("e.first_bar")} AS first_bar, {day.format("e.last_bar")} AS last_bar,
            p.former_symbols, p.status, p.successor, p.industry
        FROM profiles p
        JOIN (
            SELECT s.instrument,
                min((SELECT min(b.date) FROM bars b WHERE {held})) AS first_bar,
                max((SELECT max(b.date) FROM bars b WHERE {held})) AS last_bar
            FROM symbols s GROUP BY s.instrument
        ) e ON e.instrument = p.symbol
        WHERE p.listed OR e.first_bar IS NOT NULL
    """)
