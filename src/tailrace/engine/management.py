"""What `tailrace jobs` shows and does."""

import time
from collections.abc import Mapping
from contextlib import chdir, closing
from dataclasses import dataclass, replace
from pathlib import Path

from tailrace.engine.flows import PipelineState
from tailrace.engine.runs import FINISHED, abandon_run, last_run, release_run, require_same_shape
from tailrace.jobfile.job import Job
from tailrace.jobfile.loading import load_job
from tailrace.jobfile.urls import job_between
from tailrace.model.errors import Problem, TailraceError, UsageError
from tailrace.state.checkpoints import Checkpoints
from tailrace.state.metadata import Metadata, RunRecord

_STOP_SECONDS = 120


@dataclass(frozen=True)
class JobSummary:
    name: str
    status: str
    """``running``, ``finished``, ``stopped``, ``failed``, or ``interrupted`` if its process died."""
    what: str
    runs: list[RunRecord]


@dataclass(frozen=True)
class TableStatus:
    pipeline: int
    table: str
    target: str
    stage: str
    splits: int
    splits_done: int
    rows: int
    cursor: str | None


def list_jobs() -> list[JobSummary]:
    with closing(Metadata(create=False)) as metadata:
        return [_summary(metadata, name) for name in metadata.job_names()]


def describe_job(name: str) -> tuple[JobSummary, list[TableStatus]]:
    with closing(Metadata(create=False)) as metadata:
        summary, run, tables = _summary(metadata, name), last_run(metadata, name), []
        for pipeline in metadata.latest_checkpoints(name):
            state = PipelineState(Checkpoints(metadata, name, pipeline), run.id if run else "")
            for flow in state.flows:
                receipts, destination = state.receipts(flow), flow.destination
                cursor = state.cursor(flow.edge, destination.source)
                tables.append(
                    TableStatus(
                        pipeline,
                        str(destination.source),
                        str(destination.table.id),
                        "done" if flow.stage == "complete" else "copying",
                        len(flow.unit_ids),
                        len(receipts),
                        sum(receipt.rows for receipt in receipts),
                        cursor.mark.highest if cursor else None,
                    )
                )
        return summary, tables


def _summary(metadata: Metadata, name: str) -> JobSummary:
    recipe = metadata.recipe(name)
    running = metadata.is_running(name)
    runs = metadata.runs(name)
    status = runs[0].status if runs else "running"
    status = "running" if running else "interrupted" if status == "running" else status
    return JobSummary(name, status, recipe.get("file") or f"{recipe['source']} -> {recipe['target']}", runs)


def stop_job(name: str) -> bool:
    """Waits for the job to stop at a checkpoint. Returns whether it was running."""
    with closing(Metadata(create=False)) as metadata:
        metadata.recipe(name)
        if not metadata.is_running(name):
            return False
        deadline = time.monotonic() + _STOP_SECONDS
        while metadata.is_running(name):
            if time.monotonic() > deadline:
                what = f"The job {name} has not stopped after {_STOP_SECONDS} seconds."
                raise TailraceError(Problem("job.not-stopped", what, "It is safe to kill its process."))
            metadata.ask_to_stop(name)
            time.sleep(0.2)
        return True


def unfinished_job(name: str, variables: Mapping[str, str]) -> Job:
    with closing(Metadata(create=False)) as metadata:
        runs = metadata.runs(name)
        if runs and runs[0].status == FINISHED:
            raise UsageError(Problem("job.finished", f"The job {name} has finished, so there is nothing to resume."))
        return _rebuilt(metadata, name, variables)


def _rebuilt(metadata: Metadata, name: str, variables: Mapping[str, str]) -> Job:
    """Passwords are never stored. They come from the environment, the database's own files or `variables`."""
    recipe = metadata.recipe(name)
    with chdir(recipe["folder"] if Path(recipe["folder"]).is_dir() else Path.cwd()):
        if "file" in recipe:
            return replace(load_job(Path(recipe["file"]), {**recipe["variables"], **variables}, name), recipe=recipe)
        return job_between(
            recipe["source"],
            recipe["target"],
            tables=recipe["tables"],
            name=name,
            replace=recipe["replace"],
            settings=recipe["settings"],
            variables=variables,
        )


def drop_job(name: str, variables: Mapping[str, str], *, force: bool) -> list[str]:
    """Forgets the job and clears its records from its targets. Copied rows stay. Returns notes for the user."""
    notes = []
    with closing(Metadata(create=False)) as metadata:
        metadata.recipe(name)
        with metadata.exclusive(name):
            run = last_run(metadata, name)
            if run and run.status != FINISHED:
                notes.append("Its run was unfinished, so its targets may lack rows.")
                try:
                    job = _rebuilt(metadata, name, variables)
                    require_same_shape(job, run, "the address of sink")
                    try:
                        notes += abandon_run(metadata, job, run, discard=False)
                    except TailraceError as error:
                        if error.problems[0].code != "state.damaged":
                            raise
                        notes.append("Its checkpoints are damaged, so its targets may also lack keys and indexes.")
                    release_run(job, run)
                except TailraceError as error:
                    if not force:
                        fix = (
                            "Supply the password (PGPASSWORD, MYSQL_PWD, -i), or add --force to forget the job anyway."
                        )
                        raise TailraceError(
                            *error.problems, Problem("job.not-dropped", f"{name} was not dropped.", fix)
                        ) from None
                    notes.append(
                        "Its targets may lack keys and indexes. "
                        f"Its ledger rows, staged files and prepared transactions remain: {error.problems[0].what}"
                    )
            metadata.forget(name)
    return notes
