"""From sentences of tokens to their places in a vocabulary.

A vocabulary lists all that a model predicts: the words, then UNKNOWN if it is open,
then END. START is only ever a history, and has the code len(vocabulary).
"""

from __future__ import annotations

from collections.abc import Iterable, Sized
from typing import Any, NamedTuple

import numpy as np

from .._data import (
    Array,
    as_sequence_list,
    check_alphabet,
    check_weights,
    pack_tokens,
    ragged,
    refuse_unseen,
    unlabelled,
    with_padding,
)

START, END, UNKNOWN = "<s>", "</s>", "<unk>"


class Corpus(NamedTuple):
    """Coded sentences, each followed by END, and the weight of each token.

    Sentence k is `words[offsets[k]:offsets[k + 1]]`. A missing token (None or NaN) is
    neither counted nor scored. It is END with weight 0, since every vocabulary has that
    code and no history holds it otherwise.
    """

    words: Array
    offsets: Array
    weights: Array
    vocabulary: Array

    @property
    def positions(self) -> Array:
        """How many tokens of its sentence precede each token."""
        firsts = np.repeat(self.offsets[:-1], np.diff(self.offsets))
        return np.arange(len(self.words)) - firsts

    def histories(self, length: int, at: Array | None = None) -> Array:
        """Give the `length` codes before each token, oldest first, after STARTs."""
        at = np.arange(len(self.words)) if at is None else at
        firsts = self.offsets[np.searchsorted(self.offsets, at, "right") - 1]
        places = at[:, None] + np.arange(-length, 0)
        found = self.words.take(places, mode="clip")
        return np.where(places < firsts[:, None], len(self.vocabulary), found)


def make_vocabulary(words: Any) -> Array:
    """Check a collection of words, and put the markers in their places."""
    try:
        words = check_alphabet(words).tolist()
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("alphabet", "vocabulary", 1)) from None
    plain = [word for word in words if word not in (START, END, UNKNOWN)]
    return ragged([*plain, *[UNKNOWN] * (UNKNOWN in words), END])


def code_words(vocabulary: Array, words: Iterable[Any]) -> Array:
    """Give each word's code. One that a closed vocabulary lacks is an error."""
    words = list(words)
    codes = _look_up(vocabulary, words)
    if set(vocabulary).isdisjoint(words):
        raise ValueError(
            f"The language model knows none of the words, such as {words[:3]}; it has "
            f"{vocabulary[:3].tolist()}. Fit it to lists of words, in the same case."
        )
    if (codes < 0).any():
        raise ValueError(
            f"{words[np.argmin(codes)]!r} is not in the language model's vocabulary, "
            f"which has no {UNKNOWN!r}."
        )
    return codes


def code_sentences(
    X: Any, vocabulary: Any, sample_weight: Any = None, *, whole: bool = True
) -> Corpus:
    """Code X by a checked vocabulary. None learns an open one from the weighted X.

    Missing tokens at the end of `whole` sentences are padding, and of beginnings gaps.
    """
    items = unlabelled(as_sequence_list(X), numbers=False)
    weights = check_weights(sample_weight, len(items))
    # pack_tokens wants a token in each sequence, and one in all that is not missing.
    filled = [[None] if _is_empty(item) else item for item in items]
    packed, alphabet = pack_tokens([*filled, [UNKNOWN]], None, closed=False)
    if whole:
        # What still ends in a missing token was empty, or nothing but padding.
        empty = np.isnan(packed.values[packed.offsets[1:-1] - 1, 0])
    else:
        packed, empty = with_padding(packed), np.array(list(map(_is_empty, items)))
    owners = np.repeat(np.arange(len(items)), np.diff(packed.offsets)[:-1])
    values = packed.values[:-1, 0][~empty[owners]]
    owners, tokens = owners[~empty[owners]], alphabet.tolist()
    missing = np.isnan(values)
    places = np.where(missing, tokens.index(UNKNOWN), values).astype(np.int64)
    token_weights = np.where(missing, 0.0, weights[owners])
    if vocabulary is None:
        used = np.bincount(places, token_weights, len(tokens)) > 0
        words = set(alphabet[used]) - {UNKNOWN}
        # Sorted apart from the marker, numbers keep their natural order.
        vocabulary = make_vocabulary(
            [*(check_alphabet(words) if words else ()), UNKNOWN]
        )
    codes = _look_up(vocabulary, tokens)

    def refuse(bad: Array, reason: str) -> None:
        if (found := bad[places] & ~missing).any():
            at = np.argmax(found)
            token = tokens[places[at]]
            raise ValueError(f"Sequence {owners[at]} of X holds {token!r}, {reason}.")

    if any(isinstance(item, str) for item in items):
        _refuse_unsplit_text(items, vocabulary)
    markers = np.array([token in (START, END) for token in tokens])
    refuse(markers, "but the model marks the ends of sentences itself; leave it out")
    refuse(codes < 0, f"which is not in the vocabulary, and nor is {UNKNOWN!r}")
    counts = np.bincount(places[token_weights > 0], minlength=len(tokens))
    counts[tokens.index(UNKNOWN)] = 0
    known = dict.fromkeys(word for word in vocabulary[:-1].tolist() if word != UNKNOWN)
    refuse_unseen(tokens, counts, known)
    ends = np.cumsum(np.bincount(owners, minlength=len(items)))
    end = len(vocabulary) - 1
    return Corpus(
        np.insert(np.where(missing, end, codes[places]), ends, end),
        np.r_[0, ends + np.arange(1, len(items) + 1)],
        np.insert(token_weights, ends, weights),
        vocabulary,
    )


def _refuse_unsplit_text(items: list[Any], vocabulary: Array) -> None:
    """A model of words would score a string as a run of unknown characters."""
    known = set(vocabulary) - {UNKNOWN, END}
    if any(isinstance(word, str) and len(word) > 1 for word in known):
        for index, item in enumerate(items):
            if isinstance(item, str) and not known.issuperset(item):
                raise ValueError(
                    f"Sequence {index} of X is a string, whose tokens are characters, "
                    "but the vocabulary holds words. Pass text.split(), or list(text)."
                )


def _is_empty(item: Any) -> bool:
    return isinstance(item, Sized) and getattr(item, "ndim", 1) > 0 and not len(item)


def _look_up(vocabulary: Array, words: list[Any]) -> Array:
    known = {word: code for code, word in enumerate(vocabulary.tolist())}
    default = known.get(UNKNOWN, -1)
    return np.array([known.get(word, default) for word in words], np.int64)
