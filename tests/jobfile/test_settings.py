import pytest

from tailrace import UsageError
from tailrace.jobfile.loading import load_job
from tailrace.jobfile.urls import job_between
from tailrace.jobfile.variables import Variables
from tests.support import job_file


def test_a_bad_flag_is_named_as_it_was_typed(tmp_path):
    with pytest.raises(UsageError, match="--rate: "):
        job_between("sqlite:///a.db", "sqlite:///b.db", settings={"rate": -1})
    with pytest.raises(UsageError, match="--chunk-rows: "):
        load_job(job_file(tmp_path, {"url": "sqlite:///a.db"}, {"url": "sqlite:///b.db"}), {}, None, {"chunk_rows": 0})


def test_a_dash_is_a_part_of_a_default():
    assert Variables({}).fill("${no.such.variable:-1} ${no.such.variable:-x}") == "-1 -x"
