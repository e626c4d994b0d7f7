"""What a column, default, check or index needs in another database: types, extensions and collations.

A *need* is plain JSON, since it is saved with the table: ``{"kind", "name", "schema", "sql"}``.
"""

from collections import defaultdict
from collections.abc import Iterable

from tailrace.connectors.sql.session import Session
from tailrace.model.tables import Json

Needs = list[Json] | None
"""In the order of creation. None if something cannot be created, such as one of the user's functions."""

_FIRST_USER_OID = 16384
_TYPES = f"""
    SELECT t.oid, t.typname, n.nspname, format_type(t.oid, NULL), t.typtype, t.typbasetype, t.typtypmod,
        CASE WHEN t.typcategory = 'A' AND t.typtype = 'b' THEN t.typelem ELSE 0 END,
        CASE t.typtype
            WHEN 'e' THEN (SELECT 'ENUM (' || coalesce(string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder), '') || ')'
                           FROM pg_enum WHERE enumtypid = t.oid)
            WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod)
                || coalesce((SELECT ' COLLATE ' || quote_ident(collname) FROM pg_collation c, pg_type b
                             WHERE c.oid = t.typcollation AND b.oid = t.typbasetype AND b.typcollation <> c.oid), '')
                || coalesce(' DEFAULT ' || pg_get_expr(t.typdefaultbin, 0), '')
                || CASE WHEN t.typnotnull THEN ' NOT NULL' ELSE '' END
            WHEN 'c' THEN (SELECT '(' || coalesce(string_agg(quote_ident(attname) || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum), '') || ')'
                           FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)
            WHEN 'r' THEN (SELECT 'RANGE (SUBTYPE = ' || format_type(rngsubtype, NULL) || ')' FROM pg_range WHERE rngtypid = t.oid)
        END,
        ARRAY(SELECT atttypid::bigint FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped),
        (SELECT coalesce(json_agg(json_build_array(oid::bigint, quote_ident(conname), pg_get_constraintdef(oid)) ORDER BY conname), '[]')
         FROM pg_constraint WHERE contypid = t.oid AND contype = 'c')
    FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
    LEFT JOIN pg_type e ON e.oid = t.typelem
    LEFT JOIN pg_class r ON r.oid = coalesce(nullif(t.typrelid, 0), e.typrelid)
    WHERE t.oid >= {_FIRST_USER_OID} AND (r.oid IS NULL OR r.relkind = 'c')
    UNION ALL SELECT oid, typname, 'pg_catalog', '', 'b', 0, -1, 0, NULL, '{{}}', '[]' FROM pg_type WHERE oid < {_FIRST_USER_OID}
"""
_DEPENDENCIES = f"""
    SELECT classid::regclass::text, objid, refclassid::regclass::text, refobjid FROM pg_depend
    WHERE refobjid >= {_FIRST_USER_OID} AND deptype IN ('n', 'i') AND objsubid = 0
        AND classid::regclass::text IN ('pg_attrdef', 'pg_constraint', 'pg_class', 'pg_type')
        AND refclassid::regclass::text NOT IN ('pg_class', 'pg_namespace', 'pg_constraint')
"""
_EXTENSION_MEMBERS = """
    SELECT d.classid::regclass::text, d.objid, e.extname, n.nspname
    FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid JOIN pg_namespace n ON n.oid = e.extnamespace
    WHERE d.deptype = 'e' AND d.refclassid = 'pg_extension'::regclass
"""


class Dependencies:
    """Read with the search path set to pg_catalog, so that every other name comes qualified."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._types = {row[0]: row[1:] for row in session.query(_TYPES)}
        self._extensions = {(catalog, oid): rest for catalog, oid, *rest in session.query(_EXTENSION_MEMBERS)}
        self._references: defaultdict[tuple[str, int], list[tuple[str, int]]] = defaultdict(list)
        for catalog, oid, their_catalog, their_oid in session.query(_DEPENDENCIES):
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
        if oid < _FIRST_USER_OID:
            return []
        if (catalog, oid) in self._extensions:
            name, schema = self._extensions[catalog, oid]
            sql = f"CREATE EXTENSION IF NOT EXISTS {self._session.quote(name)} SCHEMA {self._session.quote(schema)} CASCADE"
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
