import sys

import pytest

from tailrace.cli.main import main
from tailrace.connectors import registry
from tailrace.jobfile.urls import job_between
from tailrace.model.errors import UsageError

ENTRY_POINTS = """
[tailrace.connectors]
Sound = sound_plugin:CONNECTOR
Broken = broken_plugin:CONNECTOR
Impostor = sound_plugin:replace
[tailrace.schemes]
sound = sound_plugin:CONNECTOR
broken = broken_plugin:CONNECTOR
"""
SOUND = """
from dataclasses import replace
from tailrace.connectors import sqlite
CONNECTOR = replace(sqlite.CONNECTOR, name="Sound")
"""


@pytest.fixture(autouse=True)
def _plugins(tmp_path, monkeypatch):
    (info := tmp_path / "plugins-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plugins\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (tmp_path / "sound_plugin.py").write_text(SOUND)
    (tmp_path / "broken_plugin.py").write_text("import absent_driver")
    monkeypatch.syspath_prepend(tmp_path)
    registry._entry_points.cache_clear()
    yield
    registry._entry_points.cache_clear()
    sys.modules.pop("sound_plugin", None)


def test_a_plugin_is_imported_only_when_it_is_named():
    assert "Sound" in registry.connector_names()
    job_between("a.csv", "b.csv")
    assert "sound_plugin" not in sys.modules
    assert registry.connector_for_url("SOUND://x") is registry.connector_named("sound")


def test_a_broken_plugin_affects_only_its_own_jobs(capsys):
    with pytest.raises(UsageError, match=r"absent_driver'\n  Reinstall plugins"):
        job_between("broken://x", "b.csv")
    assert main(["connectors"]) == 0
    roles = dict(line.split()[:2] for line in capsys.readouterr().out.splitlines())
    assert (roles["Broken"], roles["Impostor"], roles["Sound"]) == ("broken", "broken", "source,")
