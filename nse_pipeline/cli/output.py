"""How commands print. Results go to standard output, and all else to standard error."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from time import monotonic
from typing import Any

import click

_LOG_EVERY_SECONDS = 10


def plain(value: object) -> str:
    """Text from a file must not steer the terminal."""
    text = "" if value is None else str(value)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(message: object = "", err: bool = False) -> None:
    click.echo(plain(message), err=err)


def print_json(value: object) -> None:
    def encode(item: Any) -> object:
        if dataclasses.is_dataclass(item):
            return vars(item)
        return item.isoformat() if isinstance(item, datetime) else str(item)

    click.echo(json.dumps(value, default=encode, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 0) -> None:
    """Aligned columns that are never cut or wrapped. The first `left` and the last align left."""
    lines = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = [
            c.ljust(w) if n < left else c.rjust(w)
            for n, (c, w) in enumerate(zip(line[:-1], widths, strict=False))
        ]
        click.secho("  ".join([*cells, line[-1]]).rstrip(), bold=number == 0)


def print_fields(fields: Mapping[str, object], indent: int = 0) -> None:
    shown = {name: value for name, value in fields.items() if value not in (None, "")}
    width = max(map(len, shown), default=0)
    for name, value in shown.items():
        say(f"{' ' * indent}{name:<{width}}  {value}")


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int, str], None]]:
    """A bar with the time left on a terminal, and a line now and then in a log."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left  {task.description}", markup=False),
    )
    bar = progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task, logged = bar.add_task("", total=None), monotonic()

    def advance(done: int, total: int, step: str) -> None:
        nonlocal logged
        bar.update(task, completed=done, total=total, description=plain(step))
        if not console.is_terminal and monotonic() - logged > _LOG_EVERY_SECONDS:
            logged = monotonic()
            say(f"{done}/{total}, {bar.tasks[0].time_remaining or 0:.0f} s left: {step}", err=True)

    with bar if console.is_terminal else nullcontext():
        yield advance
