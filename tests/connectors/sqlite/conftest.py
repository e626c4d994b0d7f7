import pytest

from tests.connectors.sqlite.support import File


@pytest.fixture
def origin(tmp_path):
    return File(tmp_path / "origin.db")


@pytest.fixture
def target(tmp_path):
    return File(tmp_path / "target.db")
