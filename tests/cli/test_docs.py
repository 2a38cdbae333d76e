"""The manual's links resolve, and the README lists every page."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted((ROOT / "docs").rglob("*.md"))
SOURCES = "base bench capture cli compare formats kernels python samples scripts tests tools"


def prose(page):
    """The page without its fenced code, in which a `#` starts no heading."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The names that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(text):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_resolves():
    links = [
        (page, link)
        for page in [*ROOT.glob("*.md"), *PAGES]
        for link in relative_links(prose(page))
    ]
    assert links
    assert [f"{page.name}: {link}" for page, link in links if not resolves(page, link)] == []


def test_every_page_that_the_source_names_exists():
    named = {
        (str(file.relative_to(ROOT)), path)
        for folder in SOURCES.split()
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and file.suffix not in {".h5", ".pyc", ".zip"}
        for path in re.findall(r"docs/[\w/-]+\.md", file.read_text(errors="ignore"))
    }
    assert named
    assert [(file, path) for file, path in sorted(named) if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    table = prose(ROOT / "README.md").partition("| Page | Topic |")[2]
    assert set(PAGES) - {ROOT / link for link in relative_links(table)} == set()
