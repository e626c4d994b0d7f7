import json
from dataclasses import dataclass

import pytest

from tailrace.cli.main import main
from tests.support import KEYLESS

SCREEN_LINES = 24


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def assert_refused(self, code, *phrases):
        """For a command with --json: one object, and on one screen what went wrong and what to do."""
        assert (self.code, self.json["status"]) == (code, "failed"), self.err
        assert {"rows_read", "rows_written", "seconds", "startup_seconds"} <= self.json.keys()
        assert all(problem["fix"] and problem["code"] != "internal" for problem in self.json["problems"]), self.err
        assert len(self.err.splitlines()) <= SCREEN_LINES
        assert all(str(phrase) in self.err for phrase in phrases), self.err


@pytest.fixture
def cli(spark, capsys):
    def run(*words):
        capsys.readouterr()
        return Outcome(main(list(map(str, words))), *capsys.readouterr())

    return run


@pytest.fixture
def source(postgres):
    database = postgres()
    database.execute(KEYLESS)
    return database


@pytest.fixture
def target(postgres):
    return postgres()
