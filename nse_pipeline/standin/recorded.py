"""Security-wise files served back in windows, with each line's bytes untouched."""

import csv
import html
import re
from dataclasses import dataclass, field
from datetime import date

from nse_pipeline.standin.writers import MONTHS

MONTH_NUMBERS = {name.upper(): number for number, name in enumerate(MONTHS, 1)}


def read_day(text: str) -> date:
    """Day first, with the month in digits or letters and the year in two or four digits."""
    if not (match := re.fullmatch(r"(\d\d?)-?([A-Za-z]{3}|\d\d)-?(\d{4}|\d\d)", text.strip())):
        raise ValueError(f"not a date: {text}")
    day, month, year = match.groups()
    number = MONTH_NUMBERS.get(month.upper()) or int(month)
    return date(int(year) if len(year) == 4 else 2000 + int(year), number, int(day))


@dataclass
class Recording:
    header: bytes
    final_newline: bytes
    rows: dict[bytes, tuple[str, date]] = field(default_factory=dict)  # line to series and day

    def window(self, start: date, end: date, series: str) -> bytes:
        lines = [
            line
            for line, (its_series, day) in self.rows.items()
            if start <= day <= end and series in ("ALL", its_series)
        ]
        return b"\n".join([self.header, *lines]) + self.final_newline


def record(data: bytes, recordings: dict[str, Recording]) -> None:
    """File the rows under every symbol in them, joining an earlier file of the same share."""
    header, *lines = data.rstrip(b"\n").split(b"\n")
    rows = list(csv.reader(line.decode() for line in lines))
    symbols = {html.unescape(row[0]).strip() for row in rows}
    fresh = Recording(header, b"\n" if data.endswith(b"\n") else b"")
    recording = next((recordings[s] for s in sorted(symbols) if s in recordings), fresh)
    for line, (_, series, day, *_) in zip(lines, rows, strict=True):
        recording.rows[line] = (series.strip(), read_day(day))
    recordings.update(dict.fromkeys(symbols, recording))
