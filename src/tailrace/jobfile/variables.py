"""Fills in ``${name}`` and ``${name:default}``."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from tailrace.jobfile.document import Section
from tailrace.model import secrets
from tailrace.model.errors import Problem, UsageError, refuse

_REFERENCE = re.compile(r"\$\{([\w.-]+)(?::([^}]*))?\}")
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
        self._used: dict[str, str] = {}
        self._secret: set[str] = set()
        self.problems: list[Problem] = []

    def fill(self, value: Any, where: str = "", key: str = "") -> Any:
        """`key` is the option that holds the value."""
        if isinstance(value, Section):
            for name in value:
                value[name] = self.fill(value[name], value.place(name), name)
        elif isinstance(value, list):
            return [self.fill(item, where, key) for item in value]
        elif isinstance(value, str) and key == "url":
            return self.fill_url(value, where)
        elif isinstance(value, str):
            return _REFERENCE.sub(lambda match: self._value(match, where, secrets.is_secret_name(key)), value)
        return value

    def fill_url(self, url: str, where: str = "") -> str:
        """A value in the place of an account or a parameter is escaped, so a password may hold any character."""
        passwords = secrets.password_spans(url)

        def fill(match: re.Match[str]) -> str:
            secret = any(start <= match.start() < end for start, end in passwords)
            value = self._value(match, where, secret)
            before, after = url[: match.start()], url[match.end() :]
            inside = secret or ("://" in before and ("@" in after or before.endswith("=")))
            return quote(value, safe="") if inside and value != match[0] else value

        filled = _REFERENCE.sub(fill, url)
        secrets.remember_url(filled)
        return filled

    def _value(self, match: re.Match[str], where: str, secret: bool) -> str:
        name, default = match.groups()
        if name in SINK_PLACEHOLDERS:
            return match[0]
        value = self._given.get(name, os.environ.get(name))
        if not value and default is not None:
            return default.strip()
        if value is None:
            fix = f"Set it in the environment{f', or pass -i {name}=VALUE' if where else ''}."
            self.problems.append(Problem("jobfile.variable", f"The variable {name} has no value.", fix, where))
            return match[0]
        if secret or secrets.is_secret_name(name):
            secrets.remember(value)
            self._secret.add(name)
        self._used[name] = value
        return value

    def public(self) -> dict[str, str]:
        """The values that were used and may be stored."""
        return {name: secrets.without_password(self._used[name]) for name in sorted(self._used.keys() - self._secret)}
