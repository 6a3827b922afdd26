"""The manual's links lead somewhere, and its generated pages are current."""

import re
import runpy
from pathlib import Path

import pytest

from jupyter_agent.project.settings import Settings
from support.pages import CHECKOUT, PAGES, prose

by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each).lower().replace(" ", "-") for each in headings}


@by_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\((docs/[\w-]+\.md)", (CHECKOUT / "README.md").read_text()))
    assert set(map(Path, listed)) == {page.relative_to(CHECKOUT) for page in PAGES[1:]}


def test_the_generated_pages_are_current():
    pages = dict(runpy.run_path(str(CHECKOUT / "docs/generate.py"))["pages"]())
    assert pages == {path: path.read_text() for path in pages}, "Run `make docs`."


def test_every_setting_is_documented():
    text = (CHECKOUT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in text] == []
