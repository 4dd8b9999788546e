from datetime import UTC, date, datetime

import pytest
from playwright.sync_api import expect

from nse_pipeline.domain.days import days_in, is_weekday
from nse_pipeline.domain.findings import CHECKS, CheckResult, Finding
from nse_pipeline.quality.charts import candlestick
from nse_pipeline.quality.page import LISTED_PER_GROUP, render_page
from nse_pipeline_tests.browser import chromium
from nse_pipeline_tests.quality.test_charts import bars

NOW = datetime(2025, 4, 1, 13, tzinfo=UTC)
DAY = date(2025, 3, 12)
GAP = date(2025, 3, 20)


def finding(check="ohlc_range", severity="error", symbol="ACME", message="Bad.", span=(DAY, DAY)):
    return Finding(check, severity, symbol, *span, message, "Run `nse-pipeline explain`.")


def result(findings=(), start=date(2025, 3, 1), states=None):
    end = date(2025, 3, 31)
    days = {day: "session" if is_weekday(day) else "closed" for day in days_in(start, end)}
    return CheckResult(NOW, start, end, 12, 3456, list(findings), days | (states or {}))


DAMAGE = [
    finding("missing_session", symbol=None, span=(GAP, GAP)),
    finding(symbol="M&M", message="The close is above the high."),
    finding("unexplained_jump", "warning", "M&M"),
    finding("unexplained_jump", "warning", "ZETA"),
    finding("stale", "info"),
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report from a file. It must ask for nothing else and break no rule of its CSP."""
    path = tmp_path / "report.html"
    requests, faults = [], []
    with browser.new_page() as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))

        def show(result, charts=()):
            path.write_text(render_page(result, charts), encoding="utf-8")
            page.goto(path.as_uri())
            return page

        yield show
    assert (requests, faults) == ([path.as_uri()], [])


@pytest.mark.parametrize(
    ("checked", "verdict"),
    [
        (result(), "All checks passed"),
        (result(DAMAGE[2:]), "Checks passed, with warnings"),
        (result(DAMAGE), "Checks failed"),
        (CheckResult(NOW, None, None, 0, 0, [], {}), "Nothing is stored"),
    ],
)
def test_the_verdict_comes_first(checked, verdict):
    html = render_page(checked, [])
    assert f"<h1>{verdict}</h1>" in html
    assert "2025-04-01 18:30 IST" in html
    assert (CHECKS["delivery"] in html) == (checked.bars > 0)


def test_the_calendar_marks_errors_and_missing_days():
    unloaded = date(2025, 3, 25)
    findings = [
        *DAMAGE,
        finding(span=(date(2025, 3, 7), date(2025, 3, 10))),
        finding("rejected_rows", span=(unloaded, unloaded)),
        finding(severity="warning", span=(date(2025, 3, 3), date(2025, 3, 3))),
    ]
    html = render_page(result(findings, states={GAP: "missing", unloaded: "not_loaded"}), [])
    marked = [day for day in range(1, 32) if f"2025-03-{day:02}: with an error" in html]
    assert marked == [7, 10, 12, 25]
    assert "2025-03-20: in a gap with a missing session" in html
    assert "<dt>Sessions</dt><dd>19</dd>" in html


def test_decades_and_many_findings_make_a_small_page():
    findings = [finding(symbol=f"S{n}") for n in range(50_000)] + DAMAGE[2:]
    html = render_page(result(findings, date(1994, 11, 3), {GAP: "missing"}), [])
    assert len(html) < 100_000
    assert html.count('class="finding"') == LISTED_PER_GROUP + 3
    assert f"{50_000 - LISTED_PER_GROUP:,} more" in html
    assert "nse-pipeline check --json" in html
    assert "Mar 2025, days: 1 in a gap with a missing session, 1 with an error, 19 stored" in html


def test_the_filter_narrows_by_severity_check_and_text(show):
    page = show(result(DAMAGE))
    symbols = page.locator(".finding:visible b")
    expect(symbols).to_have_text(["Whole market", "M&M"])
    page.fill("#search", "m&m")
    expect(symbols).to_have_text(["M&M", "M&M"])
    page.select_option("#severity", "warning")
    expect(page.locator("#matches")).to_have_text("1 of 5 listed match")
    page.fill("#search", "")
    expect(symbols).to_have_text(["M&M", "ZETA"])
    page.select_option("#check", "stale")
    expect(symbols).to_have_count(0)
    page.select_option("#severity", "")
    expect(symbols).to_have_text(["ACME"])


def test_a_search_admits_that_some_findings_are_not_listed(show):
    page = show(result(finding(symbol=f"S{n}") for n in range(100)))
    page.fill("#search", "S99")
    expect(page.locator(".finding:visible")).to_have_count(0)
    expect(page.get_by_text("50 more, not listed or searched here")).to_be_visible()


def test_outside_text_stays_text(show):
    text = """"'></p></script><img src=x onerror=alert(1)><script>alert(1)</script>{{ 7*7 }}"""
    hostile = Finding("ohlc_range", "error", text, DAY, DAY, f"{text}\ud800\u202e", f"`{text}`")
    page = show(result([hostile]), [(hostile, candlestick(bars(10), text, [DAY]))])
    for place in (".finding b", ".finding p:last-child", ".advice code", "figcaption b"):
        expect(page.locator(place)).to_have_text(text)
    assert page.evaluate("[document.scripts.length, document.images.length]") == [1, 1]
    assert page.evaluate("document.images[0].naturalWidth") > 0


@pytest.mark.parametrize("start", [date(2025, 3, 1), date(2024, 4, 1), date(1994, 11, 3)], ids=str)
def test_the_page_fits_a_phone(show, start):
    long = finding(symbol="W" * 200, message="W" * 5000)
    page = show(result([long, *DAMAGE], start), [(long, candlestick(bars(10), "W"))])
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
