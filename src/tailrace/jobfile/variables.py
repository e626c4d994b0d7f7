"""Fills in ``${name}`` and ``${name:default}``."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from tailrace.jobfile.document import Section
from tailrace.model import secrets
from tailrace.model.errors import Problem, UsageError, refuse

_REFERENCE = re.compile(r"\$\{(\w+)(?::([^}]*))?\}")
SINK_PLACEHOLDERS = frozenset(
    {
        *("database_name", "schema_name", "table_name", "schema_full_name", "table_full_name"),
        *("primary_key", "unique_key", "field_names", "now", "uuid", "transactionId"),
    }
)


class Variables:
    """A value given with -i comes first, then the environment's, then the default."""

    def __init__(self, given: Mapping[str, str]) -> None:
        refuse(
            (
                Problem("jobfile.variable", f"{name} is a sink placeholder, so -i cannot set it.")
                for name in given
                if name in SINK_PLACEHOLDERS
            ),
            UsageError,
        )
        self._given = given
        self.used: dict[str, str] = dict(given)
        self.problems: list[Problem] = []

    def fill(self, value: Any, where: str = "") -> Any:
        if isinstance(value, Section):
            for key in value:
                value[key] = self.fill(value[key], value.place(key))
        elif isinstance(value, list):
            return [self.fill(item, where) for item in value]
        elif isinstance(value, str):
            return _REFERENCE.sub(lambda match: self._value(match, where), value)
        return value

    def fill_url(self, url: str) -> str:
        """A value in the place of an account or a parameter is escaped, so a password may hold any character."""

        def fill(match: re.Match[str]) -> str:
            value = self._value(match, "")
            before, after = url[: match.start()], url[match.end() :]
            inside = "://" in before and ("@" in after or before.endswith("="))
            return quote(value, safe="") if inside and value != match[0] else value

        return _REFERENCE.sub(fill, url)

    def _value(self, match: re.Match[str], where: str) -> str:
        name, default = match.groups()
        if name in SINK_PLACEHOLDERS:
            return match[0]
        value = self._given.get(name, os.environ.get(name))
        if value is None and default is None:
            fix = f"Set it in the environment{f', or pass -i {name}=VALUE' if where else ''}."
            self.problems.append(Problem("jobfile.variable", f"The variable {name} has no value.", fix, where))
            return match[0]
        if not value and default is not None:
            return default.strip()
        if secrets.is_secret_name(name):
            secrets.remember(value or "")
        self.used[name] = value or ""
        return value or ""

    def public(self) -> dict[str, str]:
        """The values that may be stored. Ask once the options are validated, when every secret is known."""
        cleaned = {name: secrets.without_password(value) for name, value in self.used.items()}
        return {
            name: value
            for name, value in sorted(cleaned.items())
            if not secrets.is_secret_name(name) and not secrets.holds_secret(value)
        }
