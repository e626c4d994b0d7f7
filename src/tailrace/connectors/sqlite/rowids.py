"""Splits a table without a key by its rowids, which only VACUUM changes."""

import hashlib
from itertools import pairwise

from tailrace.connectors.sql.session import Session
from tailrace.connectors.sql.source import all_of
from tailrace.connectors.sqlite import definitions
from tailrace.connectors.sqlite.syntax import fold, quote
from tailrace.model.tables import Json, Table
from tailrace.model.work import Split

# SQLite limits the depth of an expression.
_COLUMNS_IN_STAMP = 100


def rowid_name(table: Table) -> str | None:
    """None for a view or a filter, which have no rowid, and where columns have taken all of its names."""
    body = table.details.get("body")
    if body is None or "query" in table.details or definitions.has_table_option(body, "WITHOUT ROWID"):
        return None
    taken = set(map(fold, table.details["declared_columns"]))
    return next((name for name in ("rowid", "_rowid_", "oid") if name not in taken), None)


class Rowids:
    def __init__(self, session: Session, table: Table) -> None:
        self._session = session
        self._table = table
        self._name = session.name(table.id)
        self._rowid = rowid_name(table)
        self._doing = f"split {table.id}"

    def count(self, condition: str | None) -> int:
        return self._session.query(f"SELECT count(*) FROM {self._name} WHERE {all_of(condition)}", self._doing)[0][0]

    def splits(self, rows: int, count: int, condition: str | None) -> tuple[Split, ...]:
        """Steps through the rows, so that gaps between rowids leave no split empty."""
        step = max(1, -(-rows // count))
        edges: list[str | None] = [None]
        while found := self._session.query(
            f"SELECT {self._rowid} FROM {self._name} WHERE {all_of(condition, edges[-1])} "
            f"ORDER BY {self._rowid} LIMIT 1 OFFSET {step}",
            self._doing,
        ):
            edges.append(f"{self._rowid} >= {found[0][0]}")
        ranges = (all_of(low, high and high.replace(">=", "<")) for low, high in pairwise([*edges, None]))
        return tuple(Split(-(-rows // len(edges)), {"where": where}) for where in ranges)

    def stamp(self, last: int | None = None) -> Json:
        """Covers the rows up to a rowid, so that rows added later leave it valid."""
        if last is None:
            ((last,),) = self._session.query(f"SELECT coalesce(max({self._rowid}), 0) FROM {self._name}", self._doing)
        sampled = map(quote, self._table.column_names[:_COLUMNS_IN_STAMP])
        contents = " || ".join(f"typeof({name}) || hex({name})" for name in sampled)
        ((*rowids, last_row),) = self._session.query(
            f"SELECT count(*), sum({self._rowid} % 1000003), (SELECT {contents} FROM {self._name} "
            f"WHERE {self._rowid} = {last}) FROM {self._name} WHERE {self._rowid} <= {last}",
            self._doing,
        )
        return {
            "last": last,
            "rowids": rowids,
            "last_row": hashlib.sha256(str(last_row).encode()).hexdigest(),
            "schema_version": self._session.query("PRAGMA schema_version", self._doing)[0][0],
        }

    def unchanged(self, stamp: Json) -> bool:
        now = self.stamp(stamp["last"])
        # New rows can fill the rowids that VACUUM freed. It raises the schema's version, but so does any DDL.
        shifted = now["schema_version"] != stamp["schema_version"] and now["last_row"] != stamp["last_row"]
        return now["rowids"] == stamp["rowids"] and not shifted
