"""The manual's Python blocks run, page by page."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def read(name):
    return (ROOT / name).read_text("utf-8")


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((.+?)\)", read("README.md"), re.MULTILINE)
    pages = [page.relative_to(ROOT).as_posix() for page in PAGES]
    assert sorted([*listed, "README.md"]) == sorted(pages)


def test_the_gallery_shows_every_example():
    shown = re.findall(r"\(images/(\w+)\.png\)", read("docs/examples.md"))
    assert sorted(shown) == sorted(p.stem for p in (ROOT / "examples").glob("*.py"))


def test_the_table_of_layers_is_the_one_that_is_enforced():
    settings = tomllib.loads(read("pyproject.toml"))["tool"]["importlinter"]
    section = read("docs/architecture.md").split("## Layers")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.+?`) \|", section, re.MULTILINE)
    layers = [row.replace("`", "").replace(",", " |") for row in rows]
    assert layers == settings["contracts"][0]["layers"]
