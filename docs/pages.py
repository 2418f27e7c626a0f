"""A Sphinx extension for the parts of the site that plain Markdown cannot hold.

It writes a page for each public name and each example, makes the sidebar from the
tables in index.md, and links public names in the text to their pages.
"""

import ast
import importlib
import inspect
import pkgutil
import re
import shutil
from pathlib import Path

from docutils import nodes
from sphinx import addnodes

import skgm

ROOT = Path(__file__).parents[1]
GENERATED = ROOT / "docs" / "generated"
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
PACKAGES = [
    importlib.import_module(f"skgm.{found.name}")
    for found in pkgutil.iter_modules(skgm.__path__)
    if found.ispkg and not found.name.startswith("_")
]
PATHS = {name: f"{p.__name__}.{name}" for p in PACKAGES for name in p.__all__}
# What scikit-learn adds to every estimator.
PLUMBING = re.compile(r"[gs]et_params|set_output|get_metadata_routing|set_\w+_request")
# Code to leave alone, or else a character that reST would read as markup.
MARKUP = re.compile(
    r"(>>> .*(?:\n.+)*|::\n\n.+(?:\n.+)*|``[^`]+``|`[^`]+`_*)"
    r"""|(?<=[a-z])_(?![\w*])|(?<=[("])\*|\|(?=\S)"""
)


def heading(text):
    return f"{text}\n{'=' * len(text)}\n\n"


def directive(opening, *options, body=()):
    lines = [f".. {opening}", *options, "", *body]
    return "\n   ".join(lines) + "\n\n"


def name_page(package, name):
    value, path = getattr(package, name), PATHS[name]
    if inspect.isclass(value):
        inherited = ":inherited-members: tuple"
        return heading(name) + directive(f"autoclass:: {path}", ":members:", inherited)
    return heading(name) + directive(f"autofunction:: {path}")


def package_page(package):
    names = sorted(package.__all__, key=lambda name: (name.islower(), name.lower()))
    return (
        heading(package.__name__)
        + directive(f"automodule:: {package.__name__}")
        + directive("autosummary::", ":nosignatures:", body=names)
        + directive("toctree::", ":hidden:", body=[PATHS[name] for name in names])
    )


def example_page(script):
    summary = ast.get_docstring(ast.parse(script.read_text("utf-8"))).splitlines()[0]
    return (
        heading(script.name)
        + directive(f"image:: ../images/{script.stem}.png", f":alt: {summary}")
        + directive(f"literalinclude:: /examples/{script.name}", ":language: python")
    )


def write_pages(app):
    pages = {script.stem: example_page(script) for script in EXAMPLES}
    for package in PACKAGES:
        pages[package.__name__] = package_page(package)
        pages |= {PATHS[name]: name_page(package, name) for name in package.__all__}
    shutil.rmtree(GENERATED, ignore_errors=True)
    GENERATED.mkdir()
    for name, text in pages.items():
        (GENERATED / f"{name}.rst").write_text(text, "utf-8")


def toctree(entries, *options):
    return "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])


def extend_source(app, docname, source):
    text = re.sub(r"\(\.\./examples/(\w+)\.py\)", r"(generated/\1.rst)", source[0])
    if docname == "README":
        text += toctree(["docs/index"], ":hidden:")
        contents = (ROOT / "docs" / "index.md").read_text("utf-8")
        for caption, rows in re.findall(r"^## (.+)\n\n((?:\|.*\n)+)", contents, re.M):
            links = re.findall(r"^\| \[(.+?)\]\((.+?)\.md\)", rows, re.M)
            entries = [f"{title} <docs/{page}>" for title, page in links]
            text += toctree(entries, ":hidden:", f":caption: {caption}")
    elif docname == "docs/api":
        entries = [f"generated/{package.__name__}" for package in PACKAGES]
        text = re.sub(r"^\| (`skgm\.\w+`)", link_package, text, flags=re.M)
        entries += [f"generated/{path.stem}" for path in EXAMPLES]
        text += toctree(entries, ":hidden:")
    source[0] = text


def link_package(match):
    return f"| [{match[1]}](generated/{match[1].strip('`')}.rst)"


def link_names(app, doctree):
    # That page uses the same names for hmmlearn's classes.
    if app.env.docname == "docs/from-hmmlearn":
        return
    for node in list(doctree.findall(nodes.literal)):
        match = re.fullmatch(r"(?:skgm\.)?(?:io\.)?(\w+)(?:\(.*\))?", node.astext())
        in_text = isinstance(node.parent, nodes.paragraph)
        if in_text and match and match[1] in PATHS:
            link = addnodes.pending_xref(
                "", refdomain="py", reftype="obj", reftarget=PATHS[match[1]]
            )
            node.replace_self(link)
            link.append(node)


def escape_prose(app, what, name, value, options, lines):
    """Keep `n_iter_` and `*shape` as text where a docstring does not quote them."""
    text = "\n".join(lines)
    lines[:] = MARKUP.sub(lambda found: found[1] or "\\" + found[0], text).split("\n")


def skip_plumbing(app, what, name, value, skip, options):
    return True if PLUMBING.fullmatch(name) else None


def unlink_labels(app, env, node, text):
    """Inherited docstrings point into scikit-learn's manual, which is not fetched."""
    return text if node["reftype"] in ("ref", "term") else None


def add_front_page(app, error):
    if error is None and app.builder.name == "html":
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app):
    app.connect("builder-inited", write_pages)
    app.connect("source-read", extend_source)
    app.connect("doctree-read", link_names)
    app.connect("autodoc-process-docstring", escape_prose, priority=900)
    app.connect("autodoc-skip-member", skip_plumbing)
    app.connect("missing-reference", unlink_labels)
    app.connect("build-finished", add_front_page)
