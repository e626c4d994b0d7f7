"""Builds the job that two URLs stand for."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

from tailrace.connectors.registry import connector_for_url
from tailrace.jobfile.job import Env, Job, SinkBlock, SourceBlock
from tailrace.jobfile.loading import job_name, load_job
from tailrace.jobfile.validation import FLAGS, Validator
from tailrace.jobfile.variables import Variables
from tailrace.model import secrets
from tailrace.model.connectors import Connector, Role
from tailrace.model.errors import Problem, UsageError, refuse
from tailrace.model.options import DataSaveMode


def job_between(
    source: str,
    target: str,
    *,
    tables: str | Sequence[str] = (),
    name: str | None = None,
    replace: bool = False,
    settings: Mapping[str, Any] | None = None,
    variables: Mapping[str, str] | None = None,
) -> Job:
    """`settings` are the options of ``env``."""
    validator, filler = Validator(), Variables(variables or {})
    urls = [filler.fill_url(url) for url in (source, target)]
    refuse(filler.problems, UsageError)

    def block(url: str, role: Role, **defaults: Any) -> tuple[Connector, Any]:
        connector = connector_for_url(url)
        options = {**defaults, **connector.options_from_url(url, role)}
        return connector, validator.validate(connector.options_for(role), options, role)

    given = {key: value for key, value in (settings or {}).items() if value is not None}
    env = validator.validate(Env, given, FLAGS)
    globs = _globs(tables)
    reading = SourceBlock(*block(urls[0], "source", tables=globs))
    save_mode = DataSaveMode.DROP_DATA if replace else DataSaveMode.ERROR_WHEN_DATA_EXISTS
    writing = SinkBlock(*block(urls[1], "sink", data_save_mode=save_mode))
    refuse(validator.problems, UsageError)
    assert env is not None
    with (
        closing(reading.connector.open_source(reading.options)) as start,
        closing(writing.connector.open_sink(writing.options)) as end,
    ):
        places = [start.location, end.location]
    label = "-to-".join(place.partition("?")[0].rstrip("/").rpartition("/")[2] for place in places)
    schema = getattr(writing.options, "target_schema", None)
    recipe = {
        "source": secrets.without_password(source),
        "target": secrets.without_password(target),
        "folder": str(Path.cwd()),
        "tables": globs,
        "replace": replace,
        "settings": given,
    }
    return Job(
        job_name(name, label, [*places, globs, *filter(None, [schema])]),
        env,
        (reading,),
        (writing,),
        recipe,
        replace=replace,
        repeatable=False,
        warnings=tuple(map(str, validator.warnings)),
    )


def job_to_verify(
    source: str,
    target: str | None,
    tables: str | Sequence[str],
    variables: Mapping[str, object],
    settings: Mapping[str, Any],
) -> Job:
    """From two URLs, or with no target from a job file."""
    if target is not None:
        given = {name: str(value) for name, value in variables.items()}
        return job_between(source, target, tables=tables, settings=settings, variables=given)
    if "://" in source:
        raise UsageError(Problem("verify.usage", "There is no target to compare.", "Give two URLs, or one job file."))
    job = load_job(Path(source), variables, settings=settings)
    return with_fields(job, verified_tables=tuple(_globs(tables)) if tables else ())


def _globs(tables: str | Sequence[str]) -> list[str]:
    return [tables] if isinstance(tables, str) else sorted(set(tables))
