import re
from pathlib import Path

import pytest

from devtools import option_reference
from tailrace.cli.reference import connector_page
from tailrace.connectors.registry import connector_named, connector_names
from tailrace.jobfile.loading import load_job

ROOT = Path(__file__).parent.parent


def test_the_option_reference_is_current():
    assert option_reference.PAGE.read_text() == option_reference.render()


@pytest.mark.parametrize("name", connector_names())
def test_every_connector_has_a_page(name):
    assert "Guarantee: " in connector_page(connector_named(name))


def test_the_example_job_is_valid(tmp_path):
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/job-files.md").read_text(), re.DOTALL)
    (tmp_path / "job.yaml").write_text(example)

    job = load_job(tmp_path / "job.yaml", {"SHOP_PASSWORD": "an-example-password"})

    assert not job.warnings
    assert job.sources[0].options.where_condition == "where id > 0"


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for link in re.findall(r"\]\(([\w/.-]+\.md)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
