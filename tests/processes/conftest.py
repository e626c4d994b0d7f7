from contextlib import ExitStack

import pytest

from tests.processes.support import ROWS, Command


@pytest.fixture
def start(tmp_path_factory):
    """Starts `tailrace` with these words and further variables."""
    with ExitStack() as cleanup:

        def start(*words, **environment):
            command = Command(tmp_path_factory.mktemp("output"), words, environment)
            cleanup.callback(command.end)
            return command

        yield start


@pytest.fixture
def source(postgres):
    """A keyless table with duplicate rows, which shows any lost or doubled write."""
    database = postgres()
    database.execute(f"CREATE TABLE log AS SELECT i % 50 AS a, 'row ' || i % 7 AS b FROM generate_series(1, {ROWS}) i")
    return database


@pytest.fixture
def target(postgres):
    return postgres()
