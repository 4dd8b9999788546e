import socket
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from nse_pipeline.settings import Settings
from nse_pipeline_tests.support.postgres import PostgresServer


@pytest.fixture(scope="module")
def early_settings():
    return Settings()


def test_no_scope_of_fixture_can_reach_nse(early_settings, dead_url, home, tmp_path):
    for settings in (early_settings, Settings()):
        assert settings.site_url == settings.files_url == dead_url
    assert Settings().home == home
    assert Path.cwd() == tmp_path
    with pytest.raises(OSError):
        socket.create_connection(("127.0.0.1", urlsplit(dead_url).port), timeout=2)


def test_database_is_named_in_the_environment(database):
    url = Settings().database_url
    if database == "sqlite":
        assert url is None
    else:
        with psycopg.connect(url.get_secret_value()) as connection:
            assert connection.info.dbname.startswith("test_")


def test_a_server_needs_its_password_and_keeps_its_data_over_a_restart():
    with PostgresServer() as server:
        url = server.create_database()
        with pytest.raises(psycopg.OperationalError, match="password"):
            psycopg.connect(url, password="wrong")
        server.stop()
        with pytest.raises(psycopg.OperationalError):
            psycopg.connect(url)
        server.start()
        psycopg.connect(url).close()
    assert not server.folder.exists()
