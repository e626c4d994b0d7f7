"""Runs the real command, and watches it from outside."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

TAILRACE = str(Path(sys.executable).with_name("tailrace"))
ROWS = 6000
SPLIT = ("--chunk-rows", "200")
SLOWLY = (*SPLIT, "--rate", "200")
_MARK = "TEST_PROCESS_MARK"


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return found


def rows_in(database):
    exists = database.query("SELECT to_regclass('log')")[0][0]
    return database.query("SELECT count(*) FROM log")[0][0] if exists else 0


class Command:
    def __init__(self, folder, words, environment):
        self.environment = environment
        self._mark = uuid.uuid4().hex
        self._out, self._err = folder / f"{self._mark}.out", folder / f"{self._mark}.err"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [TAILRACE, *map(str, words)],
                stdout=out,
                stderr=err,
                env={**os.environ, **environment, _MARK: self._mark},
                start_new_session=True,
            )

    def family(self):
        """Every live process that descends from the command, orphans too, since they inherit its environment."""
        everyone = psutil.process_iter(["environ"])
        return [each for each in everyone if (each.info["environ"] or {}).get(_MARK) == self._mark]

    def await_rows(self, target, more_than=0):
        until(lambda: rows_in(target) > more_than or self.process.poll() is not None)
        assert self.process.poll() is None, self.stderr

    def wait(self):
        """Also holds every command to two rules: it leaves no process behind, and it prints no JVM noise."""
        code = self.process.wait(180)
        until(lambda: not self.family(), 60)
        for noise in ("\tat ", "WARN", "py4j", "org.apache", "log level", "Exception in"):
            assert noise not in self.stderr
        assert ("Traceback" in self.stderr) <= ("TAILRACE_DEBUG" in self.environment)
        return code

    def end(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.kill()
        self.process.wait()

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    @property
    def result(self):
        return json.loads(self.stdout)
