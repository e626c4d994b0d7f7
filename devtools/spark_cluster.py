"""A throwaway Spark standalone cluster on loopback, from the pyspark package.

with start_cluster(folder, workers=2) as cluster:
    tailrace.sync(source, target, master=cluster.url)
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from pyspark.find_spark_home import _find_spark_home

from devtools import supervisor
from devtools.databases import HOST
from devtools.servers import ServerError

_START_SECONDS = 120
_QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
_SETTINGS = f"""
spark.master.rest.enabled false
spark.ui.enabled false
spark.driver.host {HOST}
spark.driver.bindAddress {HOST}
spark.executor.memory 512m
spark.executor.extraJavaOptions {_QUICK_START}
"""


@dataclass(frozen=True)
class Cluster:
    url: str
    environment: dict[str, str]
    """The variables that keep a driver on loopback too."""
    workers: list[psutil.Process]


def kill_tree(root: psutil.Process) -> None:
    """As when a machine is lost: a worker goes with its executor and its Python workers."""
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def start_cluster(folder: Path, workers: int = 2) -> Iterator[Cluster]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "spark-defaults.conf").write_text(_SETTINGS)
    environment = {
        "SPARK_CONF_DIR": str(folder),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_DAEMON_JAVA_OPTS": _QUICK_START,
        "PYSPARK_PYTHON": sys.executable,
    }
    with ExitStack() as cleanup:

        def launch(name: str, main_class: str, *arguments: str) -> psutil.Process:
            launcher = str(Path(_find_spark_home(), "bin", "spark-class"))
            address = ["--host", HOST, "--port", "0", "--webui-port", "0"]
            command = [launcher, f"org.apache.spark.deploy.{main_class}", *address, *arguments]
            return cleanup.enter_context(_supervised(command, environment, folder / f"{name}.log"))

        launch("master", "master.Master")
        url = _await_line(folder / "master.log", r"Starting Spark master at (spark://\S+)")
        size = ("--cores", "1", "--memory", "1g")
        supervisors = {
            name: launch(name, "worker.Worker", *size, "--work-dir", str(folder / name), url)
            for name in (f"worker-{number}" for number in range(workers))
        }
        for name in supervisors:
            _await_line(folder / f"{name}.log", r"(Successfully registered)")
        yield Cluster(url, environment, [each.children()[0] for each in supervisors.values()])


@contextmanager
def _supervised(command: list[str], environment: dict[str, str], log: Path) -> Iterator[psutil.Process]:
    with log.open("w") as output:
        process = psutil.Popen(
            [sys.executable, "-I", supervisor.__file__],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**os.environ, **environment},
            text=True,
            start_new_session=True,
        )
    with process:
        order = {"command": command, "process": {}, "stop_signal": signal.SIGTERM, "remove": None}
        print(json.dumps(order), file=process.stdin, flush=True)
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                kill_tree(process)


def _await_line(log: Path, pattern: str) -> str:
    deadline = time.monotonic() + _START_SECONDS
    while not (found := re.search(pattern, text := log.read_text(errors="replace"))):
        if time.monotonic() > deadline:
            raise ServerError(f"Spark did not start:\n{text[-2000:]}")
        time.sleep(0.1)
    return found[1]
