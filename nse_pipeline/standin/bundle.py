"""The daily bundle: the coming corporate actions, and from February 2024 the shares in issue."""

import io
import zipfile
from datetime import date, timedelta

from nse_pipeline.standin.market import Market

FIRST_DAY = date(2010, 1, 4)
SHARES = 10_000_000  # of every company

_FIRST_CAPS, _NEW_NAMES = date(2024, 2, 1), date(2025, 10, 13)
_NOTICE = timedelta(days=7)
_SHORT_FORMS = {
    "FACE VALUE SPLIT (SUB-DIVISION) - FROM": "FVSPLT FRM",
    "/- PER SHARE": "",
    " PER SHARE": "",
    "INTERIM ": "INT",
    "DIVIDEND": "DIV",
    "PREMIUM": "PRM",
}


def path(day: date) -> str:
    return f"/archives/equities/bhavcopy/pr/PR{day:%d%m%y}.zip"


def write(market: Market, day: date) -> bytes | None:
    if day < FIRST_DAY or not market.sessions.get(day):
        return None
    stamp = f"{day:%d%m%Y}" if day >= _NEW_NAMES else f"{day:%d%m%y}"
    members = {f"Bc{stamp}.csv": actions_csv(market, day), f"Pd{stamp}.csv": "MKT,SERIES,SYMBOL\n"}
    if day >= _FIRST_CAPS:
        members[f"MCAP{day:%d%m%Y}.csv"] = caps_csv(market, day)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name, text in members.items():
            bundle.writestr(zipfile.ZipInfo(name.lower() if day >= _NEW_NAMES else name), text)
    return buffer.getvalue()


def actions_csv(market: Market, day: date) -> str:
    traded_as = {market.present_symbol(bar.symbol, day): bar.symbol for bar in market.sessions[day]}
    rows = [("N1", "FAKEBOND", "Fake Bond", day, "INTEREST PAYMENT")]
    for action in market.actions:
        if day <= action.ex_date <= day + _NOTICE:
            company, purpose = market.company(action.symbol), action.subject.upper()
            for long, short in _SHORT_FORMS.items():
                purpose = purpose.replace(long, short)
            symbol = traded_as.get(action.symbol, action.symbol)
            for series in ("BE", "EQ") if company.series == "EQ" else (company.series,):
                rows.append((series, symbol, company.name, action.ex_date, purpose))
    spelling = "%Y-%m-%d" if day >= _NEW_NAMES else "%d/%m/%Y"
    header = "SERIES,SYMBOL,SECURITY,RECORD_DT,BC_STRT_DT,BC_END_DT,EX_DT,ND_STRT_DT,ND_END_DT"
    return f"{header},PURPOSE\n" + "".join(
        f"{series},{symbol},{name:.25},{ex:{spelling}}, , ,{ex:{spelling}}, , ,{purpose:25.25}\n"
        for series, symbol, name, ex, purpose in rows
    )


def caps_csv(market: Market, day: date) -> str:
    on = f"{day:%d %b %Y}".upper()
    header = (
        "Trade Date,Symbol,Series,Security Name,Category,Last Trade Date,Face Value(Rs.),"
        "Issue Size,Close Price/Paid up value(Rs.),Market Cap(Rs.)"
    )
    rows = (
        f"{on},{bar.symbol},{bar.series},{bar.name.upper():25.25},Listed    ,{on},"
        f"{'10.00':>19},{SHARES:18},{bar.close:>18},{bar.close * SHARES:>18}\n"
        for bar in market.sessions[day]
        if not bar.isin.startswith("INF") and not isinstance(bar.close, str)
    )
    return f"{header}\n{''.join(rows)}{on},Total     ,  , , , ,0.00,0,0.00,0.00\n"
