"""Finds the file that a URL names."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tailrace.connectors.sql import options as sql_options
from tailrace.model.connectors import Role
from tailrace.model.errors import Problem, UsageError

_URL = re.compile(r"(?is)(?:jdbc:sqlite:(?:file:)?|sqlite:///|sqlite:(?!//))(?P<path>[^?]*)(?:\?(?P<query>.*))?")
_FORMS = "Write sqlite:///relative/file.db or sqlite:////absolute/file.db."


def database_path(url: str) -> Path:
    """Absolute, so that a task in another working directory opens the same file."""
    match = _URL.fullmatch(url)
    if match is None:
        raise UsageError(Problem("sqlite.url", "The SQLite URL cannot be read.", _FORMS))
    if match["path"] in ("", ":memory:") or "mode=memory" in (match["query"] or ""):
        raise UsageError(Problem("sqlite.memory", "Tasks cannot share a SQLite database that is in memory.", _FORMS))
    if match["query"]:
        what = f"A SQLite URL takes no parameter {match['query'].partition('=')[0]}."
        raise UsageError(Problem("sqlite.url", what, "Remove it. In a file's name, write ? as %3F."))
    return Path(unquote(match["path"])).expanduser().resolve()


def url_of(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


def options_from_url(url: str, role: Role) -> dict[str, Any]:
    options = sql_options.options_from_url(url, role)
    return {**options, "url": url_of(database_path(options["url"]))}
