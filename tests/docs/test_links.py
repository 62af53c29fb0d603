"""Relative links in the documentation resolve to a file and, if they have a fragment, to one of its headings."""

import re

import pytest

from tests.testing_utils import REPOSITORY_ROOT

PAGES = sorted(path for pattern in ("*.md", "docs/*.md", "model_cards/*.md") for path in REPOSITORY_ROOT.glob(pattern))


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_links_resolve(page):
    broken_links = []
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in get_anchors(target)):
            broken_links.append(f"{path}#{anchor}")
    assert not broken_links
