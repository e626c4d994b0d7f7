"""Decides, without writing, where each table goes in a database and which statements that takes.

`Destination.details` holds lists of statements (``create``, ``constraints``, ``indexes``, ``foreign_keys``,
``suspend``, ``sequences``) and the flags ``drop`` and ``truncate``. The user's own SQL may hold a secret, so
``custom_sql`` has only the names that fill its placeholders.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tailrace.connectors.sql.design import Blueprint, Design, with_names
from tailrace.connectors.sql.ordering import in_foreign_key_order
from tailrace.connectors.sql.statements import placeholder_names
from tailrace.connectors.targets import (
    SaveActions,
    fill_names,
    fill_placeholders,
    name_clashes,
    refuse_plan,
    save_actions,
    with_text_columns,
)
from tailrace.model.connectors import SinkRequest
from tailrace.model.errors import Problem, TailraceError, refuse
from tailrace.model.options import DataSaveMode
from tailrace.model.tables import Column, Table, TableId
from tailrace.model.types import Kind
from tailrace.model.work import Destination, WriteMode

if TYPE_CHECKING:
    from tailrace.connectors.sql.sink import SqlSink

_FAMILIES = (
    {Kind.BOOLEAN, Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL},
    {Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT},
    {Kind.ARRAY, Kind.JSON},
)


def matching_column(target: Table, name: str) -> Column | None:
    """The column of that name, or else the only one that differs just in case."""
    if name in target.column_names:
        return target.column(name)
    alike = [column for column in target.columns if column.name.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


class Planner:
    def __init__(self, sink: SqlSink[Any], request: SinkRequest) -> None:
        self._sink = sink
        self._options = sink.options
        self._request = request
        self._targets = {table.id: sink.target_id(table) for table in request.tables}
        self._writers = Counter(self._targets.values())
        self._existing = sink.existing_tables(list(self._writers))
        self._designed: set[TableId] = set()
        self._problems: list[Problem] = []

    def plan(self) -> list[Destination]:
        if self._options.table is None:
            folded = ((str(source), self._sink.fold_table(target.path)) for source, target in self._targets.items())
            refuse(name_clashes(folded, "tables"))
        destinations = []
        for table in self._request.tables:
            try:
                destinations.append(self._destination(table))
            except TailraceError as error:
                if type(error) is not TailraceError:
                    raise
                self._problems += error.problems
        self._problems += self._sink.obstacles(destinations)
        refuse_plan(self._problems)
        return in_foreign_key_order(self._sink, destinations) if self._sink.enforces_foreign_keys else destinations

    def _destination(self, source: Table) -> Destination:
        id = self._targets[source.id]
        existing = self._existing.get(id)
        actions = save_actions(
            self._options, self._request, str(id), exists=existing is not None, has_rows=lambda: self._sink.has_rows(id)
        )
        key = self._key(source)
        alone = self._writers[id] == 1 and not self._request.shared
        unique = not source.details.get("derived") and any(set(known) <= set(key) for known in source.unique_keys)
        owned = actions.starts_empty and alone
        upserts = self._options.enable_upsert and not self._options.support_upsert_by_insert_only
        if self._request.incremental and not (key and upserts):
            what = f"{source.id} has no key to upsert by, so rows that --cursor reads again would be doubled."
            fix = "Add a primary key, or use --cursor-lookback 0 to append only rows above the last cursor value."
            raise TailraceError(Problem("cursor.no-key", what, fix))
        mode = WriteMode.UPSERT if key and upserts and not (owned and unique) else WriteMode.APPEND
        if existing is None or actions.create:
            destination = self._created(source, id, key, mode is WriteMode.APPEND and alone)
        else:
            destination = self._reused(source, existing)
        names = dict(zip(destination.source_columns, destination.table.column_names, strict=True))
        if mode is WriteMode.UPSERT and not set(key) <= set(names):
            what = f"The key of {id} has a generated column, so rows cannot be upserted by it."
            raise TailraceError(Problem("target.key", what, "Name other columns in primary_keys."))
        return replace(
            destination,
            mode=mode,
            key=tuple(names[name] for name in key) if mode is WriteMode.UPSERT else (),
            owned=owned,
            ordered=mode is WriteMode.UPSERT and not unique,
            details={**destination.details, **self._preparation(source, actions)},
        )

    def _preparation(self, source: Table, actions: SaveActions) -> dict[str, Any]:
        custom = self._options.data_save_mode is DataSaveMode.CUSTOM_PROCESSING and not self._request.continuing
        names = placeholder_names(source) if custom else None
        return {"drop": actions.drop, "truncate": actions.truncate, "custom_sql": names}

    def _key(self, source: Table) -> tuple[str, ...]:
        named = fill_names(self._options.primary_keys, source)
        if not named:
            return source.row_key
        columns = [matching_column(source, fill_placeholders(name, source)) for name in named]
        refuse(
            Problem("target.key", f"primary_keys names {name}, which is not a column of {source.id}.")
            for name, column in zip(named, columns, strict=True)
            if column is None
        )
        return tuple(column.name for column in columns if column)

    def _created(self, source: Table, id: TableId, key: tuple[str, ...], key_can_wait: bool) -> Destination:
        primary_key = key if self._options.primary_keys and key else source.primary_key
        columns = (
            replace(column, nullable=column.nullable and column.name not in primary_key) for column in source.columns
        )
        keyed = with_text_columns(replace(source, columns=tuple(columns), primary_key=primary_key), self._options)
        wanted = with_names(keyed, self._options.field_ide.apply)
        folded = map(self._sink.fold_column, wanted.column_names)
        refuse(name_clashes(zip(source.column_names, folded, strict=True), f"columns of {source.id}"))
        design = self._sink.design(Blueprint(wanted, id, key_can_wait, self._targets))
        refuse(design.problems)
        if id in self._designed:  # Another table of a union brings the indexes and constraints.
            design = Design(design.table, design.create)
        self._designed.add(id)
        if wanted is not keyed:
            design.left_out.append("any check, computed column or partitioning, because field_ide renames columns")
        written = [
            pair for pair in zip(source.column_names, design.table.columns, strict=True) if not pair[1].generated
        ]
        table = replace(design.table, columns=tuple(column for _, column in written))
        return Destination(
            source.id,
            table,
            tuple(name for name, _ in written),
            details={
                "create": design.create,
                "constraints": design.constraints,
                "indexes": design.indexes,
                "foreign_keys": design.foreign_keys,
                "sequences": self._sink.move_sequences(table, wanted),
            },
            notes=(f"{source.id}: not carried over: {'; '.join(design.left_out)}.",) if design.left_out else (),
        )

    def _reused(self, source: Table, target: Table) -> Destination:
        wanted = with_text_columns(source, self._options)
        matches = [matching_column(target, self._options.field_ide.apply(name)) for name in source.column_names]
        pairs = [(column, match) for column, match in zip(wanted.columns, matches, strict=True) if match]
        refuse([*self._mismatches(source, target, matches), *self._incompatible(source, target, pairs)])
        written = [(column, match) for column, match in pairs if not match.generated]
        table = replace(target, columns=tuple(match for _, match in written))
        return Destination(
            source.id,
            table,
            tuple(column.name for column, _ in written),
            details={"sequences": self._sink.move_sequences(table, source)},
            notes=self._sink.cautions(target),
        )

    def _mismatches(self, source: Table, target: Table, matches: list[Column | None]) -> Iterator[Problem]:
        fix = "Change the target table, or drop it so that it is created anew."
        filled = [(name, match.name) for name, match in zip(source.column_names, matches, strict=True) if match]
        yield from name_clashes(filled, f"columns of {source.id}")
        for name, match in zip(source.column_names, matches, strict=True):
            if match is None:
                yield Problem("target.missing-column", f"The target {target.id} has no column {name}.", fix)
        for column in target.columns:
            fills_itself = column.nullable or column.default is not None or column.generated or column.auto_increment
            if column not in matches and not fills_itself:
                what = f"The target column {target.id}.{column.name} needs a value, and {source.id} has no such column."
                yield Problem("target.extra-column", what, fix)

    def _incompatible(self, source: Table, target: Table, pairs: list[tuple[Column, Column]]) -> Iterator[Problem]:
        """Narrower types pass here: each value is checked as it is written."""
        for column, match in pairs:
            kinds = {column.type.kind, match.type.kind}
            through_text = Kind.STRING in kinds and Kind.BINARY not in kinds
            if len(kinds) > 1 and not through_text and not any(kinds <= family for family in _FAMILIES):
                yield Problem(
                    "target.type",
                    f"{source.id}.{column.name} is {column.native or column.type}, "
                    f"which the target column {target.id}.{match.name} ({match.native}) cannot hold.",
                    "Change the target column's type, or drop the table so that it is created anew.",
                )
