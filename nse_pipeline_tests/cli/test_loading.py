import json

import pytest

from nse_pipeline.cli.main import run
from nse_pipeline.standin import HISTORY, Answer, invent_market, writers

WEEK = ["--start", "2024-09-02", "--end", "2024-09-06"]
FLAWED = Answer(200, b"Symbol,Series,Date,Open,High,Low,Close\nFAKE0001,EQ,02-09-2024,2,3,1,2\nx\n")


@pytest.fixture(autouse=True)
def market(standin):
    standin.market = invent_market("2024-09-02", "2024-09-06", shares=3)


@pytest.fixture
def as_json(capsys):
    """The exit status, and the one JSON value that is all of standard output."""
    return lambda *arguments: (run([*arguments, "--json"]), json.loads(capsys.readouterr().out))


@pytest.mark.parametrize(
    ("answer", "code", "status"),
    [
        (None, 0, "SUCCESS"),
        (Answer(200, b'{"data":[]}'), 0, "NO_DATA"),
        (FLAWED, 3, "PARTIAL"),
        (403, 1, "FAILED"),
    ],
)
def test_fetch_exits_by_its_status(standin, as_json, answer, code, status):
    standin.script(HISTORY, answer or standin.answer)
    exit_status, result = as_json("fetch", "FAKE0001", *WEEK)
    assert (exit_status, result["status"], result["request_to"]) == (code, status, "2024-09-06")


@pytest.mark.parametrize(
    ("line", "code", "reason"),
    [
        ("fetch", 2, "WRONG_USAGE"),
        ("fetch X --start 02-09-2024", 2, "WRONG_USAGE"),
        ("fetch X --series N1", 2, "INVALID_SERIES"),
        ("fetch X --start 2024-08-01 --end 2024-08-31", 1, "REQUEST_WINDOW_EXCEEDED"),
        ("sync --start 2024-09-06 --end 2024-09-02", 2, "INVALID_DATE_RANGE"),
        ("sync --index ../x", 2, "UNKNOWN_INDEX"),
        ("import", 2, "WRONG_USAGE"),
    ],
)
def test_a_refused_command_still_prints_one_json_value(standin, as_json, line, code, reason):
    exit_status, result = as_json(*line.split())
    assert (exit_status, result["status"], result["failure_reason"]) == (code, "FAILED", reason)
    assert result["message"] and standin.log == []


@pytest.mark.parametrize("line", ["fetch X", "sync"])
def test_a_bad_setting_is_wrong_usage(as_json, monkeypatch, line):
    monkeypatch.setenv("NSE_PIPELINE_MAX_RETRIES", "9")
    code, result = as_json(*line.split())
    assert (code, result["failure_reason"]) == (2, "INVALID_SETTING")


def test_a_failure_goes_to_standard_error(capsys):
    assert run(["fetch", "FAKE001", *WEEK]) == 1
    out, err = capsys.readouterr()
    assert out == "" and "UNKNOWN_INSTRUMENT" in err and "FAKE0001" in err


def test_a_dry_run_prints_the_plan_and_its_cost(standin, capsys, monkeypatch):
    monkeypatch.setenv("NSE_PIPELINE_REQUEST_INTERVAL_SECONDS", "60")
    monkeypatch.setenv("NSE_PIPELINE_DATASETS", "delivery")
    assert run(["sync", *WEEK, "--dry-run"]) == 0
    out = capsys.readouterr().out
    assert "10 market files" in out and "18 requests, and 0:18:00" in out and standin.log == []
    costs = dict(line.strip().rsplit(None, 1) for line in out.splitlines() if line[0] == " ")
    assert (costs["prices"], costs["delivery"], costs["corporate actions"]) == ("5", "5", "3")


def test_sync_exits_by_how_much_was_done(standin, as_json):
    assert as_json("sync", "FAKE0001", "NOSUCH", *WEEK)[0] == 3
    assert as_json("sync", "NOSUCH", *WEEK)[0] == 1
    standin.script("*BhavCopy*", 403)
    code, result = as_json("sync", *WEEK)
    assert (code, result["status"], result["failure_reason"]) == (1, "FAILED", "FILE_HTTP_403")
    code, result = as_json("sync", *WEEK)
    assert (code, result["failure_reason"], result["failures"]) == (0, None, [])


def test_import_names_a_bad_file_and_goes_on(standin, tmp_path, capsys, as_json):
    writers.write_days(tmp_path / "files", standin.market)
    (tmp_path / "files" / "0.csv").write_bytes(b"<html>")
    assert run(["import", "files"]) == 3
    out, err = capsys.readouterr()
    assert "15 bars new" in out and "0.csv" in err and standin.log == []
    code, result = as_json("import", "nowhere")
    assert (code, result["failure_reason"]) == (1, "UNREADABLE_FILE")
