"""What the account may do, from SHOW GRANTS. Unlike information_schema, that includes its active roles."""

import re
from dataclasses import dataclass

from tailrace.connectors.mysql.session import MySqlSession
from tailrace.connectors.mysql.syntax import NAME, names_in
from tailrace.model.tables import TableId

_GRANT = re.compile(rf"GRANT (.+?) ON (\*|{NAME})\.(\*|{NAME}) TO ", re.DOTALL)
_WILDCARDS = {"%": ".*", "_": "."}


@dataclass(frozen=True)
class _Grant:
    privileges: frozenset[str]
    databases: re.Pattern[str]
    table: str | None


class Grants:
    """It errs towards allowing, since the server has the last word."""

    def __init__(self, session: MySqlSession) -> None:
        lines = [line for (line,) in session.query("SHOW GRANTS")]
        self._grants = [_grant(*match.groups()) for match in map(_GRANT.match, lines) if match]
        ((account,),) = session.query("SELECT current_user()")
        self.account = "@".join(map(session.literal, account.rsplit("@", 1)))

    def allow(self, privilege: str, id: TableId) -> bool:
        """An id without a name stands for every table of its database."""
        return not self._grants or any(
            not grant.privileges.isdisjoint({privilege, "ALL PRIVILEGES"})
            and grant.databases.fullmatch(id.database or "")
            and grant.table in (None, id.name.lower())
            for grant in self._grants
        )


def _grant(privileges: str, database: str, table: str) -> _Grant:
    listed = re.sub(rf" \((?:{NAME}|[^)`])*\)", "", privileges).split(",")
    pieces = re.findall(r"(?s)\\?.", "%" if database == "*" else names_in(database)[0])
    pattern = "".join(_WILDCARDS.get(piece) or re.escape(piece[-1]) for piece in pieces)
    name = None if table == "*" else names_in(table)[0].lower()
    return _Grant(frozenset(map(str.strip, listed)), re.compile(pattern, re.IGNORECASE), name)
