"""Finds the tables that a repair's deletes could change and the repair could not put right."""

from collections.abc import Sequence
from contextlib import closing

from tailrace.model.abilities import Cascading
from tailrace.model.tables import TableId
from tailrace.verification.pairs import Pair, Side


def reached_outside(target: Side, pairs: Sequence[Pair]) -> list[TableId]:
    reader = target.reader
    if not isinstance(reader, Cascading):
        return []
    inside = [
        pair.target.table.id
        for pair in pairs
        if pair.target and not pair.unrepairable and pair.target.reader.location == reader.location
    ]
    with closing(reader):
        links = reader.cascades(inside)
    reached = {target.table.id}
    while more := {child for parent, child in links if parent in reached} - reached:
        reached |= more
    return sorted(reached.difference(inside), key=str)
