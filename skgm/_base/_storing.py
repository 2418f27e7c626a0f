"""Stored state that pickle, joblib and skops all read back unchanged."""

from __future__ import annotations

from typing import Any

# Part of the stored format: it marks a dict that was written as a list of its items.
_ITEMS = "__items__"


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
