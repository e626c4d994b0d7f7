"""Two `psql | psql` pipes of binary COPY, each carrying half of the table's pages."""

import os
import subprocess
import sys
from typing import IO

from bench.peers.protocol import ADD_KEY, Endpoint, read_job, report_started


def psql(endpoint: Endpoint, sql: str, stdin: IO[bytes] | None = None) -> subprocess.Popen[bytes]:
    command = [*endpoint.client, "--tuples-only", "--command", sql]
    environment = {**os.environ, "PGPASSWORD": endpoint.password}
    return subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, env=environment)


def finish(process: subprocess.Popen[bytes]) -> bytes:
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(process.returncode)
    return output


def main() -> None:
    job = read_job()
    assert isinstance(job.target, Endpoint)
    report_started()
    finish(psql(job.target, job.create_table))
    # Ranges of pages are cheaper to read than ranges of keys.
    middle = int(finish(psql(job.source, "SELECT pg_relation_size('orders') / current_setting('block_size')::int / 2")))
    pipes = []
    for half in (f"ctid < '({middle},0)'", f"ctid >= '({middle},0)'"):
        reader = psql(job.source, f"COPY (SELECT * FROM orders WHERE {half}) TO STDOUT (FORMAT binary)")
        pipes.append((reader, psql(job.target, "COPY orders FROM STDIN (FORMAT binary)", reader.stdout)))
    for reader, writer in pipes:
        finish(writer)
        finish(reader)
    finish(psql(job.target, ADD_KEY))


if __name__ == "__main__":
    main()
