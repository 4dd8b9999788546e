"""The bytes of each NSE format, quirks included."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Literal

from nse_pipeline.standin.market import Bar, Company, Market, Rename

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
CENT = Decimal("0.01")
FIRST_WITH_ISIN = date(2011, 6, 22)
EQUITY_LIST = "/content/equities/EQUITY_L.csv"
SME_LIST = "/emerge/corporates/content/SME_EQUITY_L.csv"
ETF_LIST = "/content/equities/eq_etfseclist.csv"
SYMBOL_CHANGES = "/content/equities/symbolchange.csv"

Layout = Literal["udiff", "legacy", "full"]


def udiff_path(day: date) -> str:
    return f"/content/cm/BhavCopy_NSE_CM_0_0_0_{day:%Y%m%d}_F_0000.csv.zip"


def legacy_path(day: date) -> str:
    month = MONTHS[day.month - 1].upper()
    name = f"cm{day:%d}{month}{day:%Y}bhav.csv.zip"
    return f"/content/historical/EQUITIES/{day:%Y}/{month}/{name}"


def full_path(day: date) -> str:
    return f"/products/content/sec_bhavdata_full_{day:%d%m%Y}.csv"


def index_path(index: str) -> str:
    return f"/content/indices/ind_{index}list.csv"


def udiff_csv(bars: Iterable[Bar]) -> bytes:
    header = (
        "TradDt,BizDt,Sgmt,Src,FinInstrmTp,FinInstrmId,ISIN,TckrSymb,SctySrs,XpryDt,"
        "FininstrmActlXpryDt,StrkPric,OptnTp,FinInstrmNm,OpnPric,HghPric,LwPric,ClsPric,LastPric,"
        "PrvsClsgPric,UndrlygPric,SttlmPric,OpnIntrst,ChngInOpnIntrst,TtlTradgVol,TtlTrfVal,"
        "TtlNbOfTxsExctd,SsnId,NewBrdLotQty,Rmks,Rsvd1,Rsvd2,Rsvd3,Rsvd4\n"
    )
    # `!s` is several times faster than format() on a Decimal, and benchmarks write millions.
    rows = "".join(
        f"{b.day!s},{b.day!s},CM,NSE,STK,{_token(b)},{b.isin},{b.symbol},{b.series},,,,,"
        f"{b.name.upper()},{b.open!s},{b.high!s},{b.low!s},{b.close!s},{b.last!s},"
        f"{b.prev_close!s},,{b.close!s},,,{b.volume},{b.turnover!s},{b.trades},F1,1,,,,,\n"
        for b in bars
    )
    return (header + rows.replace(",None", ",")).encode()


def legacy_csv(bars: Sequence[Bar]) -> bytes:
    header = "SYMBOL,SERIES,OPEN,HIGH,LOW,CLOSE,LAST,PREVCLOSE,TOTTRDQTY,TOTTRDVAL,TIMESTAMP"
    width = 11 if bars and bars[0].day < FIRST_WITH_ISIN else 13
    rows: list[Sequence[object]] = [(*header.split(","), "TOTALTRADES", "ISIN")]
    for b in bars:
        prices = (b.open, b.high, b.low, b.close, b.last, b.prev_close)
        stamp = _day(b.day).upper()
        rows.append((b.symbol, b.series, *prices, b.volume, b.turnover, stamp, b.trades, b.isin))
    return _plain((*row[:width], "") for row in rows)


def full_csv(bars: Iterable[Bar]) -> bytes:
    lines = [
        "SYMBOL, SERIES, DATE1, PREV_CLOSE, OPEN_PRICE, HIGH_PRICE, LOW_PRICE, LAST_PRICE, "
        "CLOSE_PRICE, AVG_PRICE, TTL_TRD_QNTY, TURNOVER_LACS, NO_OF_TRADES, DELIV_QTY, DELIV_PER"
    ]
    for b in bars:
        lakhs = _ratio(b.turnover, 100_000)
        lines.append(", ".join((b.symbol, b.series, _day(b.day), *_figures(b, lakhs))))
    return "\n".join([*lines, ""]).encode()


def history_csv(bars: Iterable[Bar]) -> bytes:
    """The security-wise download of the current site."""
    header = (
        "Symbol  ,Series  ,Date  ,Prev Close  ,Open Price  ,High Price  ,Low Price  ,Last Price  ,"
        "Close Price  ,Average Price ,Total Traded Quantity  ,Turnover ₹  ,No. of Trades  ,"
        "Deliverable Qty  ,% Dly Qt to Traded Qty  "
    )
    rows = (
        (b.symbol, b.series, _day(b.day), *map(_grouped, _figures(b, b.turnover))) for b in bars
    )
    return _quoted([header.split(","), *rows])


def udiff_zip(bars: Sequence[Bar]) -> bytes:
    return zipped(PurePosixPath(udiff_path(bars[0].day)).stem, udiff_csv(bars))


def legacy_zip(bars: Sequence[Bar]) -> bytes:
    return zipped(PurePosixPath(legacy_path(bars[0].day)).stem, legacy_csv(bars))


def zipped(member: str, data: bytes) -> bytes:
    """With a fixed time stamp, so that the same rows always have the same hash."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(member), data, zipfile.ZIP_DEFLATED, compresslevel=3)
    return buffer.getvalue()


DAILY: dict[Layout, tuple[Callable[[date], str], Callable[[Sequence[Bar]], bytes]]] = {
    "udiff": (udiff_path, udiff_zip),
    "legacy": (legacy_path, legacy_zip),
    "full": (full_path, full_csv),
}


def write_days(
    folder: Path, source: Market | Iterable[Bar], layout: Layout = "udiff"
) -> list[Path]:
    """One file for each session, under NSE's name for it."""
    sessions = (source if isinstance(source, Market) else Market.of(source)).sessions
    path_of, write = DAILY[layout]
    folder.mkdir(parents=True, exist_ok=True)
    paths = {day: folder / PurePosixPath(path_of(day)).name for day in sessions}
    for day, path in paths.items():
        path.write_bytes(write(sessions[day]))
    return list(paths.values())


def equity_list(companies: Iterable[Company]) -> bytes:
    header = (
        "SYMBOL,NAME OF COMPANY, SERIES, DATE OF LISTING, PAID UP VALUE, MARKET LOT, ISIN NUMBER,"
        " FACE VALUE"
    )
    rows = (
        (c.symbol, c.name, c.series, _day(c.listed).upper(), c.face_value, 1, c.isin, c.face_value)
        for c in companies
        if c.kind == "share"
    )
    return _plain([header.split(","), *rows])


def sme_list(companies: Iterable[Company]) -> bytes:
    header = "SYMBOL,NAME_OF_COMPANY,SERIES,DATE_OF_LISTING,PAID_UP_VALUE,ISIN_NUMBER,FACE_VALUE,"
    rows = (
        (c.symbol, c.name, c.series, _day(c.listed, "%y"), c.face_value, c.isin, c.face_value, "")
        for c in companies
        if c.kind == "sme"
    )
    return _plain([header.split(","), *rows])


def etf_list(companies: Iterable[Company]) -> bytes:
    header = "Symbol,Underlying,Security Name, Date of Listing, Market Lot,ISIN Number, Face Value"
    rows = (
        (c.symbol, "Nifty 50", c.name, _day(c.listed, "%y"), 1, c.isin, c.face_value)
        for c in companies
        if c.kind == "etf"
    )
    return _plain([header.split(","), *rows])


def symbol_changes(renames: Iterable[Rename], header: bool = False) -> bytes:
    titles = [("SM_NAME", "SM_KEY_SYMBOL", "SM_NEW_SYMBOL", "SM_APPLICABLE_FROM")]
    rows = [(f"{r.new} LIMITED", r.old, r.new, _day(r.day).upper()) for r in renames]
    return _plain(titles + rows if header else rows)


def index_list(companies: Iterable[Company]) -> bytes:
    rows = ((c.name, "Diversified", c.symbol, c.series, c.isin) for c in companies)
    return _plain([("Company Name", "Industry", "Symbol", "Series", "ISIN Code"), *rows])


def actions_json(market: Market) -> bytes:
    return json.dumps(_action_records(market)).encode()


def actions_csv(market: Market) -> bytes:
    columns = {
        "SYMBOL": "symbol",
        "COMPANY NAME": "comp",
        "SERIES": "series",
        "PURPOSE": "subject",
        "FACE VALUE": "faceVal",
        "EX-DATE": "exDate",
        "RECORD DATE": "recDate",
        "BOOK CLOSURE START DATE": "bcStartDate",
        "BOOK CLOSURE END DATE": "bcEndDate",
    }
    rows = ([record[key] for key in columns.values()] for record in _action_records(market))
    return _quoted([columns, *rows])


def _action_records(market: Market) -> list[dict[str, str | None]]:
    return [
        {
            **dict.fromkeys(("bcEndDate", "bcStartDate", "ind", "ndEndDate", "ndStartDate"), "-"),
            "caBroadcastDate": None,
            "comp": (company := market.company(action.symbol)).name,
            "exDate": _day(action.ex_date),
            "faceVal": str(company.face_value),
            "isin": company.isin,
            "recDate": _day(action.ex_date),
            "series": company.series,
            "subject": action.subject,
            "symbol": action.symbol,
        }
        for action in market.actions
    ]


def _token(bar: Bar) -> int:
    """NSE's instrument number outlives renames and splits, as the ISIN's issuer code does."""
    return int(bar.isin[4:7], 36) + 1 if bar.isin[4:7].isalnum() else 0


def _day(day: date, year: str = "%Y") -> str:
    """Not %b, which follows the locale."""
    return f"{day:%d}-{MONTHS[day.month - 1]}-{day:{year}}"


def _figures(b: Bar, turnover: object) -> list[str]:
    prices = (b.prev_close, b.open, b.high, b.low, b.last, b.close, b.vwap)
    cells = (*prices, b.volume, turnover, b.trades, b.delivery, _ratio(b.delivery, b.volume, 100))
    return ["-" if cell is None else str(cell) for cell in cells]


def _ratio(top: object, bottom: object, scale: int = 1) -> Decimal | None:
    if isinstance(top, Decimal | int) and isinstance(bottom, int) and bottom:
        return (Decimal(top) * scale / bottom).quantize(CENT)
    return None


def _grouped(number: str) -> str:
    """Indian grouping: the last three digits, then pairs."""
    whole, point, fraction = number.partition(".")
    return re.sub(r"(?<=\d)(?=(\d\d)*\d{3}$)", ",", whole) + point + fraction


def _plain(rows: Iterable[Iterable[object]], quote_all: bool = False) -> bytes:
    text = io.StringIO()
    quoting: Literal[0, 1] = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(text, lineterminator="\n", quoting=quoting).writerows(rows)
    return text.getvalue().encode()


def _quoted(rows: Iterable[Iterable[object]]) -> bytes:
    """As the site's downloads are: a BOM, every cell quoted, no final newline."""
    return "\ufeff".encode() + _plain(rows, quote_all=True).removesuffix(b"\n")
