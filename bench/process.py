"""Runs one command and measures it."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


class BenchError(RuntimeError):
    """Something failed that the message fully explains."""


@dataclass(frozen=True)
class Command:
    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    stdin: str = ""


@dataclass(frozen=True)
class Finished:
    seconds: float
    stdout: str

    @property
    def report(self) -> dict[str, Any]:
        return json.loads(self.stdout)


def run(command: Command, watch: Callable[[int], None] | None = None) -> Finished:
    """Runs the command to its end, calling `watch` with its process id ten times a second."""
    # Files, not pipes: a child that outlives the command would hold a pipe open and stretch the time.
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+", errors="replace") as stderr:
        started = time.perf_counter()
        environment = {**os.environ, **command.environment, "BENCH_LAUNCHED": str(time.time())}
        with subprocess.Popen(
            command.arguments, cwd=ROOT, env=environment, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, text=True
        ) as process:
            assert process.stdin
            process.stdin.write(command.stdin)
            process.stdin.close()
            while watch and process.poll() is None:
                watch(process.pid)
                time.sleep(0.1)
        seconds = time.perf_counter() - started
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            output = (stdout.read()[-1500:] + stderr.read()[-1500:]).strip()
            raise BenchError(f"{Path(command.arguments[0]).name} exited with {process.returncode}:\n{output}")
        return Finished(seconds, stdout.read())
