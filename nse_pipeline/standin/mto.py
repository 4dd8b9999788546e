"""The daily file of delivery positions, in today's shape."""

from datetime import date

from nse_pipeline.standin.market import Market
from nse_pipeline.standin.writers import MONTHS

FIRST_DAY = date(2002, 1, 2)


def path(day: date) -> str:
    return f"/archives/equities/mto/MTO_{day:%d%m%Y}.DAT"


def write(market: Market, day: date) -> bytes | None:
    bars = market.sessions.get(day, ())
    rows = [(bar, bar.delivery) for bar in bars if isinstance(bar.delivery, int) and bar.volume]
    if day < FIRST_DAY or not rows:
        return None
    lines = [
        "Security Wise Delivery Position - Compulsory Rolling Settlement",
        f"10,MTO,{day:%d%m%Y},{sum(delivered for _, delivered in rows)},{len(rows):07}",
        f"Trade Date <{day:%d}-{MONTHS[day.month - 1].upper()}-{day:%Y}>,Settlement Type <N>",
        "Record Type,Sr No,Name of Security,Quantity Traded,Deliverable Quantity(gross across "
        "client level),% of Deliverable Quantity to Traded Quantity",
        *(
            f"20,{n},{b.symbol},{b.series},{b.volume},{delivered},{100 * delivered / b.volume:.2f}"
            for n, (b, delivered) in enumerate(rows, 1)
        ),
    ]
    return "\n".join([*lines, ""]).encode()
