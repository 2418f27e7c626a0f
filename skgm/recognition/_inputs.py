"""Checks of what a `Recognizer` is given: transcripts, lexicons and units."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from .._data import check_choice, check_integer, gathered
from .._training import warn_user
from ..language._edit import token_lists
from ..language._pronunciation import variants_of

Transcripts = list[tuple[Any, ...]]

# A lexicon with more words than this is a general dictionary, not a task's vocabulary.
_LARGEST_TASK = 5000
_MAX_STATES = 1000
_PHONE_STATES, _WORD_STATES = 3, 8


def listed(items: Iterable[Any]) -> str:
    texts = list(map(str, items))
    return ", ".join(texts[:10]) + f" and {len(texts) - 10} more" * (len(texts) > 10)


def check_transcripts(y: Any, n_sequences: int) -> Transcripts:
    if y is None:
        raise ValueError(
            "Recognizer requires y to be passed, but the target y is None."
        )
    if hasattr(y := gathered(y), "__array__"):
        y = np.asarray(y).tolist()
    if isinstance(y, list | tuple):
        y = [[item] if isinstance(item, Real) else item for item in y]
    transcripts = token_lists(y, "y", "word")
    if len(transcripts) != n_sequences:
        raise ValueError(
            f"X has {n_sequences} utterances, but y has {len(transcripts)} transcripts."
        )
    for index, words in enumerate(transcripts):
        for word in words:
            if not (isinstance(word, str) or _is_whole(word)):
                raise TypeError(
                    f"Transcript {index} has {word!r}, not text or an integer."
                )
    return [
        tuple(w.item() if isinstance(w, np.generic) else w for w in words)
        for words in transcripts
    ]


def _is_whole(word: Any) -> bool:
    return isinstance(word, Real) and float(word).is_integer()


def check_known(transcripts: Transcripts, known: Any, source: str) -> None:
    missing: dict[Any, int] = {}
    for index, words in enumerate(transcripts):
        for word in words:
            if word not in known:
                missing.setdefault(word, index)
    if missing:
        names = listed(f"{word!r} (transcript {i})" for word, i in missing.items())
        message = f"{len(missing)} word(s) are not in {source}: {names}."
        folded = {str(word).casefold() for word in known}
        if any(str(word).casefold() in folded for word in missing):
            message += " It has some of them in another case, and case matters."
        raise ValueError(message)


def words_of(transcripts: Iterable[Iterable[Any]]) -> list[Any]:
    words = set(chain.from_iterable(transcripts))
    return sorted(words, key=lambda word: (isinstance(word, str), word))


def without(transcripts: Transcripts, fillers: Collection[Any]) -> Transcripts:
    return [tuple(w for w in words if w not in fillers) for words in transcripts]


def check_fillers(fillers: Any) -> list[Any]:
    if fillers is None:
        return []
    if isinstance(fillers, str) or not isinstance(fillers, Iterable):
        raise TypeError(f"fillers must be a list of words, not {fillers!r}.")
    return words_of([fillers])


def pronounce(lexicon: Any, words: Iterable[Any]) -> dict[Any, dict[Any, float]]:
    """Return the words' variants. With no lexicon, each word is its own unit."""
    if lexicon is None:
        return {word: {(word,): 1.0} for word in words}
    entries = {word: dict(variants_of(lexicon, word)) for word in words}
    if empty := [repr(word) for word, variants in entries.items() if () in variants]:
        raise ValueError(f"A pronunciation has no phones: see {listed(empty)}.")
    return entries


def listed_words(lexicon: Any) -> Collection[Any]:
    """Check a lexicon, and return its words."""
    if lexicon is None or isinstance(lexicon, Mapping):
        return lexicon or ()
    if hasattr(lexicon, "lexicon_"):
        return lexicon.lexicon_
    # This says what is wrong with any other kind of lexicon.
    return variants_of(lexicon, None)


def choose_vocabulary(vocabulary: Any, lexicon: Any, spoken: list[Any]) -> list[Any]:
    """Return the words to recognise, which always include the `spoken` ones."""
    if isinstance(vocabulary, str):
        check_choice(vocabulary, "vocabulary", ("auto", "lexicon", "transcripts"))
        words = listed_words(lexicon)
        small = vocabulary == "auto" and len(words) <= _LARGEST_TASK
        vocabulary = words if small or vocabulary == "lexicon" else ()
    if not isinstance(vocabulary, Iterable):
        raise TypeError(f"vocabulary must be a name or words, not {vocabulary!r}.")
    return words_of([spoken, vocabulary])


def check_trained(entries: dict[Any, Any], units: Collection[Any]) -> None:
    lacking = {
        unit: f"{unit!r} (in {word!r})"
        for word, variants in entries.items()
        for unit in chain.from_iterable(variants)
        if unit not in units
    }
    if lacking:
        raise ValueError(
            f"The new lexicon needs units with no model: {listed(lacking.values())}. "
            "Take those words out, or fit again."
        )


def keep_trained(entries: dict[Any, Any], units: Collection[Any]) -> dict[Any, Any]:
    """Drop, with a warning, the variants that need units which had no training."""
    kept, lacking = {}, []
    for word, variants in entries.items():
        usable = {v: p for v, p in variants.items() if all(u in units for u in v)}
        if len(usable) < len(variants):
            lacking.append(repr(word))
        if total := sum(usable.values()):
            kept[word] = {variant: p / total for variant, p in usable.items()}
    if lacking:
        warn_user(
            f"Pronunciations of {len(lacking)} word(s) need units that no training "
            f"utterance has, and will not be recognised: {listed(lacking)}.",
        )
    return kept


def unit_sizes(
    n_states: Any, entries: dict[Any, Any], noises: list[Any], are_words: bool
) -> dict[Any, int]:
    """Return the number of states of each unit that the entries use."""
    units = words_of(variant for variants in entries.values() for variant in variants)
    units = [unit for unit in units if unit not in noises]
    sizes = dict.fromkeys(units, _WORD_STATES if are_words else _PHONE_STATES)
    if isinstance(n_states, Mapping):
        if lacking := [repr(unit) for unit in units if unit not in n_states]:
            raise ValueError(f"n_states has no number for {listed(lacking)}.")
        sizes = {unit: n_states[unit] for unit in units}
    elif n_states is not None:
        sizes = dict.fromkeys(units, n_states)
    given = n_states if isinstance(n_states, Mapping) else {}
    sizes |= {noise: given.get(noise, _PHONE_STATES) for noise in noises}
    for size in sizes.values():
        check_integer(size, "n_states", maximum=_MAX_STATES)
    return sizes


def check_questions(questions: Any) -> list[tuple[Any, ...]] | None:
    if questions is None:
        return None
    if isinstance(questions, Mapping):
        questions = list(questions.values())
    if isinstance(questions, list | tuple):
        questions = [sorted(q) if isinstance(q, set) else q for q in questions]
    return token_lists(questions, "questions", "phone")
