"""Builds a job from a file."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field, PositiveInt

from tailrace.connectors.registry import connector_for_url, connector_named
from tailrace.jobfile.document import Section, read_document
from tailrace.jobfile.job import Env, Job, SinkBlock, SourceBlock
from tailrace.jobfile.validation import FLAGS, Validator, option_names
from tailrace.jobfile.variables import Variables
from tailrace.model.connectors import Connector, Role
from tailrace.model.errors import Problem, UsageError, refuse
from tailrace.model.options import Names, Options

_SECTIONS = ("env", "source", "transform", "sink")
_MISPLACED = {"source": ("plugin_input",), "sink": ("plugin_output", "parallelism")}
_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)


class Wiring(Options):
    """What any block may hold besides its connector's options."""

    plugin_name: str | None = None
    """The connector. Without it, `url` selects one."""

    plugin_output: str | None = Field(None, validation_alias=AliasChoices("plugin_output", "result_table_name"))
    """A source's name, for sinks to refer to."""

    plugin_input: Names = Field((), validation_alias=AliasChoices("plugin_input", "source_table_name"))
    """The sources that feed a sink. A job with one source needs neither."""

    parallelism: PositiveInt | None = None
    """On a source, splits to copy at once in its pipeline, in place of the job's setting."""


def job_name(given: str | None, label: str, identity: Any) -> str:
    """The default is readable, and its digest keeps unrelated jobs apart."""
    if given is None:
        digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:10]
        return f"{re.sub(r'[^A-Za-z0-9_]+', '-', label).strip('-')[:60] or 'job'}-{digest}"
    if not _NAME.fullmatch(given):
        raise UsageError(
            Problem("job.name", "A job's --name has up to 100 letters, digits, dots, dashes and underscores.")
        )
    return given


def load_job(
    path: Path, given: Mapping[str, object], name: str | None = None, settings: Mapping[str, Any] | None = None
) -> Job:
    """`settings` override the file's ``env``."""
    variables, validator = Variables({key: str(value) for key, value in given.items()}), Validator()
    document = variables.fill(read_document(path))
    if not isinstance(document, Section):
        raise UsageError(Problem("jobfile.shape", "A job is a mapping with env, source and sink.", where=path.name))
    validator.problems += [*variables.problems, *_shape_problems(document)]
    section = document.get("env")
    section = section if isinstance(section, Section) else Section()
    flags = {name: value for name, value in (settings or {}).items() if value is not None}
    if validator.validate(Env, flags, FLAGS):
        section |= flags
    env = validator.validate(Env, section, "env")
    sources = [
        SourceBlock(connector, options, wiring.plugin_output, wiring.parallelism, where)
        for connector, options, wiring, where in _blocks(document, "source", validator)
    ]
    sinks = [
        SinkBlock(connector, options, wiring.plugin_input, where)
        for connector, options, wiring, where in _blocks(document, "sink", validator)
    ]
    if validator.problems or env is None:
        # A misspelt option often explains a missing one.
        refuse(
            [*validator.problems, *(each for each in validator.warnings if each.code == "option.unknown")], UsageError
        )
    assert env is not None
    identity = {"file": str(path.resolve()), "variables": variables.public()}
    return Job(
        job_name(name, path.stem, identity),
        env,
        tuple(sources),
        tuple(sinks),
        {**identity, "folder": str(Path.cwd())},
        warnings=tuple(map(str, validator.warnings)),
    )


def _shape_problems(document: Section) -> Iterator[Problem]:
    for key in document:
        if key not in _SECTIONS:
            yield Problem(
                "jobfile.shape",
                f"{key} is not a part of a job.",
                "The parts are env, source and sink.",
                document.place(key),
            )
    for key in ("source", "sink"):
        if not document.get(key):
            yield Problem("jobfile.shape", f"The job has no {key}.", where=document.place(key))
    if not isinstance(document.get("env") or {}, dict):
        yield Problem("jobfile.shape", "env must be a mapping of options.", where=document.place("env"))
    if document.get("transform"):
        fix = "A database source can filter and rename with query or where_condition."
        yield Problem("jobfile.transform", "Transforms are not supported.", fix, document.place("transform"))


def _blocks(document: Section, role: Role, validator: Validator) -> Iterator[tuple[Connector, Any, Wiring, str]]:
    wiring_names = option_names(Wiring)
    for block in _listed(document.get(role) or []):
        if not isinstance(block, Section):
            validator.problems.append(
                Problem("jobfile.shape", f"Each {role} must be a mapping of options.", where=document.place(role))
            )
            continue
        own = Section(block.where)
        own.places = block.places
        own |= {name: block.pop(name) for name in wiring_names if name in block}
        if (wiring := validator.validate(Wiring, own, role)) is None:
            continue
        validator.warnings += [
            Problem("option.needless", f"{role}.{name} has no effect on a {role}.", where=own.place(name))
            for name in _MISPLACED[role]
            if getattr(wiring, name)
        ]
        try:
            connector = _connector(block, wiring, role)
            options = validator.validate(connector.options_for(role), block, role)
        except UsageError as error:
            validator.problems += [Problem(each.code, each.what, each.fix, block.where) for each in error.problems]
            continue
        if options is not None:
            yield connector, options, wiring, block.where


def _listed(blocks: Any) -> list[Any]:
    """A list of blocks, one block, or a mapping from connector names to blocks."""
    if isinstance(blocks, list):
        return blocks
    if isinstance(blocks, Section) and all(isinstance(block, Section) for block in blocks.values()):
        for name, block in blocks.items():
            block.setdefault("plugin_name", name)
            block.where = blocks.place(name)
        return list(blocks.values())
    return [blocks]


def _connector(block: Section, wiring: Wiring, role: Role) -> Connector:
    if wiring.plugin_name:
        return connector_named(wiring.plugin_name)
    if not isinstance(url := block.pop("url", None), str):
        raise UsageError(Problem("jobfile.shape", f"This {role} needs a plugin_name or a url."))
    connector = connector_for_url(url)
    block |= {name: value for name, value in connector.options_from_url(url, role).items() if name not in block}
    return connector
