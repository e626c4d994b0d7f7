"""What a column, default, check or index needs in another database: types, extensions and collations.

A *need* is plain JSON, since it is saved with the table: ``{"kind", "name", "schema", "sql"}``.
"""

from collections import defaultdict
from collections.abc import Iterable

from tailrace.connectors.postgres import queries
from tailrace.connectors.sql.session import Session
from tailrace.model.tables import Json

Needs = list[Json] | None
"""In the order of creation. None if something cannot be created, such as one of the user's functions."""


class Dependencies:
    """Read with the search path set to pg_catalog, so that every other name comes qualified."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._types = {row[0]: row[1:] for row in session.query(queries.TYPES)}
        self._extensions = {(catalog, oid): rest for catalog, oid, *rest in session.query(queries.EXTENSION_MEMBERS)}
        self._references: defaultdict[tuple[str, int], list[tuple[str, int]]] = defaultdict(list)
        for catalog, oid, their_catalog, their_oid in session.query(queries.DEPENDENCIES):
            self._references[catalog, oid].append((their_catalog, their_oid))

    def base_type(self, oid: int, modifier: int) -> tuple[str, int]:
        """Looks through domains. The name is one of pg_catalog's, or "enum", or "other"."""
        if oid not in self._types:
            return "other", -1
        name, schema, _, kind, base, base_modifier, *_ = self._types[oid]
        if kind == "d":
            return self.base_type(base, base_modifier)
        return (name, modifier) if schema == "pg_catalog" else ("enum" if kind == "e" else "other", -1)

    def of_object(self, catalog: str, oid: int) -> Needs:
        return _together(self._of_reference(*reference) for reference in self._references.get((catalog, oid), ()))

    def of_type(self, oid: int) -> Needs:
        return self._of_reference("pg_type", oid)

    def definitions(self) -> dict[str, Json]:
        """The types that this database has, by name."""
        needs = (self.of_type(oid) for oid in self._types)
        return {need["name"]: need for found in needs for need in found or () if need["kind"] == "type"}

    def _of_reference(self, catalog: str, oid: int) -> Needs:
        if oid < queries.FIRST_USER_OID:
            return []
        if (catalog, oid) in self._extensions:
            name, schema = self._extensions[catalog, oid]
            quote = self._session.quote
            sql = f"CREATE EXTENSION IF NOT EXISTS {quote(name)} SCHEMA {quote(schema)} CASCADE"
            return [{"kind": "extension", "name": name, "schema": schema, "sql": sql}]
        return self._of_user_type(oid) if catalog == "pg_type" and oid in self._types else None

    def _of_user_type(self, oid: int) -> Needs:
        _, schema, name, kind, _, _, element, body, fields, checks = self._types[oid]
        if element:
            return self.of_type(element)
        if kind == "m":  # A multirange comes with its range.
            return self.of_object("pg_type", oid)
        if body is None:
            return None
        references = [(catalog, other) for catalog, other in self._references.get(("pg_type", oid), ()) if other != oid]
        parts = [*(self._of_reference(*reference) for reference in references), *map(self.of_type, fields)]
        lost = []
        for check_oid, check_name, check in checks:
            others = [
                reference for reference in self._references.get(("pg_constraint", check_oid), ()) if reference[1] != oid
            ]
            needs = _together(self._of_reference(*reference) for reference in others)
            if needs is None:
                lost.append(f"the check {check_name} of the domain {name}")
            else:
                parts.append(needs)
                body += f" CONSTRAINT {check_name} {check.removesuffix(' NOT VALID')}"
        sql = f"CREATE {'DOMAIN' if kind == 'd' else 'TYPE'} {name} AS {body}"
        return _together([*parts, [{"kind": "type", "name": name, "schema": schema, "sql": sql, "lost": lost}]])


def _together(parts: Iterable[Needs]) -> Needs:
    needs: list[Json] = []
    for part in parts:
        if part is None:
            return None
        needs += part
    return needs
