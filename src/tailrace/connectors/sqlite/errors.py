"""Turns SQLite's errors into what went wrong and how to fix it."""

import re
import sqlite3
from pathlib import Path

from tailrace.model.errors import Problem, TailraceError, TransientError

_NOT_UTF8 = re.compile(r"Could not decode to UTF-8 column '(.*?)' with text", re.DOTALL)
_LOCKED = ("locked", "another connection keeps {path} locked", "End its transaction, or raise connect_timeout_ms.")
_NO_ACCESS = (
    "access",
    "{path} cannot be opened or written",
    "Give this user access to the file and to its folder, where SQLite keeps a journal.",
)
_NO_SPACE = "Free some space there and in the temporary folder, then run the same command again."
_CAUSES = {
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_LOCKED: _LOCKED,
    sqlite3.SQLITE_NOTADB: ("not-a-database", "{path} is not a SQLite database, or is encrypted", "Check the path."),
    sqlite3.SQLITE_CORRUPT: ("corrupt", "{path} is damaged", "Restore it, or rebuild it with sqlite3's .recover."),
    sqlite3.SQLITE_FULL: ("disk-full", "the disk that holds {path} is full", _NO_SPACE),
    sqlite3.SQLITE_IOERR: ("io", "the disk that holds {path} failed, or a quota is used up", _NO_SPACE),
    sqlite3.SQLITE_READONLY: _NO_ACCESS,
    sqlite3.SQLITE_CANTOPEN: _NO_ACCESS,
    sqlite3.SQLITE_PERM: _NO_ACCESS,
    sqlite3.SQLITE_READONLY_ROLLBACK: (
        "unfinished-write",
        "a program died while writing {path}, and a source is opened read-only",
        "Query the file once with sqlite3, which rolls that write back.",
    ),
    sqlite3.SQLITE_CONSTRAINT: ("constraint", "{error}", "Correct the rows, or change the target's constraint."),
}


def explain(error: Exception, doing: str, path: Path) -> TailraceError:
    if undecodable := _NOT_UTF8.match(str(error)):
        what = f"Could not {doing}: the column {undecodable[1]} holds text that is not valid UTF-8."
        fix = "Correct the value, or read the column through a query with CAST(column AS BLOB)."
        return TailraceError(Problem("sqlite.encoding", what, fix))
    extended = getattr(error, "sqlite_errorcode", 0)
    known = _CAUSES.get(extended) or _CAUSES.get(extended & 0xFF)
    code, cause, fix = known or ("error", "{error}", "")
    problem = Problem(f"sqlite.{code}", f"Could not {doing}: {cause.format(path=path, error=error)}.", fix)
    return TransientError(problem) if known is _LOCKED else TailraceError(problem)
