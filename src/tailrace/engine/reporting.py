"""How a run tells its caller what is happening."""

import logging
import threading
import time
from dataclasses import dataclass, field

logger = logging.getLogger("tailrace")


@dataclass
class TableProgress:
    table: str
    target: str
    route: str
    rows_expected: int = 0
    """An estimate until the table is done."""
    rows_done: int = 0
    """In this run, including earlier invocations."""
    rows_written: int = 0
    """In this invocation."""
    values_changed: int = 0
    """Values that `unfit_values` or `nul_replacement` replaced, in this invocation."""
    stage: str = "copying"
    """Then ``indexing``, and ``done`` or ``failed``."""


@dataclass
class Report:
    """Shared by a job's pipelines, which update it, and by a display, which reads it."""

    tables: dict[tuple[int, int], TableProgress] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    stop: threading.Event = field(default_factory=threading.Event)
    """Set it to stop the job at a checkpoint."""
    _first_epoch_at: float | None = None
    _last_receipt_at: float = 0

    def note_epoch(self) -> None:
        self._first_epoch_at = self._first_epoch_at or time.monotonic()

    def count(self, table: TableProgress, rows: int, values_changed: int) -> None:
        table.rows_done += rows
        table.rows_written += rows
        table.values_changed += values_changed
        self._last_receipt_at = time.monotonic()

    @property
    def rows_per_second(self) -> float:
        return self.rows_written / (self._last_receipt_at - self._first_epoch_at) if self._first_epoch_at else 0

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            logger.warning("%s", text)

    @property
    def rows_written(self) -> int:
        return sum(table.rows_written for table in list(self.tables.values()))
