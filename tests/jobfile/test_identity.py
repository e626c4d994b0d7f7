from tailrace.jobfile.urls import job_between

SOURCE, TARGET = "postgresql://me:first-pw@127.0.0.1/shop", "sqlite:///copy.db"
JOB = "env: {job.name: same}\nsource:\n  url: postgresql://127.0.0.1/shop\n  password: ${a}${b:}\n  table_path: ${t}"


def test_credentials_mode_and_speed_do_not_name_a_sync():
    settings = {"rate": 5, "parallelism": 3, "cursor": "id"}
    other = job_between(
        "postgres://you@localhost:5432/shop", "sqlite:///./copy.db", tables=["b", "a"], replace=True, settings=settings
    )
    assert other.name == job_between(SOURCE, TARGET, tables=["a", "b"]).name


def test_places_and_tables_name_a_sync():
    jobs = [
        job_between(SOURCE, TARGET),
        job_between(SOURCE, TARGET, tables="a"),
        job_between(SOURCE.replace("/shop", ":5433/shop"), TARGET),
        job_between(SOURCE, "sqlite:///other/copy.db"),
        job_between(TARGET, SOURCE),
    ]
    assert len({job.name for job in jobs}) == len(jobs)


def test_a_job_file_is_known_by_its_path_and_variables(load):
    jobs = [
        load(JOB, a="first-pw", t="x"),
        load(JOB, a="first-pw", t="y"),
        load(JOB, "other.yaml", a="first-pw", t="x"),
    ]
    assert len({job.name for job in jobs}) == len(jobs)


def test_no_part_of_a_password_names_a_job_file_or_is_stored(load):
    # The second password is also the table's name.
    first, second = (
        load(JOB, a="left-half", b="right-half", t="ledgers", unused="x"),
        load(JOB, a="ledgers", t="ledgers"),
    )
    assert first.name == second.name
    assert first.recipe["variables"] == second.recipe["variables"] == {"t": "ledgers"}
