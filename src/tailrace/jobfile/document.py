"""Reads YAML or JSON into plain values that remember their lines."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from tailrace.model.errors import Problem, UsageError

MAX_BYTES = 2 << 20
MAX_DEPTH = 32
MAX_VALUES = 50_000
MAX_CHARACTERS = 4 * MAX_BYTES

_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_BOOLEANS = {"true": True, "false": False}
_NOTHING = ("null", "~", "")
_QUOTE_IT = "Put quotes around text with : # * & ! or {."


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
        fix = "Write the job as YAML or JSON, in a file whose name ends in .yaml, .yml or .json."
        raise _bad(path.name, "This is not a kind of job file that can be read; HOCON and SQL are not supported.", fix)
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
        raise _bad(where, f"This is not valid YAML: {problem}.", _QUOTE_IT) from None


def _as_yaml(text: str) -> str:
    """Valid JSON is YAML, but for tabs between values, a colon on a line of its own, and surrogate pairs."""
    json.loads(text, parse_int=str)
    return re.sub(r'("(?:[^"\\]|\\.)*")(\s*:)?|\t', _respelled, text)


def _respelled(match: re.Match[str]) -> str:
    if match[1] is None:
        return " "
    escaped = json.loads(match[1]).encode("unicode_escape").decode().replace('"', '\\"')
    return f'"{escaped}"' + (": " + "\n " * match[2].count("\n") if match[2] else "")


def _bad(where: str, what: str, fix: str = "") -> UsageError:
    return UsageError(Problem("jobfile.syntax", what, fix, where))


def _require_modest(where: str, depth: int, values: int, characters: int = 0) -> None:
    if depth > MAX_DEPTH or values > MAX_VALUES or characters > MAX_CHARACTERS:
        limits = f"{MAX_VALUES:,} values and {MAX_CHARACTERS >> 20} MB of text, nested at most {MAX_DEPTH} deep"
        raise _bad(where, f"With its aliases expanded, a job may have at most {limits}.")


class _Composer(yaml.SafeLoader):
    """Stops as soon as the file is too large, and at tags, which would swallow a password such as !abc."""

    def __init__(self, text: str, file: str) -> None:
        super().__init__(text)
        self._file = file
        self._nodes = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        where = f"{self._file}:{event.start_mark.line + 1}"
        self._nodes += 1
        _require_modest(where, self.flow_level, self._nodes)
        if getattr(event, "tag", None):
            raise _bad(where, "YAML tags are not supported.", _QUOTE_IT)
        if isinstance(event, yaml.ScalarEvent) and event.anchor and not event.value and not event.style:
            raise _bad(where, "This anchor has no value.", _QUOTE_IT)
        return super().compose_node(parent, index)


class _Builder:
    """Only true, false, null and plain integers are not text, so a password 007 or a table named "no" survives."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._values = 0
        self._characters = 0

    def build(self, text: str) -> Any:
        root = _Composer(text, self._file).get_single_node()
        return None if root is None else self._value(root, 0)

    def _where(self, node: yaml.Node) -> str:
        return f"{self._file}:{node.start_mark.line + 1}"

    def _value(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        self._characters += len(node.value)
        _require_modest(self._where(node), depth, self._values, self._characters)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._section(node, depth)
        if isinstance(node, yaml.ScalarNode) and node.style is None:
            if node.value in _NOTHING:
                return None
            if node.value.lower() in _BOOLEANS:
                return _BOOLEANS[node.value.lower()]
            if _NUMBER.fullmatch(node.value):
                return int(node.value)
        return node.value

    def _section(self, node: yaml.MappingNode, depth: int) -> Section:
        section = Section(self._where(node))
        for key, value_node in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _bad(self._where(key), "An option's name must be text.", _QUOTE_IT)
            name, value = key.value, self._value(value_node, depth + 1)
            merged = value if isinstance(value, list) else [value]
            if name == "<<" and all(isinstance(parent, Section) for parent in merged):
                for parent in merged:
                    section |= {inherited: parent[inherited] for inherited in parent if inherited not in section}
                continue
            if name in section.places:
                raise _bad(self._where(key), f"{name} appears twice.", "For several of one plugin, write a list.")
            section[name], section.places[name] = value, self._where(key)
        return section
