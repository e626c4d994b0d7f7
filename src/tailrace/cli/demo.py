"""`tailrace demo`: a real copy and its verification, on nothing but embedded defaults."""

import sqlite3
import tempfile
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from tailrace.cli.output import say, show
from tailrace.cli.progress import effort, showing_progress
from tailrace.cli.verifying import describe
from tailrace.engine.runner import JobRunner
from tailrace.engine.runs import FINISHED
from tailrace.jobfile.urls import job_between
from tailrace.state.metadata import Metadata
from tailrace.verification.verifier import Verifier

_SHOP = """
    CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, city VARCHAR(40), joined DATE);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, total NUMERIC(10,2), placed DATETIME);
    CREATE TABLE page_views (path TEXT, customer_id INTEGER);
    CREATE TEMP TABLE numbers AS
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200000) SELECT i FROM n;
    INSERT INTO customers
        SELECT i, 'Customer ' || i, CASE i % 4 WHEN 0 THEN 'Zürich' WHEN 1 THEN '東京' WHEN 2 THEN '' END,
            date('2020-01-01', '+' || (i % 2000) || ' days')
        FROM numbers WHERE i <= 5000;
    INSERT INTO orders
        SELECT i, i * 7 % 5000 + 1, i * 37 % 100000 / 100.0, datetime('2025-01-01', '+' || i || ' minutes')
        FROM numbers;
    INSERT INTO page_views SELECT '/product/' || (i % 50), nullif(i % 7, 0) FROM numbers WHERE i <= 20000;
"""


def demo(arguments: Namespace) -> int:
    folder = Path(tempfile.mkdtemp(prefix="tailrace-demo-"))
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript(_SHOP)
    source, target = f"sqlite:///{folder / 'shop.db'}", f"{folder / 'lake'}?format=parquet"
    job = job_between(source, target)
    say(f"$ tailrace sync {source} '{target}'")
    runner = JobRunner(job, started=arguments.started)
    with showing_progress(runner.report):
        copied = runner.run()
    with closing(Metadata()) as metadata:
        metadata.forget(job.name)
    if copied.status != FINISHED:
        raise KeyboardInterrupt
    say(f"Copied {effort(copied)}.\n")
    say(f"$ tailrace verify {source} '{target}'")
    verified = Verifier(job).run()
    show(describe(verified))
    say(f"The database and the Parquet files are in {folder}")
    return 0 if verified.equal else 1
