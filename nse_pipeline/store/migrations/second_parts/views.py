"""The views of bars, of corporate actions and of sessions."""

from alembic import op

_PRICES = ("open", "high", "low", "close", "last", "prev_close", "vwap")
# Each flag's name, from the lowest bit up.
_FLAGS = [
    "ohlc_range",
    "sources_disagree",
    "revised",
    "unexplained_jump",
    "doubtful_factor",
    "unread_action",
    "demerger",
    "estimated",
    "after_gap",
    "unadjustable",
    "inferred",
    "relisted",
]
_UNADJUSTABLE = 1 << _FLAGS.index("unadjustable")
# While a job is loading, the factors are behind, and a view gives none of them.
_CURRENT = "(SELECT last_load FROM factors_cover) = (SELECT max(id) FROM loads)"
_HELD = "b.symbol = s.symbol AND b.date >= s.valid_from AND b.date < s.valid_until"


def upgrade() -> None:
    sqlite = op.get_bind().dialect.name == "sqlite"
    bars, day, unit = f"symbols s JOIN bars b ON {_HELD}", "b.date", 1
    if sqlite:
        bars, day, unit = f"{bars} JOIN bar_days d ON d.day = b.date", "d.date", 10000
        prices = ", ".join(f"b.{name} / 10000.0 AS {name}" for name in _PRICES)
        op.execute("DROP VIEW daily_bars")
        op.execute(f"""
            CREATE VIEW daily_bars AS
            SELECT s.instrument AS symbol, {day} AS date, b.series, {prices},
                b.volume, b.turnover / 10000.0 AS turnover, b.trades, b.delivery_quantity,
                b.symbol AS traded_as, {_flag_names("b.flags", _FLAGS[:3])} AS flags
            FROM {bars}
        """)
    else:
        # SQLite finds a day's bars symbol by symbol, and PostgreSQL would sooner scan them all.
        op.create_index("bars_by_date", "bars", ["date"])
    _create_adjusted_bars(bars, day, unit)
    op.execute(f"""
        CREATE VIEW corporate_actions AS
        SELECT instrument AS symbol, ex_date, kind, float_factor AS factor, status, origin, flags,
            text
        FROM step_rows WHERE {_CURRENT}
    """)
    op.execute("""
        CREATE VIEW trading_days AS
        SELECT day AS date, follows AS previous_session FROM sessions WHERE whole
    """)


def _create_adjusted_bars(bars: str, day: str, unit: int) -> None:
    """`n` is the next step after a bar, and `t` the step of its own day."""

    def known(mode: str, value: str) -> str:
        return f"CASE WHEN b.date >= i.{mode}_from THEN {value} END"

    def price(name: str, mode: str = "splits") -> str:
        divisor = f"coalesce(n.{mode}_divisor, 1) * {unit}"
        if name == "prev_close":
            divisor += " * CASE WHEN t.day IS NULL THEN 1 ELSE t.prev_close_divisor END"
        return known(mode, f"CAST(b.{name} AS DOUBLE PRECISION) / ({divisor})")

    def quantity(name: str) -> str:
        return known("splits", f"b.{name} * coalesce(n.shares_divisor, 1.0)")

    def factor(mode: str) -> str:
        return known(mode, f"1 / coalesce(n.{mode}_divisor, 1.0)")

    def flags(mode: str, of_step: str) -> str:
        null = f"coalesce({known(mode, '0')}, {_UNADJUSTABLE})"
        return _flag_names(f"(b.flags | coalesce(t.{of_step}, 0) | {null})", _FLAGS)

    op.execute(f"""
        CREATE VIEW adjusted_bars AS
        SELECT s.instrument AS symbol, {day} AS date, b.series,
            {", ".join(f"{price(name)} AS {name}" for name in _PRICES)},
            {quantity("volume")} AS volume,
            CAST(b.turnover AS DOUBLE PRECISION) / {unit} AS turnover, b.trades,
            {quantity("delivery_quantity")} AS delivery_quantity,
            b.symbol AS traded_as, {flags("splits", "splits_flags")} AS flags,
            {factor("splits")} AS splits_factor, {factor("total")} AS total_factor,
            {price("close", "total")} AS total_close, {flags("total", "flags")} AS total_flags
        FROM {bars}
        LEFT JOIN bases i ON i.instrument = s.instrument AND {_CURRENT}
        LEFT JOIN steps t ON t.instrument = i.instrument AND t.day = b.date
        LEFT JOIN steps n ON n.instrument = i.instrument AND n.day = (
            SELECT min(day) FROM steps WHERE instrument = i.instrument AND day > b.date
        )
    """)


def _flag_names(bits: str, names: list[str]) -> str:
    each = (
        f"CASE WHEN {bits} & {1 << place} > 0 THEN '{name},' ELSE '' END"
        for place, name in enumerate(names)
    )
    return f"CASE WHEN {bits} = 0 THEN '' ELSE rtrim({' || '.join(each)}, ',') END"
