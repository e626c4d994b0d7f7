"""Picks the cheapest route through Spark that gives a table's exact rows."""

from dataclasses import replace

from tailrace.jobfile.job import Env, Route
from tailrace.model.abilities import RawSink, RawSource
from tailrace.model.connectors import Sink, Source
from tailrace.model.errors import Problem, UsageError
from tailrace.model.tables import Table
from tailrace.model.work import Destination, WriteMode


def columns_to_read(table: Table, destination: Destination) -> Table:
    return replace(table, columns=tuple(map(table.column, destination.source_columns)))


def choose_route(env: Env, source: Source, table: Table, sink: Sink, destination: Destination) -> tuple[Route, str]:
    """The route, and the reason for it."""
    obstacle = _why_not_raw(env, source, table, sink, destination)
    if env.route is Route.RAW and obstacle:
        what = f"{table.id} cannot take the raw route: {obstacle}."
        raise UsageError(Problem("plan.route", what, "Leave the route to the optimizer."))
    if env.route is not Route.AUTO:
        return env.route, "forced"
    return (Route.FUSED, obstacle) if obstacle else (Route.RAW, "the same types on both sides")


def _why_not_raw(env: Env, source: Source, table: Table, sink: Sink, destination: Destination) -> str | None:
    if not isinstance(source, RawSource) or not isinstance(sink, RawSink) or table.dialect != destination.table.dialect:
        return "the stores share no bulk format"
    if destination.mode is WriteMode.UPSERT:
        return "rows are upserted"
    if env.rows_per_second:
        return "a rate limit counts rows"
    format = source.raw_format(columns_to_read(table, destination))
    if format is None or format != sink.raw_format(destination.table):
        return "a type differs or has no portable bulk form"
    return None
