"""Finds connectors through entry points. A connector's module is imported only when a job names it."""

import difflib
import re
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from tailrace.model.connectors import Connector
from tailrace.model.errors import Problem, UsageError

_BY_NAME = "tailrace.connectors"
_BY_SCHEME = "tailrace.schemes"
_SCHEME = re.compile(r"([a-z][a-z0-9]+)(?:\+\w+)?:(//)?", re.IGNORECASE)
_LOGIN = re.compile(r"^(?!file:)[\w@-]+:.*@|^\w+=.*\b(password|pwd)=", re.IGNORECASE)


def connector_names() -> list[str]:
    return sorted(point.name for point in _entry_points(_BY_NAME).values())


def connector_named(name: str) -> Connector:
    point = _entry_points(_BY_NAME).get(name.lower())
    if point is None:
        nearest = [
            _entry_points(_BY_NAME)[key].name
            for key in difflib.get_close_matches(name.lower(), _entry_points(_BY_NAME))
        ]
        hint = f"Did you mean {nearest[0]}?" if nearest else f"The connectors are {', '.join(connector_names())}."
        raise UsageError(Problem("connector.unknown", f"There is no connector named {name}.", hint))
    return _load(point)


def connector_for_url(url: str) -> Connector:
    """Text without a scheme is a local path."""
    match, points = _SCHEME.match(url), _entry_points(_BY_SCHEME)
    # A known scheme counts without its slashes too, or a mistyped URL would name a folder, password and all.
    scheme = match[1].lower() if match and (match[2] or match[1].lower() in points) else "file"
    if scheme == "file" and _LOGIN.search(url):
        fix = "Write a database as scheme://user:password@host:port/database, or begin a path with ./"
        raise UsageError(Problem("connector.no-scheme", "This looks like a login, but it has no scheme.", fix))
    if scheme not in points:
        hint = f"The schemes are {', '.join(sorted(points))}."
        raise UsageError(Problem("connector.unknown-scheme", f"No connector handles {scheme}:// URLs.", hint))
    return _load(points[scheme])


@cache
def _entry_points(group: str) -> dict[str, EntryPoint]:
    return {point.name.lower(): point for point in entry_points(group=group)}


def _load(point: EntryPoint) -> Connector:
    try:
        connector = point.load()
        if not isinstance(connector, Connector):
            raise TypeError(f"{point.value} is not a Connector")
        return connector
    except Exception as error:
        package = point.dist.name if point.dist else point.module
        what = f"The connector {point.name} failed to load: {error}"
        raise UsageError(Problem("connector.broken", what, f"Reinstall {package}.")) from error
