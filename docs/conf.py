"""Sphinx settings. The source folder is the repository, so links work as on GitHub."""

import sys
from pathlib import Path

import skgm

sys.path.insert(0, str(Path(__file__).parent))

project = "skgm"
release = skgm.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "pages",
]

root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "docs/*.md",
    "docs/generated/*.rst",
]
exclude_patterns = [".*", "build", "docs/_build"]

default_role = "literal"
highlight_language = "none"
myst_heading_anchors = 3
# Dashes and quotes in the text are often arguments of a command.
smartquotes = False

autodoc_typehints = "none"
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"skgm {release}"
html_copy_source = False
html_show_copyright = False
