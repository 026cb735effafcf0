import re

import pytest
from django.conf import settings

from tests.docs.pages import FENCED, PAGES
from tests.support.server import ROOT


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_setting_is_documented():
    source = (ROOT / "reliant/settings.py").read_text()
    read = set(re.findall(r'\benv\.\w+\(\s*"([A-Z_]+)"', source))
    page = (ROOT / "docs/configuration.md").read_text()
    # A provider's settings are named by a rule.
    [parts] = {tuple(each) for each in settings.LLM_PROVIDERS.values()}

    assert {"DATABASE_URL", "RELIANT_DATA_DIR"} <= read
    assert read - set(re.findall(r"\w+", page)) == set()
    assert [part for part in parts if f"_{part.upper()}" not in page] == []


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md"],
    ids=lambda page: page.stem,
)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
