"""Refuses a target that the job also reads."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tailrace.model.abilities import Identified, Identity
from tailrace.model.connectors import Sink, Source
from tailrace.model.errors import Problem, UsageError
from tailrace.model.tables import Table, TableId
from tailrace.model.work import Destination


def refuse_overwriting(
    source: Source, tables: Mapping[TableId, Table], sink: Sink, destinations: Sequence[Destination]
) -> None:
    read, written = _identity(source), _identity(sink)
    same_store = source.location == sink.location or read.shares_tables_with(written)
    queries = [table.details["query"] for table in tables.values() if same_store and "query" in table.details]
    for destination in destinations:
        id, details = destination.table.id, destination.details
        emptied = details.get("drop") or details.get("truncate")
        if (
            (same_store and id in tables)
            or (emptied and any(_names(query, id, read) for query in queries))
            or _overlap(source.location, details.get("path"))
        ):
            what = f"{id} in {sink.location} is both read and written by this job."
            raise UsageError(Problem("target.is-source", what, "Choose another target."))


def _identity(store: Source | Sink) -> Identity:
    return (store.identity() if isinstance(store, Identified) else None) or Identity(store.location)


def _names(query: str, id: TableId, reader: Identity) -> bool:
    """Goes by the query's text, so it does not see through a view."""
    if id.schema and id.database != reader.database:
        return False
    at_hand = id.schema in reader.schemas if id.schema else id.database == reader.database
    qualifier = rf"(?:\w+\.)?{re.escape(id.schema or id.database or 'main')}\s*\.\s*"
    pattern = rf"(?:\b(?:from|join|table|only)\b|[,(])\s*(?:{qualifier}){'?' * at_hand}{re.escape(id.name)}(?![\w$.])"
    return re.search(pattern, re.sub(r'["`\[\]]', " ", query).replace(" .", "."), re.IGNORECASE) is not None


def _overlap(read: str, written: str | None) -> bool:
    """Whether two local paths are the same, or one holds the other."""
    if written is None or not Path(read).is_absolute():
        return False
    target = Path(written).resolve()
    return target.is_relative_to(read) or Path(read).is_relative_to(target)
