from collections import Counter

import pytest

from tailrace import TailraceError
from tests.support import contents, postgres_definitions, texts

SCHEMA = """
    CREATE EXTENSION pg_trgm; CREATE SCHEMA "Sales Dept";
    CREATE TABLE "Sales Dept"."Order" (
        "select" serial PRIMARY KEY, "a.b" text COLLATE "en-US-x-icu" NOT NULL DEFAULT 'it''s 100%',
        "x y" int CHECK ("x y" > 0), "p%s" int GENERATED ALWAYS AS ("x y" * 2) STORED, "q""uote" int4range,
        "Id" int UNIQUE DEFERRABLE, id bigint GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 5),
        boss int REFERENCES "Sales Dept"."Order" ON DELETE SET NULL, EXCLUDE USING gist ("q""uote" WITH &&));
    CREATE INDEX "odd ) index" ON "Sales Dept"."Order" (lower("a.b") DESC) INCLUDE (boss) WHERE boss > 0;
    CREATE INDEX trigrams ON "Sales Dept"."Order" USING gin ("a.b" gin_trgm_ops);
    COMMENT ON COLUMN "Sales Dept"."Order"."x y" IS 'it''s a comment';
    CREATE TABLE lines (id int, "order (" int, day date, PRIMARY KEY (id, day),
        FOREIGN KEY ("order (") REFERENCES "Sales Dept"."Order" ON DELETE CASCADE DEFERRABLE) PARTITION BY RANGE (day);
    CREATE INDEX by_order ON lines ("order (");
    CREATE TABLE lines_old PARTITION OF lines FOR VALUES FROM (MINVALUE) TO ('2030-01-01') PARTITION BY HASH (id);
    CREATE TABLE lines_old_0 PARTITION OF lines_old FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE TABLE lines_rest PARTITION OF lines DEFAULT;
    CREATE INDEX only_here ON lines_rest (day);
    INSERT INTO "Sales Dept"."Order" ("x y", boss) SELECT i, 50 FROM generate_series(1, 50) i;
    INSERT INTO lines SELECT i, i, date '2029-12-01' + i FROM generate_series(1, 50) i;
    ALTER TABLE lines ADD CONSTRAINT late CHECK (id > 1000) NOT VALID;
"""
TABLES = ['"Sales Dept"."Order"', "lines", "lines_old_0", "lines_rest"]


@pytest.fixture
def pair(postgres):
    return postgres(), postgres()


def test_out_3_awkward_names_and_every_part_of_a_definition_come_over(pair, copy):
    source, target = pair
    source.execute(SCHEMA)

    notes = copy(source, target, split_rows=7)

    assert not notes
    assert postgres_definitions(target) == postgres_definitions(source)
    assert all(texts(target, table) == texts(source, table) for table in TABLES)


@pytest.mark.parametrize("mode", [{"data_save_mode": "DROP_DATA"}, {"schema_save_mode": "RECREATE_SCHEMA"}, {}])
def test_a_second_copy_loads_through_foreign_keys_and_cycles(pair, copy, mode):
    source, target = pair
    source.execute(f"{SCHEMA}; ALTER TABLE lines DROP CONSTRAINT late")
    copy(source, target)
    source.execute('UPDATE "Sales Dept"."Order" SET "x y" = 7, boss = 49')

    copy(source, target, split_rows=7, **mode)

    assert postgres_definitions(target) == postgres_definitions(source)
    assert all(texts(target, table) == texts(source, table) for table in TABLES)


@pytest.mark.parametrize("existing", [False, True])
@pytest.mark.parametrize("counter", ["serial", "int GENERATED ALWAYS AS IDENTITY"])
def test_out_4_ids_are_kept_and_new_ones_start_past_them(pair, copy, counter, existing):
    source, target = pair
    create = f"CREATE TABLE t (id {counter} PRIMARY KEY, v int)"
    source.execute(f"{create}; INSERT INTO t OVERRIDING SYSTEM VALUE SELECT i, 0 FROM generate_series(1, 50) i")
    if existing:
        target.execute(create)

    copy(source, target)
    source.execute("UPDATE t SET v = 1 WHERE id = 7")
    copy(source, target)

    assert contents(target, "t") == contents(source, "t")
    assert target.query("INSERT INTO t (v) VALUES (0) RETURNING id") == [(51,)]


def test_a_sequence_moves_past_ids_that_the_source_has_used_up(pair, copy):
    source, target = pair
    source.execute(
        "CREATE TABLE t (id serial); INSERT INTO t SELECT FROM generate_series(1, 9); DELETE FROM t WHERE id > 2"
    )

    copy(source, target, table="renamed")

    assert target.query("INSERT INTO renamed DEFAULT VALUES RETURNING id") == [(10,)]


def test_what_needs_the_users_functions_is_left_out_and_named(pair, copy):
    source, target = pair
    source.execute(
        "CREATE FUNCTION one(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';"
        "CREATE DOMAIN checked AS int CONSTRAINT by_function CHECK (one(VALUE) = 1);"
        "CREATE TABLE t (a int DEFAULT one(0) CONSTRAINT c CHECK (one(a) = 1),"
        " b int GENERATED ALWAYS AS (one(a)) STORED, d checked);"
        "CREATE INDEX i ON t (one(a)); INSERT INTO t (d) VALUES (3)"
    )

    notes = copy(source, target)

    assert contents(target, "t") == Counter([(1, 1, 3)])
    for part in ("the default of a", "the expression of b", "the check c", "the index i", "the check by_function"):
        assert part in notes


def test_a_type_that_the_target_defines_differently_is_refused(pair, copy):
    source, target = pair
    source.execute("CREATE DOMAIN price AS numeric(5,2); CREATE TABLE t AS SELECT 1.25::price AS v")
    target.execute("CREATE DOMAIN price AS numeric(5,0)")

    with pytest.raises(TailraceError, match=r"t\.v has the type public\.price"):
        copy(source, target)
    copy(source, target, text_columns="t.v")

    assert contents(target, "t") == Counter([("1.25",)])


def test_inheriting_tables_are_copied_once_each(pair, copy):
    source, target = pair
    source.execute(
        "CREATE TABLE parent AS SELECT 1 AS a; CREATE TABLE child () INHERITS (parent); INSERT INTO child VALUES (2)"
    )

    copy(source, target)

    assert (contents(target, "parent"), contents(target, "child")) == (Counter([(1,)]), Counter([(2,)]))


def test_a_table_that_an_outside_table_refers_to_is_not_emptied(pair, copy):
    source, target = pair
    source.execute("CREATE TABLE t (id int PRIMARY KEY)")
    target.execute(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE theirs (id int REFERENCES t); INSERT INTO t VALUES (1)"
    )

    with pytest.raises(TailraceError, match="theirs refers to it"):
        copy(source, target, data_save_mode="DROP_DATA")

    assert contents(target, "t") == Counter([(1,)])
