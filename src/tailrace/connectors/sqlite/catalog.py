"""Table definitions, as they are declared.

`Table.details` holds ``kind``, ``triggers`` and, for a real table, ``body`` (its CREATE statement from the first
parenthesis on) with the ``declared_columns`` and ``declared_key`` that it spells out.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from tailrace.connectors.sql.session import Session
from tailrace.connectors.sqlite import definitions
from tailrace.connectors.sqlite.syntax import fold, literal
from tailrace.connectors.sqlite.types import declared_column
from tailrace.model.tables import Column, ForeignKey, Index, Json, Table, TableId

DIALECT = "sqlite"

Rows = list[tuple[Any, ...]]

_SHADOW_SUFFIXES = {
    *("content", "data", "idx", "docsize", "config", "segments", "segdir", "stat"),  # full-text search
    *("node", "parent", "rowid"),  # R*Tree
}
_BUILT_IN_COLLATIONS = {"binary", "nocase", "rtrim"}
_HIDDEN = 1
_COLUMNS = 'c.name, c.type, c."notnull", c.dflt_value, c.pk, c.hidden', "pragma_table_xinfo(m.name) c", "c.cid"
_INDEXES = (
    'i.name, i."unique", i.origin, i.partial, c.name, c.coll',
    "pragma_index_list(m.name) i JOIN pragma_index_xinfo(i.name) c ON c.key",
    "i.seq DESC, c.seqno",
)
_FOREIGN_KEYS = (
    'f.id, f."table", f.on_update, f.on_delete, f."from", '
    'coalesce(f."to", (SELECT name FROM pragma_table_info(f."table") WHERE pk = f.seq + 1), \'\')',
    "pragma_foreign_key_list(m.name) f",
    "f.id DESC, f.seq",
)


@dataclass(frozen=True)
class Entry:
    kind: str
    """table, virtual table, shadow table, internal table, view, index or trigger."""
    name: str
    table: str
    sql: str


def read_entries(session: Session) -> list[Entry]:
    sql = "SELECT type, name, tbl_name, coalesce(sql, ''), rootpage FROM sqlite_master ORDER BY name"
    rows = session.query(sql, f"read the tables of {session.location}")
    virtual = {name for type, name, _, _, page in rows if type == "table" and not page}

    def table_kind(name: str) -> str:
        owner, _, suffix = name.rpartition("_")
        if name in virtual:
            return "virtual table"
        if owner in virtual and suffix in _SHADOW_SUFFIXES:
            return "shadow table"
        return "internal table" if fold(name).startswith(("sqlite_", "_tailrace")) else "table"

    return [
        Entry(table_kind(name) if type == "table" else type, name, table, sql) for type, name, table, sql, _ in rows
    ]


def read_tables(session: Session, ids: Sequence[TableId]) -> dict[TableId, Table]:
    catalog = _Catalog(session, ids)
    return {id: catalog.table(id) for id in ids if fold(id.name) in catalog.relations}


def column_of(row: tuple[Any, ...], *, strict: bool = False) -> Column:
    """Takes a name, a type, the NOT NULL flag and the default, as table_info lists them."""
    name, declared, not_null, default, *_ = row
    return replace(declared_column(name, declared, strict=strict), nullable=not not_null, default=default)


class _Catalog:
    def __init__(self, session: Session, ids: Sequence[TableId]) -> None:
        self._session = session
        self._wanted = ", ".join(literal(fold(id.name)) for id in ids)
        entries = read_entries(session)
        self.relations = {fold(entry.name): entry for entry in entries if entry.kind not in ("index", "trigger")}
        self._index_sql = {entry.name: entry.sql for entry in entries if entry.kind == "index"}
        self._triggers: defaultdict[str, list[str]] = defaultdict(list)
        for entry in entries:
            if entry.kind == "trigger":
                self._triggers[fold(entry.table)].append(entry.name)
        self._columns, self._indexes, self._keys = (self._read(*parts) for parts in (_COLUMNS, _INDEXES, _FOREIGN_KEYS))
        counted = "sqlite_sequence" in self.relations
        self._sequences: dict[str, int] = dict(
            session.query("SELECT name, seq FROM sqlite_sequence") if counted else []
        )

    def _read(self, fields: str, pragmas: str, order: str) -> defaultdict[str, Rows]:
        # Only the wanted tables are opened: a broken view or a missing module elsewhere is no concern of this job.
        sql = (
            f"SELECT m.name, {fields} FROM sqlite_master m CROSS JOIN {pragmas} "
            f"WHERE m.type IN ('table', 'view') AND lower(m.name) IN ({self._wanted}) ORDER BY m.name, {order}"
        )
        found: defaultdict[str, Rows] = defaultdict(list)
        for row in self._session.query(sql, f"read the tables of {self._session.location}"):
            found[row[0]].append(row[1:])
        return found

    def table(self, id: TableId) -> Table:
        entry = self.relations[fold(id.name)]
        rows = [row for row in self._columns[entry.name] if row[-1] != _HIDDEN]
        details: Json = {"kind": entry.kind, "triggers": self._triggers[fold(entry.name)]}
        if entry.kind in ("view", "virtual table"):
            return Table(id, tuple(map(column_of, rows)), dialect=DIALECT, details=details)
        body = definitions.body_of(entry.sql)
        key = tuple(name for _, name in sorted((position, name) for name, _, _, _, position, _ in rows if position))
        columns = tuple(self._table_columns(entry.name, body, rows, key))
        collations = {fold(collation) for _, unique, *_, collation in self._indexes[entry.name] if unique}
        details |= {
            "body": body,
            "declared_columns": [column.name for column in columns],
            "declared_key": list(key),
            "keys_are_comparable": collations <= _BUILT_IN_COLLATIONS,
        }
        indexes, foreign_keys = tuple(self._table_indexes(entry.name)), tuple(self._foreign_keys(entry.name))
        return Table(id, columns, key, indexes, foreign_keys, DIALECT, details)

    def _table_columns(self, table: str, body: str, rows: Rows, key: tuple[str, ...]) -> Iterator[Column]:
        strict = definitions.has_table_option(body, "STRICT")
        key_is_rowid = not any(origin == "pk" for _, _, origin, *_ in self._indexes[table])
        for position, row in enumerate(rows):
            column = column_of(row, strict=strict)
            if row[-1]:
                column = replace(column, generated=definitions.generating_expression(body, position))
            if key_is_rowid and key == (column.name,):
                counts = definitions.has_words(body, "AUTOINCREMENT")
                counter = {"sequence": self._sequences.get(table, 0)} if counts else {}
                column = replace(column, nullable=False, auto_increment=True, details=column.details | counter)
            yield column

    def _table_indexes(self, table: str) -> Iterator[Index]:
        for (name, unique, origin, partial), rows in groupby(self._indexes[table], lambda row: row[:4]):
            columns = tuple(row[4] for row in rows)
            if origin == "u":
                yield Index("_".join((table, *columns, "key")), columns, unique=True, details={"inline": True})
            elif origin == "c":
                plain = not partial and None not in columns
                details = {"body": definitions.body_of(self._index_sql[name])}
                yield Index(name, columns if plain else (), bool(unique), details)

    def _foreign_keys(self, table: str) -> Iterator[ForeignKey]:
        for (_, parent, on_update, on_delete), rows in groupby(self._keys[table], lambda row: row[:4]):
            columns, parent_columns = zip(*(row[4:] for row in rows), strict=True)
            known = self.relations.get(fold(parent))
            yield ForeignKey(
                "_".join((table, *columns, "fkey")),
                columns,
                TableId(known.name if known else parent),
                parent_columns,
                f"ON UPDATE {on_update} ON DELETE {on_delete}",
            )
