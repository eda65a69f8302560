import re
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db.backends.postgresql.features import DatabaseFeatures

from core import config
from core.server.cli import COMMANDS

ROOT = Path(__file__).parents[3]
SETTING = re.compile(r"SAFEPOINT_[A-Z_]*[A-Z]\b")


def test_the_configuration_page_names_every_setting_in_the_code():
    sources = [path for top in ("core", "effects", "runs", "client") for path in (ROOT / top).rglob("*.py")]
    read = {name for path in sources for name in SETTING.findall(path.read_text())}

    assert "SAFEPOINT_DATABASE_URL" in read
    assert read - set(SETTING.findall((ROOT / "docs/reference/settings.md").read_text())) == set()


def test_the_manual_lists_every_command():
    page = (ROOT / "docs/operating/deploying.md").read_text()

    assert [
        name for name, listed in COMMANDS.items() if listed.summary and f"`safepoint {name}" not in page
    ] == []


@pytest.mark.parametrize("rest", ["a.example/safepoint", "a.example/?x", "a.example#x", "ada:pw@a.example"])
def test_a_public_address_with_more_than_a_host_is_refused(monkeypatch, tmp_path, rest):
    monkeypatch.setenv("SAFEPOINT_URL", f"https://{rest}")
    with pytest.raises(ImproperlyConfigured, match="cannot be served under a path"):
        config.public_url(tmp_path)

    monkeypatch.setenv("SAFEPOINT_URL", "https://a.example:8443/")
    assert config.public_url(tmp_path) == "https://a.example:8443"


def test_the_manual_names_the_oldest_postgresql_that_is_accepted():
    [oldest] = DatabaseFeatures.minimum_database_version

    assert f"needs PostgreSQL {oldest} or later" in (ROOT / "docs/operating/deploying.md").read_text()
