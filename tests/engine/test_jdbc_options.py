"""SeaTunnel's Jdbc options, through job files."""

from collections import Counter
from decimal import Decimal

import pytest

import tailrace
from tests.support import contents, jdbc, job_file

pytestmark = pytest.mark.usefixtures("spark")


@pytest.fixture(params=["postgres", "mysql"])
def new_database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def source(new_database):
    database = new_database()
    database.execute(
        "CREATE TABLE items (id int PRIMARY KEY, name varchar(9), v int);"
        "CREATE TABLE tags (id int PRIMARY KEY, v int);"
        "INSERT INTO items VALUES (1, 'a%s', NULL), (2, 'b', 5), (3, 'b', 9); INSERT INTO tags VALUES (1, 1), (2, 2)"
    )
    return database


def path(database, table):
    return f"{database.name}.public.{table}" if database.server.kind == "postgres" else f"{database.name}.{table}"


def test_table_list_with_a_query_a_filter_and_placeholders(source, new_database, tmp_path):
    target = new_database()
    tables = [
        {"table_path": path(source, "items"), "query": "SELECT id, name FROM items;"},
        {"table_path": path(source, "tags")},
    ]
    sink = jdbc(target, generate_sink_sql=True, database=target.name, table="${table_name}_copy", tablePrefix="ods_")
    job = job_file(tmp_path, jdbc(source, table_list=tables, where_condition="where id > 1"), sink)

    for _ in range(2):
        tailrace.run(job)

    assert contents(target, "ods_items_copy") == Counter([(2, "b"), (3, "b")])
    assert contents(target, "ods_tags_copy") == Counter([(2, 2)])
    assert tailrace.verify(job)


def test_a_pattern_a_new_database_and_upper_case(source, new_database, tmp_path):
    target = new_database()
    created = target.server.database(f"{target.name}_new")
    reading = jdbc(source, table_list=[{"table_path": path(source, "t.*s"), "use_regex": True}])

    try:
        tailrace.run(job_file(tmp_path, reading, jdbc(target, database=created.name, field_ide="uppercase")))
        quote = '"' if target.server.kind == "postgres" else "`"
        assert contents(created, f"{quote}TAGS{quote}", f"{quote}ID{quote}, {quote}V{quote}") == contents(
            source, "tags"
        )
    finally:
        created.drop()


@pytest.mark.parametrize("prepared", [False, True])
def test_upserts_by_primary_keys_keep_the_last_row(source, new_database, tmp_path, prepared):
    target = new_database()
    target.execute("CREATE TABLE items (id int, name varchar(9) PRIMARY KEY, v int, kept int DEFAULT 0)")
    target.execute("INSERT INTO items VALUES (7, 'a%s', 7, 7), (8, 'other', 8, 8)")
    reading = jdbc(source, table_path=path(source, "items"), **{"split.size": 1})

    tailrace.run(job_file(tmp_path, reading, jdbc(target, primary_keys=["name"], is_exactly_once=prepared)))

    assert contents(target, "items") == Counter([(1, "a%s", None, 7), (3, "b", 9, 0), (8, "other", 8, 8)])


def test_without_upserts_a_duplicate_key_fails_and_changes_nothing(source, new_database, tmp_path):
    target = new_database()
    target.execute("CREATE TABLE tags (id int PRIMARY KEY, v int); INSERT INTO tags VALUES (2, -2)")

    with pytest.raises(tailrace.TailraceError, match=r"duplicate key|the same key"):
        tailrace.run(
            job_file(tmp_path, jdbc(source, table_path=path(source, "tags")), jdbc(target, enable_upsert=False))
        )

    assert contents(target, "tags") == Counter([(2, -2)])


@pytest.mark.parametrize("values", ["?, concat(?, '?:x%'), ?", ":id, concat(:name, '?:x%'), :v"])
def test_the_sinks_own_query_binds_by_position_or_name(source, new_database, tmp_path, values):
    target = new_database()
    target.execute("CREATE TABLE items_log (a int, b text, c decimal(5,1))")
    sink = jdbc(target, query=f"INSERT INTO ${{table_name}}_log VALUES ({values})")

    tailrace.run(job_file(tmp_path, jdbc(source, table_path=path(source, "items")), sink))

    assert contents(target, "items_log") == Counter(
        [(1, "a%s?:x%", None), (2, "b?:x%", Decimal(5)), (3, "b?:x%", Decimal(9))]
    )


def test_custom_sql_runs_once_in_each_run(source, new_database, tmp_path):
    target = new_database()
    target.execute("CREATE TABLE tags (id int PRIMARY KEY, v int); INSERT INTO tags VALUES (8, 0), (9, 0)")
    script = "DELETE FROM ${table_name} WHERE id = 8; UPDATE tags SET v = v + 1 WHERE id = 9"
    sink = jdbc(target, data_save_mode="custom_processing", custom_sql=script)
    job = job_file(tmp_path, jdbc(source, table_path=path(source, "tags")), sink)

    for _ in range(2):
        tailrace.run(job)

    assert contents(target, "tags") == Counter([(1, 1), (2, 2), (9, 2)])


@pytest.mark.parametrize("bounds", [{}, {"partition_lower_bound": 6, "partition_upper_bound": 8}])
def test_read_3_a_nullable_partition_column_loses_no_row(source, new_database, tmp_path, bounds):
    target = new_database()
    reading = jdbc(source, table_path=path(source, "items"), partition_column="v", partition_num=3, **bounds)

    tailrace.run(job_file(tmp_path, reading, jdbc(target)))

    assert contents(target, "items") == contents(source, "items")


def test_bounds_on_a_top_level_query_filter_as_in_seatunnel_and_say_so(source, new_database, tmp_path):
    target = new_database()
    bounds = {"partition_column": "v", "partition_lower_bound": 5, "partition_upper_bound": 8}

    result = tailrace.run(
        job_file(tmp_path, jdbc(source, query="SELECT * FROM items", **bounds), jdbc(target, table="t"))
    )

    assert contents(target, "t") == Counter([(2, "b", 5)])
    assert any("outside the partition bounds" in note for note in result.notes)
