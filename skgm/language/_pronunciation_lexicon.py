"""Lexicons as plain dicts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

Phones = tuple[str, ...]


class _Size(int):
    def __repr__(self) -> str:
        return f"<{int(self):,} words>"


class ShortReprMixin:
    """Show a `lexicon` by its size, since error messages quote their estimators."""

    def __repr__(self, *args: Any, **kwargs: Any) -> str:
        shown = object.__new__(type(self))
        vars(shown).update(vars(self))
        if isinstance(lexicon := vars(self).get("lexicon"), Mapping):
            vars(shown)["lexicon"] = _Size(len(lexicon))
        return super(ShortReprMixin, shown).__repr__(*args, **kwargs)


def as_phones(phones: Any, word: Any) -> Phones:
    """Return a pronunciation as a tuple. Text is split at white space."""
    if isinstance(phones, str):
        return tuple(phones.split())
    if isinstance(phones, Iterable) and not isinstance(phones, set | Mapping):
        result = tuple(phones)
        if all(isinstance(phone, str) and phone for phone in result):
            return tuple(map(str, result))
    raise TypeError(
        f"A pronunciation of {word!r} must be a list of phone names, not {phones!r}."
    )


def check_words(lexicon: Mapping[Any, Any], words: Iterable[Any]) -> None:
    if missing := list(dict.fromkeys(word for word in words if word not in lexicon)):
        more = f" Nor are {len(missing) - 1} more, such as {missing[1:6]}."
        raise ValueError(
            f"The word {missing[0]!r} is not in the lexicon.{more * (len(missing) > 1)}"
        )


def entry_of(lexicon: Mapping[Any, Any], word: Any) -> dict[Phones, float]:
    """Return a word's distinct variants, with probabilities that sum to 1."""
    check_words(lexicon, [word])
    entry = lexicon[word]
    if isinstance(entry, str):
        entry = [entry]
    if not isinstance(entry, Mapping):
        if isinstance(entry, set) or not isinstance(entry, Iterable):
            raise TypeError(f"{word!r} needs a list of pronunciations, not {entry!r}.")
        entry = list(entry)
        if len(entry) > 1 and all(
            isinstance(each, str) and len(each.split()) == 1 for each in entry
        ):
            raise ValueError(
                f"{word!r} has {entry}, which could be one pronunciation or several. "
                f"Give a list of lists of phones, such as {[entry]}."
            )
        entry = dict.fromkeys((as_phones(each, word) for each in entry), 1.0)
    weights: dict[Phones, float] = {}
    for each, weight in entry.items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise ValueError(f"A variant of {word!r} has the probability {weight!r}.")
        phones = as_phones(each, word)
        weights[phones] = weights.get(phones, 0.0) + float(weight)
    if not (total := sum(weights.values())):
        raise ValueError(f"{word!r} has no pronunciation with a probability above 0.")
    return {phones: weight / total for phones, weight in weights.items()}
