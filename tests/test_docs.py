"""The manual's Python blocks run, page by page."""

import re
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
OUTPUT = re.compile(r"\n```text\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"(?<![\w.])-?\d+\.\d+")
TUTORIALS = "classify", "regimes", "tables", "speech", "networks"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_code_blocks_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace, text = {"__name__": "__main__"}, page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        exec(compile(block[1], page.name, "exec"), namespace)
        printed, shown = capsys.readouterr().out, OUTPUT.match(text, block.end() + 1)
        if shown and page.stem in (*TUTORIALS, "README"):
            assert_same_output(printed, shown[1])
    plt.close("all")


def assert_same_output(printed, shown):
    """Decimals may differ a little between platforms."""
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
    found, expected = (list(map(float, NUMBER.findall(s))) for s in (printed, shown))
    assert found == pytest.approx(expected, rel=0.005, abs=0.011)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_python_block_escapes_the_tests(page):
    assert "```py\n" not in page.read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def read(name):
    return (ROOT / name).read_text("utf-8")


def test_the_contents_list_every_page():
    listed = re.findall(r"^\| \[.+?\]\((.+?)\)", read("docs/index.md"), re.MULTILINE)
    pages = [(ROOT / "docs" / name).resolve() for name in listed]
    front = [ROOT / "README.md", ROOT / "docs" / "index.md"]
    assert sorted(pages + [page.resolve() for page in front]) == sorted(
        page.resolve() for page in PAGES
    )


def test_the_api_page_lists_every_package_and_example():
    page = read("docs/api.md")
    packages = [p.parent.name for p in (ROOT / "skgm").glob("[a-z]*/__init__.py")]
    assert sorted(re.findall(r"^\| `skgm\.(\w+)`", page, re.M)) == sorted(packages)
    shown = re.findall(r"\(images/(\w+)\.png\)", page)
    assert sorted(shown) == sorted(p.stem for p in (ROOT / "examples").glob("*.py"))


def test_the_table_of_layers_is_the_one_that_is_enforced():
    settings = tomllib.loads(read("pyproject.toml"))["tool"]["importlinter"]
    section = read("docs/architecture.md").split("## Layers")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.+?`) \|", section, re.MULTILINE)
    layers = [row.replace("`", "").replace(",", " |") for row in rows]
    assert layers == settings["contracts"][0]["layers"]
