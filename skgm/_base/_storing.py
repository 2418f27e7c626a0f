"""Stored state that pickle, joblib and skops all read back unchanged."""

from __future__ import annotations

import linecache
import sys
from typing import Any

# Part of the stored format: it marks a dict that was written as a list of its items.
_ITEMS = "__items__"


def publish(package: str) -> None:
    """Make pickles and skops name a package's exports by their public path.

    Both read a class's `__module__`. So does `inspect.getsource`, which then searches
    the package's `__init__.py`. So Python's cached text of that file gets the files
    that define the classes appended to it.
    """
    module = sys.modules[package]
    path = getattr(module, "__file__", None) or ""
    lines, starts = list(linecache.getlines(path)), {}
    for item in (getattr(module, name) for name in module.__all__):
        source = getattr(sys.modules[item.__module__], "__file__", None)
        # Python 3.13 finds a class by this number, and drops it with the module's name.
        first = getattr(item, "__firstlineno__", None)
        item.__module__ = package
        if isinstance(item, type) and source:
            if source not in starts:
                starts[source] = len(lines)
                lines += linecache.getlines(source)
            if first is not None:
                item.__firstlineno__ = starts[source] + first  # type: ignore[attr-defined]
    if starts:
        # An entry with no time of modification is never read afresh.
        linecache.cache[path] = (sum(map(len, lines)), None, lines, path)


def _encoded(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_encoded, value))
    if type(value) is not dict:
        return value
    items = [(key, _encoded(item)) for key, item in value.items()]
    plain = all(type(key) is str and key != _ITEMS for key in value)
    return dict(items) if plain else {_ITEMS: items}


def _decoded(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_decoded, value))
    if type(value) is not dict:
        return value
    return {key: _decoded(item) for key, item in value.get(_ITEMS, value.items())}


class AnyKeysMixin:
    """For objects that hold dicts whose keys need not be strings.

    skops writes keys to JSON, which refuses tuples, and reads False back as True.
    """

    def __getstate__(self) -> dict[str, Any]:
        return _encoded(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_decoded(state))
