"""Measures loading and reading against plain pandas, and checks each ratio against its target.

    python benchmarks/run.py [FOLDER]

FOLDER holds a year of UDiFF zips. Without it, a year of an invented market is used. Each timing is
the best of a few, and each runs in a new process, after its imports.
"""

import json
import os
import sqlite3
import subprocess
import sys
import warnings
from contextlib import chdir
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

SCRIPT = Path(__file__).resolve()
REPEATS = 3
SHARES = 2700
LAST_DAY = date(2025, 7, 7)
BASELINE_COLUMNS = (
    "TradDt ISIN TckrSymb SctySrs OpnPric HghPric LwPric ClsPric LastPric PrvsClsgPric "
    "TtlTradgVol TtlTrfVal TtlNbOfTxsExctd"
)


def baseline_import(files: list[str], database: str) -> None:
    import pandas as pd

    frame = pd.concat(pd.read_csv(file, usecols=BASELINE_COLUMNS.split()) for file in files)
    with sqlite3.connect(database) as connection:
        frame.to_sql("bars", connection, index=False)
        connection.execute("CREATE UNIQUE INDEX key ON bars (TckrSymb, SctySrs, TradDt)")


def baseline_read(symbols: list[str], database: str) -> None:
    import pandas as pd

    query = (
        "SELECT TradDt, TckrSymb, ClsPric FROM bars "
        f"WHERE SctySrs = 'EQ' AND TckrSymb IN ({','.join('?' * len(symbols))})"
    )
    frame = pd.read_sql(query, sqlite3.connect(database), params=symbols)
    frame.pivot(index="TradDt", columns="TckrSymb", values="ClsPric")


def child(job: str, argument: list[str], target: str, start: str) -> None:
    """Times one job, and prints its seconds and the process's peak memory."""
    import alembic.command  # noqa: F401
    import pandas  # noqa: F401
    import psycopg  # noqa: F401

    from nse_pipeline import Settings, import_files, read_closes

    warnings.simplefilter("ignore")
    home, _, url = target.partition(" postgresql")
    settings = Settings(home=home, database_url=f"postgresql{url}" if url else None)
    jobs = {
        "baseline_import": lambda: baseline_import(argument, target),
        "baseline_read": lambda: baseline_read(argument, target),
        "import": lambda: import_files(argument, settings=settings),
        "read": lambda: read_closes(argument, start=start or None, settings=settings),
    }
    began = perf_counter()
    result = jobs[job]()
    seconds = perf_counter() - began
    if job == "import" and result.status != "SUCCESS":
        raise SystemExit(f"The import did not succeed: {result}")
    status = Path("/proc/self/status")  # only Linux says how much memory was used at most
    lines = status.read_text(encoding="utf-8").splitlines() if status.exists() else []
    peak = next((int(line.split()[1]) * 1024 / 1e6 for line in lines if "VmHWM" in line), None)
    print(json.dumps([seconds, peak]))


def timed(job: str, argument: list, target: object, start: object = "") -> tuple[float, float]:
    if hasattr(os, "sync"):
        os.sync()  # or this job's fsync would pay for the writes of the one before
    request = json.dumps([job, list(map(str, argument)), str(target), str(start)])
    command = [sys.executable, SCRIPT, "--child"]
    output = subprocess.run(command, input=request, stdout=subprocess.PIPE, text=True, check=True)
    return tuple(json.loads(output.stdout))


def best(job: str, argument: list, target: object, start: object = "") -> float:
    """`target` may hold {}, which gives each repeat a place of its own."""
    targets = (target() if callable(target) else str(target).format(n) for n in range(REPEATS))
    return min(timed(job, argument, each, start)[0] for each in targets)


def cover_with_actions(home: Path, symbols: list[str], years: int, scratch: Path) -> None:
    """Invented actions at about the real rate: two dividends a year, and a bonus for one in 20."""
    import nse_pipeline as nse

    rows = ["SYMBOL,SERIES,PURPOSE,FACE VALUE,EX-DATE"]
    for year in range(years):
        for number, symbol in enumerate(symbols):
            texts = ["Dividend - Rs 0.10 Per Share"] * 2 + ["Bonus 1:10"] * (number % 20 == year)
            for turn, text in enumerate(texts):
                day = LAST_DAY - timedelta(days=365 * year + (number + 150 * turn) % 360)
                rows.append(f"{symbol},EQ,{text},1,{day}")
    file = scratch / "actions.csv"
    file.write_text("\n".join(rows), encoding="utf-8")
    nse.import_files(file, start="2000-01-01", end="2099-01-01", settings=nse.Settings(home=home))


def main(folder: Path | None, scratch: Path) -> bool:
    from nse_pipeline.standin import invent_market
    from nse_pipeline.standin.writers import write_days
    from nse_pipeline_tests.support.postgres import PostgresServer

    met = []

    def report(what: str, ours: float, theirs: float, target: float) -> None:
        met.append(ours / theirs <= target)
        figures = f"{ours:8.3f} {theirs:8.3f} {ours / theirs:6.2f} {target:6.2f}"
        print(f"{what:<52}{figures}  {'met' if met[-1] else 'MISSED'}", flush=True)

    print("Writing ten years of an invented market...", file=sys.stderr)
    decade = scratch / "decade"
    write_days(decade, invent_market(LAST_DAY - timedelta(days=3640), LAST_DAY, SHARES), "udiff")
    invented = sorted(decade.iterdir())
    invented, extra_days = invented[:-REPEATS], invented[-REPEATS:]
    one_year = invented[-(len(invented) // 10) :]
    year = sorted(folder.glob("*.zip")) if folder else one_year

    print(f"{'':<52}{'this':>8} {'against':>8} {'ratio':>6} {'target':>6}")
    pandas_import = best("baseline_import", year, scratch / "pandas{}.db")
    sqlite_import = best("import", year, scratch / "year{}")
    report("Import a year, against pandas (s)", sqlite_import, pandas_import, 1.25)
    with PostgresServer(durable=True) as server:

        def empty_database() -> str:
            url = server.create_database()
            return f"{scratch / url.rpartition('/')[2]} {url}"

        report(
            "PostgreSQL, against SQLite (s)", best("import", year, empty_database), sqlite_import, 2
        )

    with sqlite3.connect(scratch / "pandas0.db") as connection:
        largest = "SELECT TckrSymb FROM bars WHERE SctySrs = 'EQ' AND TckrSymb NOT LIKE '%-RE%' "
        largest += "GROUP BY 1 ORDER BY sum(TtlTrfVal) DESC"
        symbols = [symbol for (symbol,) in connection.execute(largest)]
    cover_with_actions(scratch / "year0", symbols, 1, scratch)
    ours = best("read", symbols[:500], scratch / "year0")
    pandas_read = best("baseline_read", symbols[:500], scratch / "pandas0.db")
    report("500 shares adjusted, against pandas unadjusted (s)", ours, pandas_read, 1)

    small, large = scratch / "one0", scratch / "ten"
    small_import = best("import", one_year, scratch / "one{}")
    large_import, peak = timed("import", invented[-10 * len(one_year) :], large)
    report("Import ten years, against one (s)", large_import, small_import, 12)
    if peak:
        report("Peak memory for ten years, against the limit (MB)", peak, 600, 1)
    costs = [min(timed("import", [day], home)[0] for day in extra_days) for home in (large, small)]
    report("Add a day to ten years, against one (s)", *costs, 3)
    shares = [f"FAKE{number:04}" for number in range(1, SHARES + 1)]
    cover_with_actions(small, shares, 1, scratch)
    cover_with_actions(large, shares, 10, scratch)
    since = LAST_DAY - timedelta(days=360)
    costs = [best("read", shares[:1], home, since) for home in (large, small)]
    report("One share's year in ten years, against one (s)", *costs, 2)
    return all(met)


if __name__ == "__main__":
    # The benchmark must never touch the user's own store.
    for name in [name for name in os.environ if name.upper().startswith("NSE_PIPELINE_")]:
        del os.environ[name]
    if sys.argv[1:] == ["--child"]:
        child(*json.load(sys.stdin))
    else:
        given = Path(sys.argv[1]).resolve() if sys.argv[1:] else None
        sys.path.insert(0, str(SCRIPT.parents[1]))
        with TemporaryDirectory() as scratch, chdir(scratch):
            sys.exit(0 if main(given, Path(scratch)) else 1)
