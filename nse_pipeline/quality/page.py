"""The quality report: one HTML page that needs nothing else."""

from base64 import b64encode
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from hashlib import sha256
from importlib.resources import files
from itertools import accumulate

from jinja2 import Environment, PackageLoader, StrictUndefined

from nse_pipeline.domain.days import INDIA, describe_span
from nse_pipeline.domain.findings import CHECKS, SEVERITIES, CheckResult, Finding

LISTED_PER_GROUP = 50
_MOST_MONTHS_BY_DAY = 13  # a longer calendar has one cell a month
_LONGEST_TEXT = 500

# What a calendar cell can show, as a sign and a name. A month shows the first that it holds.
_STATES = {
    "missing": ("✕", "in a gap with a missing session"),
    "error": ("!", "with an error"),
    "not_loaded": ("?", "not loaded"),
    "pending": ("…", "pending"),
    "session": ("", "stored, no error"),
    "closed": ("", "closed"),
}


@dataclass
class _Month:
    states: dict[date, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    sessions: int = 0

    @property
    def worst(self) -> str:
        return next(state for state in _STATES if self.counts[state])


def render_page(result: CheckResult, charts: Sequence[tuple[Finding, str]]) -> str:
    """The report. `charts` holds the worst findings, each with the data URI of its chart."""
    groups: dict[str, dict[str, list[Finding]]] = {severity: {} for severity in SEVERITIES}
    for finding in result.findings:
        groups[finding.severity].setdefault(finding.check, []).append(finding)
    months = _months(result)
    style, script = (
        files("nse_pipeline.quality").joinpath("templates", name).read_text(encoding="utf-8")
        for name in ("report.css", "report.js")
    )
    return _TEMPLATES.get_template("report.html").render(
        result=result,
        checked_at=result.checked_at.astimezone(INDIA),
        checks=CHECKS,
        groups=groups,
        totals=Counter(finding.severity for finding in result.findings),
        limit=LISTED_PER_GROUP,
        charts=charts,
        months=months,
        by_day=len(months) <= _MOST_MONTHS_BY_DAY,
        states=_STATES,
        state_counts=sum((month.counts for month in months.values()), Counter()),
        sessions=sum(month.sessions for month in months.values()),
        style=style,
        script=script,
    )


def _months(result: CheckResult) -> dict[tuple[int, int], _Month]:
    days = sorted(result.days)
    errors = [finding for finding in result.findings if finding.severity == "error"]
    starts = {error.start for error in errors}
    # Count the errors that begin and end at each day, as each can span decades.
    steps = [0] * (len(days) + 1)
    for error in errors:
        steps[bisect_left(days, error.start)] += 1
        steps[bisect_right(days, error.end)] -= 1
    months: dict[tuple[int, int], _Month] = defaultdict(_Month)
    for day, open_errors in zip(days, accumulate(steps), strict=False):
        month, state = months[day.year, day.month], result.days[day]
        month.sessions += state == "session"
        # A day with no session is not marked just for lying inside an error's span.
        if (open_errors and state == "session") or (day in starts and state != "missing"):
            state = "error"
        month.states[day] = state
        month.counts[state] += 1
    return dict(months)


def _plain(text: str) -> str:
    """Outside text, bounded, and without characters that hide or reorder what follows."""
    shown = "".join(c if c.isprintable() else " " for c in text[:_LONGEST_TEXT])
    return f"{shown}…" if len(text) > _LONGEST_TEXT else shown


_TEMPLATES = Environment(
    loader=PackageLoader("nse_pipeline.quality"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["describe_span"] = describe_span
_TEMPLATES.filters.update(
    plain=_plain,
    number="{:,}".format,
    sha256=lambda text: b64encode(sha256(text.encode("utf-8")).digest()).decode("ascii"),
)
