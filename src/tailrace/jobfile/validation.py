"""Checks one block's options, and words each finding with its line."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, get_args

from pydantic import AliasChoices, ValidationError

from tailrace.jobfile.document import Section
from tailrace.model.errors import Problem
from tailrace.model.options import Options

OptionsT = TypeVar("OptionsT", bound=Options)


def option_names(model: type[Options]) -> dict[str, str]:
    """Every spelling that a job may use, the preferred one first, and its field."""
    names: dict[str, str] = {}
    for field, info in model.model_fields.items():
        aliases = (
            info.validation_alias.choices if isinstance(info.validation_alias, AliasChoices) else [info.alias or field]
        )
        names |= {str(alias): field for alias in aliases}
    return names


class Validator:
    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []

    def validate(self, model: type[OptionsT], given: Mapping[str, Any], label: str) -> OptionsT | None:
        try:
            return model.model_validate(self._known(model, given, label))
        except ValidationError as invalid:
            for error in invalid.errors():
                path = ".".join(map(str, error["loc"]))
                message = "is required" if error["type"] == "missing" else error["msg"].removeprefix("Value error, ")
                what = (
                    f"{label}.{path} {message}."
                    if error["type"] == "missing"
                    else f"{'.'.join(filter(None, (label, path)))}: {message}."
                )
                self.problems.append(Problem("option.invalid", what, where=_place(given, error["loc"])))
        return None

    def _known(self, model: type[Options], given: Mapping[str, Any], label: str) -> dict[str, Any]:
        names, known = option_names(model), {}
        for name, value, where in _flattened(given, {*names, *model.needless, *model.unsupported}):
            if value is None:
                continue
            if name in names:
                known[names[name]] = self._nested(model.model_fields[names[name]].annotation, value, f"{label}.{name}")
            elif name in model.needless:
                what = f"{label}.{name} has no effect: {model.needless[name]}."
                self.warnings.append(Problem("option.needless", what, where=where))
            elif name not in model.unsupported:
                nearest = difflib.get_close_matches(name, list(names), n=1, cutoff=0)
                what = f"{label}.{name} is not an option, so it is ignored."
                self.warnings.append(Problem("option.unknown", what, f"Did you mean {nearest[0]}?", where))
            elif str(value).lower() != str(model.unsupported[name]).lower():
                self.problems.append(
                    Problem("option.unsupported", f"{label}.{name} is not supported.", "Remove it.", where)
                )
        return known

    def _nested(self, annotation: Any, value: Any, label: str) -> Any:
        inner = next(
            (part for part in get_args(annotation) if isinstance(part, type) and issubclass(part, Options)), None
        )
        if inner and isinstance(value, list):
            return [self._known(inner, item, label) if isinstance(item, Mapping) else item for item in value]
        return value


def _flattened(given: Mapping[str, Any], names: set[str], prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """``job: {mode: x}`` means ``job.mode: x``."""
    for key, value in given.items():
        name = prefix + key
        if name not in names and isinstance(value, Mapping) and any(known.startswith(f"{name}.") for known in names):
            yield from _flattened(value, names, f"{name}.")
        else:
            yield name, value, _place(given, (key,))


def _place(given: Any, path: tuple[int | str, ...]) -> str:
    where = getattr(given, "where", "")
    for step in path:
        if isinstance(given, Section) and step in given:
            where, given = given.place(str(step)), given[str(step)]
        elif isinstance(given, list) and isinstance(step, int):
            given = given[step]
    return where
