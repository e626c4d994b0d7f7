"""Reads YAML or JSON into plain values that remember their lines."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from tailrace.model.errors import Problem, UsageError

MAX_BYTES = 4 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000

_NUMBER = re.compile(r"-?(0|[1-9]\d*)")
_KEYWORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


class Section(dict[str, Any]):
    """A mapping, with the place of each key."""

    def __init__(self, where: str = "") -> None:
        super().__init__()
        self.where = where
        self.places: dict[str, str] = {}

    def place(self, key: str) -> str:
        return self.places.get(key, self.where)


def read_document(path: Path) -> Any:
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise _bad(path.name, "A job file's name must end in .yaml, .yml or .json.")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _bad(str(path), f"The job file cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise _bad(path.name, f"A job file may have at most {MAX_BYTES >> 20} MB.")
    try:
        text = data.decode(json.detect_encoding(data))
        return _Builder(path.name).build(_as_yaml(text) if path.suffix.lower() == ".json" else text)
    except UnicodeError:
        raise _bad(path.name, "The job file is not Unicode text.", "Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise _bad(f"{path.name}:{error.lineno}:{error.colno}", f"This is not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise _bad(path.name, f"Values may nest at most {MAX_DEPTH} deep.") from None
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        where = f"{path.name}:{mark.line + 1}:{mark.column + 1}" if mark else path.name
        problem = re.sub(
            r"(?s)(found|got|but) .*'.*", r"\1 something else", getattr(error, "problem", None) or "a stray character"
        )
        raise _bad(where, f"This is not valid YAML: {problem}.", "Put quotes around text with : # * & or {.") from None


def _as_yaml(text: str) -> str:
    """Valid JSON is YAML, but for tabs between values, a colon on a line of its own, and surrogate pairs."""
    json.loads(text)
    return re.sub(r'("(?:[^"\\]|\\.)*")(\s*:)?|\t', _respelled, text)


def _respelled(match: re.Match[str]) -> str:
    if match[1] is None:
        return " "
    escaped = json.loads(match[1]).encode("unicode_escape").decode().replace('"', '\\"')
    return f'"{escaped}"' + (": " + "\n " * match[2].count("\n") if match[2] else "")


def _bad(where: str, what: str, fix: str = "") -> UsageError:
    return UsageError(Problem("jobfile.syntax", what, fix, where))


class _Builder:
    """Only true, false, null and plain integers are not text, so a password 007 or a table named "no" survives."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._values = 0

    def build(self, text: str) -> Any:
        root = yaml.compose(text, yaml.SafeLoader)
        return None if root is None else self._value(root, 0)

    def _where(self, node: yaml.Node) -> str:
        return f"{self._file}:{node.start_mark.line + 1}"

    def _value(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise _bad(
                self._where(node), f"A job may have at most {MAX_VALUES:,} values, nested at most {MAX_DEPTH} deep."
            )
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._section(node, depth)
        if isinstance(node, yaml.ScalarNode) and node.style is None:
            if node.value.lower() in _KEYWORDS:
                return _KEYWORDS[node.value.lower()]
            if _NUMBER.fullmatch(node.value) and len(node.value) < 20:
                return int(node.value)
        return node.value

    def _section(self, node: yaml.MappingNode, depth: int) -> Section:
        section = Section(self._where(node))
        for key, value_node in node.value:
            name, value = str(key.value), self._value(value_node, depth + 1)
            if name == "<<" and isinstance(value, Section):
                section |= {inherited: value[inherited] for inherited in value if inherited not in section}
                continue
            if name in section.places:
                raise _bad(self._where(key), f"{name} appears twice.", "For several of one plugin, write a list.")
            section[name], section.places[name] = value, self._where(key)
        return section
