"""The epoch loop: choose work, run it as a Spark job, checkpoint the receipts, commit.

Several epochs are in flight at once, one in each lane, so no barrier leaves a core idle behind a slow split.
"""

import pickle
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, takewhile
from typing import Any

from tailrace.engine.context import Context
from tailrace.engine.flows import Flow
from tailrace.engine.reporting import TableProgress
from tailrace.jobfile.job import Route
from tailrace.model.abilities import Locking
from tailrace.model.errors import TailraceError, TransientError
from tailrace.model.work import Destination, Run, Split, Unit
from tailrace.plan.capacity import pack_size
from tailrace.plan.routes import columns_to_read
from tailrace.spark import tasks
from tailrace.spark.jobs import SparkJobs
from tailrace.spark.tasks import Copy, Outcome, Task

_POLL_SECONDS = 0.2
_LOOKAHEAD = 1000
"""How many waiting units are weighed when a task is packed."""


@dataclass
class _Track:
    """One flow while the loop runs."""

    flow: Flow
    progress: TableProgress
    waiting: deque[tuple[str, Split]] = field(default_factory=deque)
    running: int = 0
    parents: list["_Track"] = field(default_factory=list)

    @property
    def ready(self) -> list[tuple[str, Split]]:
        if self.progress.stage != "copying" or any(parent.progress.stage != "done" for parent in self.parents):
            return []
        return list(islice(self.waiting, (0 if self.running else 1) if self.flow.destination.ordered else _LOOKAHEAD))


@dataclass(frozen=True)
class _InFlight:
    settle: Callable[[Any], None]
    rows_per_second: float = 0


class EpochLoop:
    def __init__(self, context: Context, jobs: SparkJobs) -> None:
        self._context = context
        self._jobs = jobs
        self._epoch = context.state.epoch
        self._in_flight: dict[Future[Any], _InFlight] = {}
        self._errors: list[TailraceError] = []
        self._tracks = [self._track(flow) for flow in context.state.flows]
        by_source = {(track.flow.edge.sink, track.flow.destination.source): track for track in self._tracks}
        for track in self._tracks:
            track.parents = [by_source[track.flow.edge.sink, id] for id in track.flow.destination.waits_for]
        # The largest tables start first, so that the job does not end on one long tail.
        self._tracks.sort(key=lambda track: (track.flow.edge, -track.progress.rows_expected))

    def run(self) -> list[TailraceError]:
        """Returns when nothing more can be done. A table that fails does not stop the others."""
        pool = ThreadPoolExecutor(self._context.survey.lanes, "tailrace-epoch")
        try:
            while not self._context.report.stop.is_set():
                self._fill_lanes(pool)
                if not self._in_flight:
                    break
                for future in wait(self._in_flight, _POLL_SECONDS, FIRST_COMPLETED).done:
                    self._in_flight.pop(future).settle(future)
        finally:
            if self._in_flight:
                self._jobs.cancel()
            pool.shutdown(wait=False)
        return self._errors

    def _track(self, flow: Flow) -> _Track:
        context = self._context
        fresh = TableProgress(
            str(flow.destination.source), str(flow.destination.table.id), context.survey.routes[flow.number][0]
        )
        track = _Track(flow, context.report.tables.setdefault((context.pipeline, flow.number), fresh))
        self._load(track)
        return track

    def _load(self, track: _Track) -> None:
        flow, state = track.flow, self._context.state
        units = zip(flow.unit_ids, flow.splitting.plan.splits, strict=True)
        track.waiting = deque((unit, split) for unit, split in units if state.receipt(unit) is None)
        track.progress.rows_done = sum(receipt.rows for receipt in state.receipts(flow))
        track.progress.rows_expected = track.progress.rows_done + sum(split.rows for _, split in track.waiting)
        track.progress.stage = "done" if flow.stage == "complete" else "copying"

    def _fill_lanes(self, pool: ThreadPoolExecutor) -> None:
        while (free := self._context.survey.lanes - len(self._in_flight)) and not any(
            isinstance(error, TransientError) for error in self._errors
        ):
            loaded = [
                track
                for track in self._tracks
                if track.progress.stage == "copying" and not track.waiting and not track.running
            ]
            if loaded:
                self._start_completion(
                    pool, [track for track in loaded if track.flow.edge.sink == loaded[0].flow.edge.sink]
                )
            elif not self._start_epoch(pool, free):
                return

    def _start_epoch(self, pool: ThreadPoolExecutor, free_lanes: int) -> bool:
        context = self._context
        ready = list(islice(((track, *unit) for track in self._tracks for unit in track.ready), _LOOKAHEAD))
        unused_rate = self._unused_rate()
        if not ready or unused_rate == 0:
            return False
        edge = ready[0][0].flow.edge
        alike = list(takewhile(lambda entry: entry[0].flow.edge == edge, ready))
        sink = context.stores.sinks[edge.sink]
        if isinstance(sink, Locking) and sink.locks_until_commit():
            alike = alike[:1]
        chosen = alike[: pack_size([split.rows for _, _, split in alike], context.survey.rows_per_split, free_lanes)]
        self._epoch += 1
        context.report.note_epoch()
        run, copies = context.committer.run_of(edge.sink), []
        for track, unit, split in chosen:
            track.waiting.popleft()
            track.running += 1
            table = columns_to_read(context.survey.table(track.flow), track.flow.destination)
            copies.append(
                Copy(Unit(run, unit, self._epoch), table, split, track.flow.destination, Route(track.progress.route))
            )
        rate = unused_rate and unused_rate / min(free_lanes, 1 + len(ready) - len(chosen))
        ends = (
            context.stores.sources[edge.source],
            context.stores.sinks[edge.sink],
            context.job.sinks[edge.sink].options,
        )
        future = pool.submit(self._run_on_spark, Task(pickle.dumps(ends), tuple(copies), rate))
        tracks = {unit: track for track, unit, _ in chosen}
        self._in_flight[future] = _InFlight(partial(self._settle_epoch, edge.sink, self._epoch, tracks), rate or 0)
        return True

    def _unused_rate(self) -> float | None:
        """Each task holds a part of the pipeline's rate while it runs. A crumb counts as nothing."""
        total = self._context.rows_per_second
        if total is None:
            return None
        unused = total - sum(each.rows_per_second for each in self._in_flight.values())
        return unused if unused > total / self._context.survey.lanes / 2 else 0

    def _run_on_spark(self, task: Task) -> list[Outcome]:
        if task.copies[0].route is Route.DATAFRAME:
            from tailrace.spark.dataframe import run_through_dataframes

            return run_through_dataframes(self._jobs, task)
        return self._jobs.run_one(partial(tasks.run_task, task), f"the copy of {task.copies[0].table.id}")

    def _settle_epoch(self, sink: int, epoch: int, tracks: dict[str, _Track], future: Future[list[Outcome]]) -> None:
        try:
            outcomes = future.result()
        except TailraceError as error:
            self._errors.append(error)
            return
        self._context.committer.checkpoint_and_commit(sink, [each.receipt for each in outcomes if each.receipt], epoch)
        for outcome in outcomes:
            track = tracks[outcome.unit]
            track.running -= 1
            if outcome.receipt:
                self._context.report.count(track.progress, outcome.receipt.rows, sum(outcome.changed.values()))
            elif outcome.error:
                self._fail(track, outcome.error)

    def _fail(self, track: _Track, error: TailraceError) -> None:
        if track.progress.stage != "failed":
            track.progress.stage = "failed"
            self._errors.append(error)

    def _start_completion(self, pool: ThreadPoolExecutor, loaded: list[_Track]) -> None:
        context, sink = self._context, loaded[0].flow.edge.sink
        for track in loaded:
            if context.restart_if_upset(track.flow):
                self._load(track)
            else:
                track.progress.stage, track.progress.rows_expected = "indexing", track.progress.rows_done
        intact = [track for track in loaded if track.progress.stage == "indexing"]
        destinations = [track.flow.destination for track in intact]
        future = pool.submit(
            _complete, pickle.dumps(context.stores.sinks[sink]), context.committer.run_of(sink), destinations
        )
        self._in_flight[future] = _InFlight(partial(self._settle_completion, intact))

    def _settle_completion(self, tracks: list[_Track], future: Future[list[TailraceError | None]]) -> None:
        errors = future.result()
        self._context.state.set_stage(
            (track.flow for track, error in zip(tracks, errors, strict=True) if not error), "complete"
        )
        for track, error in zip(tracks, errors, strict=True):
            if error:
                self._fail(track, error)
            else:
                track.progress.stage = "done"


def _complete(pickled_sink: bytes, run: Run, destinations: list[Destination]) -> list[TailraceError | None]:
    errors: list[TailraceError | None] = []
    with closing(pickle.loads(pickled_sink)) as sink:
        for destination in destinations:
            try:
                sink.complete(run, destination)
                errors.append(None)
            except TailraceError as error:
                errors.append(error)
    return errors
