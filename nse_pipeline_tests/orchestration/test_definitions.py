import re
import subprocess
import sys
from pathlib import Path

import dagster as dg

from nse_pipeline.orchestration.instance import open_instance
from nse_pipeline.settings import Settings
from nse_pipeline_tests.orchestration.runs import defs

ROOT = Path(__file__).parents[2]


def test_the_workspace_loads_without_nse_or_a_database(standin, home, monkeypatch, dead_url):
    monkeypatch.setenv("NSE_PIPELINE_DATABASE_URL", dead_url.replace("http", "postgresql") + "/x")
    Path("dagster.yaml").write_bytes((ROOT / "dagster.yaml").read_bytes())
    command = [sys.executable, "-m", "dagster", "definitions", "validate", "-w"]
    done = subprocess.run([*command, ROOT / "workspace.yaml"], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert not standin.log and not home.exists()


def test_dagster_dev_and_the_ui_are_configured_alike():
    packaged = ROOT / "nse_pipeline" / "orchestration" / "dagster.yaml"
    assert packaged.read_bytes() == (ROOT / "dagster.yaml").read_bytes()


def test_nothing_runs_or_reports_home_until_it_is_turned_on(instance):
    assert {sensor.default_status for sensor in defs().sensors} == {dg.DefaultSensorStatus.STOPPED}
    assert [s.default_status for s in defs().schedules] == [dg.DefaultScheduleStatus.STOPPED]
    assert not instance.telemetry_enabled and not instance.nux_enabled


def test_the_manuals_scripts_make_a_run_and_prune_it(market):
    def runs_after(page, old, new):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1].replace(old, new), {})
        with open_instance(Settings()) as instance:
            return [run.is_success for run in instance.get_runs()]

    assert runs_after("ui.md", "TCS", "FAKE0001") == [True]
    assert runs_after("operations.md", "days=90", "days=1") == [True]
    assert runs_after("operations.md", "days=90", "days=-1") == []


def test_help_loading_and_reading_do_not_import_dagster(market):
    script = (
        "import sys; from nse_pipeline.cli.main import run\n"
        "for words in ('--help', 'ui --help', 'fetch FAKE0001', 'show FAKE0001', 'status'):\n"
        "    assert run(words.split()) == 0\n"
        "assert 'dagster' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert done.returncode == 0, done.stderr
