"""Lets a load pass the foreign keys that existing target tables already have."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

from tailrace.connectors.sql.design import add_foreign_key
from tailrace.model.tables import ForeignKey, TableId
from tailrace.model.work import Destination

if TYPE_CHECKING:
    from tailrace.connectors.sql.sink import SqlSink


def in_foreign_key_order(sink: SqlSink[Any], destinations: list[Destination]) -> list[Destination]:
    """Parents load before their children. A foreign key in a cycle is dropped for the load and added again."""
    sources: defaultdict[TableId, list[TableId]] = defaultdict(list)
    for destination in destinations:
        sources[destination.table.id].append(destination.source)
    keys = {each.table.id: sink.foreign_keys_of(each.table) for each in destinations if "create" not in each.details}
    parents = {child: {key.parent for _, key in found if key.parent in sources} for child, found in keys.items()}
    while cycle := _find_cycle(parents):
        parents[cycle[1]].remove(cycle[0])

    def ordered(destination: Destination) -> Destination:
        id = destination.table.id
        if id not in keys:
            return destination
        waits_for = tuple(source for parent in parents[id] for source in sources[parent])
        suspended = [(owner, key) for owner, key in keys[id] if key.parent in sources and key.parent not in parents[id]]
        return _suspending(sink, replace(destination, waits_for=waits_for), suspended)

    return list(map(ordered, destinations))


def _suspending(sink: SqlSink[Any], destination: Destination, keys: list[tuple[TableId, ForeignKey]]) -> Destination:
    if not keys:
        return destination
    details = {
        "suspend": [sink.drop_foreign_key(owner, key) for owner, key in keys],
        "foreign_keys": [add_foreign_key(sink.session, owner, key) for owner, key in keys],
    }
    names = ", ".join(key.name for _, key in keys)
    note = f"{destination.table.id}: {names} forms a cycle, so it is dropped until the load ends."
    return replace(destination, details=destination.details | details, notes=(*destination.notes, note))


def _find_cycle(parents: dict[TableId, set[TableId]]) -> list[TableId]:
    """Each table in the result is a parent of the next."""
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        return error.args[1]
    return []
