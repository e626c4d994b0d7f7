"""Runs Spark jobs that can be cancelled together, and turns their failures into short errors."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from tailrace.model.errors import Problem, TailraceError, TransientError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

T = TypeVar("T")


class SparkJobs:
    def __init__(self, session: SparkSession) -> None:
        self.session = session
        self._context = session.sparkContext
        self._tag = f"tailrace-{uuid.uuid4().hex}"
        self._cancelled = False
        self._one_partition = self._context.parallelize([0], 1)

    @contextmanager
    def running(self, description: str) -> Iterator[None]:
        """Tags the jobs that this thread starts. Spark has already retried a task whose failure arrives here."""
        try:
            self._context.setJobDescription(f"tailrace: {description}")
            self._context.addJobTag(self._tag)
            if self._cancelled:
                raise TailraceError(Problem("spark.cancelled", f"Spark did not run {description}: it was cancelled."))
            yield
        except TailraceError:
            raise
        except Exception as error:
            what = f"Spark could not run {description}: {first_cause(error)}"
            raise TransientError(Problem("spark.task", what, "Run the same command again; it resumes.")) from None

    def run_one(self, work: Callable[[], T], description: str) -> T:
        """Runs a function as a job of one task."""
        with self.running(description):
            # Spark reuses a Python worker only if the task has read its whole input, as `map` does.
            return self._one_partition.map(lambda _: work()).collect()[0]

    def cancel(self) -> None:
        self._cancelled = True
        with suppress(Exception):  # A JVM that is gone has no jobs.
            self._context.cancelJobsWithTag(self._tag)


def first_cause(error: Exception) -> str:
    """One telling line from an error that carries Java and Python stack traces."""
    lines = [line.strip(" :") for line in str(error).splitlines()]
    telling = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
    python = [line for line in telling if not line.startswith(("org.", "java.", "py4j."))]
    return (python or telling or lines or [type(error).__name__])[0][:300]
