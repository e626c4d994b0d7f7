"""SeaTunnel's Jdbc connector. The URL picks the built-in connector that does the work."""

from tailrace.connectors.registry import connector_named
from tailrace.connectors.sql.options import ConnectionOptions, SqlSinkOptions, SqlSourceOptions, options_from_url
from tailrace.model.connectors import Connector, Sink, Source
from tailrace.model.errors import Problem, UsageError

_DIALECTS = {"postgresql": "Postgres", "postgres": "Postgres", "mysql": "MySQL", "mariadb": "MySQL", "sqlite": "SQLite"}


def _dialect(options: ConnectionOptions) -> Connector:
    scheme = options.url.get_secret_value().lower().removeprefix("jdbc:").partition(":")[0]
    if scheme not in _DIALECTS:
        fix = "Jdbc handles PostgreSQL, MySQL, MariaDB and SQLite."
        raise UsageError(Problem("jdbc.dialect", f"There is no dialect for jdbc:{scheme[:20]}: URLs.", fix))
    return connector_named(_DIALECTS[scheme])


def _source(options: SqlSourceOptions) -> Source:
    return _dialect(options).open_source(options)


def _sink(options: SqlSinkOptions) -> Sink:
    return _dialect(options).open_sink(options)


CONNECTOR = Connector(
    name="Jdbc",
    summary="PostgreSQL, MySQL, MariaDB or SQLite, by a jdbc: URL. It needs no driver jar.",
    guarantee="That of the Postgres, MySQL or SQLite connector.",
    options_from_url=options_from_url,
    source_options=SqlSourceOptions,
    source=_source,
    sink_options=SqlSinkOptions,
    sink=_sink,
)
