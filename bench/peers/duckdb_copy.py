"""DuckDB with its PostgreSQL and MySQL extensions. Runs in DuckDB's own environment."""

from importlib.resources import files
from pathlib import Path

import duckdb

from bench.peers.protocol import ADD_KEY, Endpoint, Job, read_job, report_started


def start(job: Job) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            # The extensions come from their Python packages, never from the network.
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "preserve_insertion_order": False,
            "threads": job.cores,
        }
    )
    connection.execute("SET enable_progress_bar = false")
    for kind in {"postgres", job.source.kind}:
        package = Path(str(files(f"duckdb_extension_{kind}_scanner")))
        connection.load_extension(str(next(package.rglob(f"{kind}_scanner.duckdb_extension"))))
    if job.source.kind == "mysql":
        connection.execute("SET mysql_tinyint1_as_boolean = false")
    return connection


def attach(connection: duckdb.DuckDBPyConnection, endpoint: Endpoint, alias: str) -> None:
    address = f"host={endpoint.host} port={endpoint.port} user={endpoint.user} password={endpoint.password}"
    rest = f"dbname={endpoint.database}" if endpoint.kind == "postgres" else f"db={endpoint.database} ssl_mode=disabled"
    connection.execute(f"ATTACH '{address} {rest}' AS {alias} (TYPE {endpoint.kind})")


def main() -> None:
    job = read_job()
    connection = start(job)
    report_started()
    attach(connection, job.source, "source")
    if isinstance(job.target, str):
        connection.execute("COPY source.orders TO ? (FORMAT parquet, PER_THREAD_OUTPUT)", [job.target])
    else:
        attach(connection, job.target, "target")
        connection.execute("CALL postgres_execute('target', ?)", [job.create_table])
        connection.execute("CALL pg_clear_cache()")
        connection.execute("INSERT INTO target.orders SELECT * FROM source.orders")
        connection.execute("CALL postgres_execute('target', ?)", [ADD_KEY])


if __name__ == "__main__":
    main()
