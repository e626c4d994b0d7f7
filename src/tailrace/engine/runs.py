"""Decides whether a command starts a run, resumes one or is refused."""

import hashlib
import json
from contextlib import closing

from tailrace.engine.stores import sink_run
from tailrace.engine.survey import StaleProgress
from tailrace.jobfile.job import Job, progress_options
from tailrace.model.errors import Problem, UsageError
from tailrace.model.tables import Json
from tailrace.plan.pipelines import plan_pipelines
from tailrace.state.metadata import Metadata, RunRecord

FINISHED = "finished"


def last_run(metadata: Metadata, job: str) -> RunRecord | None:
    """The latest run that may have touched a target."""
    return next((run for run in metadata.runs(job) if run.began_writing), None)


def next_terms(job: Job, last: RunRecord | None) -> Json:
    """The terms of the run that the job would now start or resume. Raises if it may do neither."""
    shape, env = _shape(job), job.env
    if last and last.status != FINISHED:
        _require_same_shape(job, last.terms["shape"], shape)
        return last.terms
    continuing = bool(last and env.cursor and last.terms["cursor"] and not job.replace)
    if last and continuing:
        _require_same_shape(job, last.terms["shape"], shape)
    elif last and not (job.repeatable or job.replace):
        choices = "Add --replace to copy everything again"
        choices += (
            "; later runs with --cursor then copy only what changed."
            if env.cursor
            else ", or check it with `tailrace verify`."
        )
        raise UsageError(
            Problem("job.finished", f"The job {job.name} has already finished, so nothing was copied.", choices)
        )
    return {"shape": shape, "cursor": env.cursor, "lookback": env.cursor_lookback, "continuing": continuing}


def release_run(job: Job, run: RunRecord) -> None:
    """Removes what an unfinished run keeps in the job's sinks."""
    for number, block in enumerate(job.sinks):
        with closing(block.connector.open_sink(block.options)) as sink:
            sink.release(sink_run(run.id, number, token=0))


def _shape(job: Job) -> dict[str, str]:
    """A digest of each thing that saved progress depends on. Digests, since a query can hold anything."""
    parts: Json = {"the wiring": [str(pipeline) for pipeline in plan_pipelines(job)]}
    for number, source in enumerate(job.sources, start=1):
        parts[f"the address of source {number}"] = source.connector.open_source(source.options).location
        parts |= {f"{name} of source {number}": value for name, value in progress_options(source.options).items()}
    for number, sink in enumerate(job.sinks, start=1):
        parts[f"the address of sink {number}"] = sink.connector.open_sink(sink.options).location
        parts |= {f"{name} of sink {number}": value for name, value in progress_options(sink.options).items()}
    return {name: hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16] for name, value in parts.items()}


def _require_same_shape(job: Job, saved: dict[str, str], now: dict[str, str]) -> None:
    if changed := [name for name in saved | now if saved.get(name) != now.get(name)]:
        raise StaleProgress.because(job, f"{', '.join(changed)} changed")
