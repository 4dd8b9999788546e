import pytest

from nse_pipeline.errors import UsageError
from nse_pipeline.settings import PREFIX, Settings


def test_the_defaults(monkeypatch):
    for name in ("SITE_URL", "FILES_URL", "REQUEST_INTERVAL_SECONDS"):
        monkeypatch.setenv(PREFIX + name, "")
    settings = Settings()
    assert settings.site_url == "https://www.nseindia.com"
    assert settings.files_url == "https://nsearchives.nseindia.com"
    assert (settings.request_window_days, settings.max_retries) == (30, 2)
    assert (settings.request_interval_seconds, settings.timeout_seconds) == (0.6, 30)


def test_arguments_beat_the_environment_which_beats_dotenv(monkeypatch, tmp_path):
    lines = [f"{PREFIX}{name}=1" for name in ("MAX_RETRIES", "TIMEOUT_SECONDS", "POLL_SECONDS")]
    (tmp_path / ".env").write_text("\n".join([*lines, "OTHER=x"]), encoding="utf-8-sig")
    monkeypatch.setenv(f"{PREFIX}TIMEOUT_SECONDS", "2")
    monkeypatch.setenv(f"{PREFIX}POLL_SECONDS", "2")
    settings = Settings(poll_seconds=3)
    assert (settings.max_retries, settings.timeout_seconds, settings.poll_seconds) == (1, 2, 3)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_RETRIES", "4"),
        ("REQUEST_WINDOW_DAYS", "0"),
        ("REQUEST_INTERVAL_SECONDS", "nan"),
        ("TIMEOUT_SECONDS", "hush"),
        ("SITE_URL", "ftp://hush"),
        ("PORTFOLIO_URL", "http://me:hush@127.0.0.1"),
        ("IDENTITY_HEADERS", '{"X-Id": "hush"'),
        ("IDENTITY_HEADERS", '["hush"]'),
    ],
)
def test_a_bad_setting_is_named_and_its_value_is_not(monkeypatch, name, value):
    monkeypatch.setenv(PREFIX + name, value)
    with pytest.raises(UsageError, match=PREFIX + name) as refusal:
        Settings()
    assert "hush" not in refusal.value.message
