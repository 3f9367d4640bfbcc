"""The manual agrees with the code."""

import re

import pytest

from docs.reference import DOCS, update_page

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_generated_tables_are_current_and_links_resolve(path):
    page = path.read_text(encoding="utf-8")
    assert page == update_page(page), "run `python -m docs.reference`"
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page):
        assert (path.parent / target).exists(), target
