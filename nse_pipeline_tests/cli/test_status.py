import pytest

import nse_pipeline as nse
from nse_pipeline.cli.main import run
from nse_pipeline.standin import Market, invent_market, writers


@pytest.fixture
def shown(capsys):
    return lambda: (run(["status"]), capsys.readouterr().out)[1]


def test_many_gaps_are_a_count_and_the_newest_few(tmp_path, shown):
    sessions = invent_market("2024-01-01", "2024-02-09", shares=6).sessions
    kept = {day: bars for day, bars in sessions.items() if day.weekday() != 2}
    nse.import_files(writers.write_days(tmp_path / "files", Market(sessions=kept)))
    assert "6 in all: 2024-02-07, 2024-01-31, 2024-01-24 and 3 more." in shown()
    assert len(nse.status().missing_sessions) == 6


def test_a_deleted_database_gets_the_advice_to_rebuild(tmp_path, home, shown):
    assert "nse-pipeline fetch" in shown()
    nse.import_files(writers.write_days(tmp_path / "f", invent_market("2024-01-01", "2024-01-02")))
    for path in home.glob("nse.sqlite*"):
        path.unlink()
    out = shown()
    assert "nse-pipeline rebuild" in out and "fetch" not in out


def test_a_pause_is_shown_with_the_way_to_end_it(standin, shown):
    standin.script("*", 403)
    nse.sync()
    out = shown()
    assert "files host are paused until" in out and "nse-pipeline doctor" in out


def test_years_with_bars_and_no_list_of_actions_are_named(tmp_path, shown):
    nse.import_files(
        writers.write_days(tmp_path / "f", invent_market("2024-01-01", "2024-03-28", 3))
    )
    assert nse.status().actions_thin == {"main": [(2024, 2024)]}
    assert "the main board in 2024" in shown()
