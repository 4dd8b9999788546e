"""Where NSE keeps its daily files and lists, on the files host."""

from datetime import date

FIRST_UDIFF = date(2024, 7, 8)
LISTS = {
    "main": "/content/equities/EQUITY_L.csv",
    "sme": "/emerge/corporates/content/SME_EQUITY_L.csv",
    "renames": "/content/equities/symbolchange.csv",
}
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"  # strftime's follow the locale


def prices(day: date) -> str:
    if day >= FIRST_UDIFF:
        return f"/content/cm/BhavCopy_NSE_CM_0_0_0_{day:%Y%m%d}_F_0000.csv.zip"
    month = _MONTHS.split()[day.month - 1]
    return f"/content/historical/EQUITIES/{day:%Y}/{month}/cm{day:%d}{month}{day:%Y}bhav.csv.zip"


def delivery(day: date) -> str:
    return f"/products/content/sec_bhavdata_full_{day:%d%m%Y}.csv"


def index(name: str) -> str:
    return f"/content/indices/ind_{name}list.csv"
