"""What a resume, a new start or a drop does to targets that a run left half done."""

import pytest

import tailrace
from tailrace.engine.management import drop_job
from tailrace.engine.survey import StaleProgress
from tailrace.model.errors import TailraceError
from tests.support import KEYLESS, contents, crashing_at, jdbc, job_file, postgres_definitions

pytestmark = pytest.mark.usefixtures("spark")

SLOWLY = {"chunk_rows": 10, "parallelism": 1, "name": "copy"}
STAFF = "CREATE TABLE staff (id int PRIMARY KEY, boss int REFERENCES staff); CREATE INDEX by_boss ON staff (boss)"
# The first rows refer to the last, so the key does not hold for half a load.
STAFF_ROWS = "INSERT INTO staff SELECT i, 30 FROM generate_series(1, 30) i; ANALYZE staff"


@pytest.fixture
def source(postgres):
    database = postgres()
    database.execute(f"{STAFF}; {STAFF_ROWS}")
    return database


def interrupt(source, url):
    with crashing_at("after_commit"):
        tailrace.sync(source.url, url, **SLOWLY)


def test_a_table_that_appears_later_joins_its_target(postgres, tmp_path):
    source, target = postgres(), postgres()
    source.execute("CREATE TABLE part_1 AS SELECT 1 AS id; CREATE TABLE part_2 AS SELECT 2 AS id")
    reading = jdbc(source, table_path=r"part_\d", use_regex=True)
    job = job_file(tmp_path, [reading], [jdbc(target, table="whole", data_save_mode="DROP_DATA")], parallelism=1)
    with crashing_at("after_commit"):
        tailrace.run(job)
    source.execute("CREATE TABLE part_3 AS SELECT 3 AS id")

    tailrace.run(job)

    assert sorted(target.query("SELECT id FROM whole")) == [(1,), (2,), (3,)]


@pytest.mark.parametrize("exists", [False, True])
def test_starting_again_ends_with_every_key(source, postgres, exists):
    target = postgres()
    if exists:
        target.execute(STAFF)
    interrupt(source, target.url)
    for database in (source, *[target] * exists):
        database.execute("ALTER TABLE staff ADD note text")

    tailrace.sync(source.url, target.url, replace=True, **SLOWLY)

    assert postgres_definitions(target) == postgres_definitions(source)
    assert contents(target, "staff") == contents(source, "staff")


@pytest.mark.parametrize("exists", [False, True])
def test_a_drop_adds_the_keys_that_it_can_and_names_the_rest(source, postgres, monkeypatch, exists):
    target = postgres()
    if exists:
        target.execute(STAFF)
    interrupt(source, target.url)
    monkeypatch.setenv("PGPASSWORD", target.password)

    notes = drop_job("copy", {}, force=False)

    assert any('ADD CONSTRAINT "staff_boss_fkey"' in note for note in notes)
    assert len(target.query("SELECT FROM pg_indexes WHERE tablename = 'staff'")) == 2
    assert len(target.query("SELECT FROM pg_constraint WHERE contype = 'f'")) == exists


def test_a_foreign_key_that_does_not_hold_is_left_out(source, postgres, tmp_path):
    reading = jdbc(source, table_path="public.staff", where_condition="where id < 5")

    result = tailrace.run(job_file(tmp_path, [reading], [jdbc(postgres())]))

    assert any("verify --repair" in note and "FOREIGN KEY" in note for note in result.notes)


def test_a_repair_lets_a_suspended_key_come_back(source, postgres):
    target = postgres()
    target.execute(STAFF)
    with crashing_at("after_commit"):
        tailrace.sync(source.url, target.url, chunk_rows=10, parallelism=1)
    target.execute("UPDATE staff SET boss = 99")
    with pytest.raises(TailraceError, match="foreign key"):
        tailrace.sync(source.url, target.url)

    assert tailrace.verify(source.url, target.url, repair=True)
    assert tailrace.sync(source.url, target.url).status == "finished"


@pytest.mark.parametrize("verb", ["DROP", "TRUNCATE"])
def test_a_target_that_lost_its_rows_is_noticed(source, postgres, verb):
    target = postgres()
    interrupt(source, target.url)
    target.execute(f"{verb} TABLE staff")

    with pytest.raises(StaleProgress, match="dropped or emptied"):
        tailrace.sync(source.url, target.url, **SLOWLY)
    tailrace.sync(source.url, target.url, replace=True, **SLOWLY)

    assert contents(target, "staff") == contents(source, "staff")


def test_prepared_transactions_end_though_the_option_is_gone(postgres):
    source, target = postgres(), postgres()
    source.execute(KEYLESS)
    with crashing_at("after_write"):
        tailrace.sync(source.url, f"{target.url}?is_exactly_once=true", name="copy")

    tailrace.sync(source.url, target.url, name="copy", replace=True)

    assert not target.query("SELECT FROM pg_prepared_xacts WHERE database = current_database()")
    assert contents(target, "log") == contents(source, "log")
