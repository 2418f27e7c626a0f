"""From a recogniser's settings to its search."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from .._data import Array, check_real
from ..language._automaton import Automaton, automaton_of, has_automaton
from ..language._vocabulary import code_words
from ._changes import current_language, units_of
from ._search import Search, free_loop
from ._word_models import word_models


def check_beam(value: Any, name: str) -> float:
    """Accept a positive number. Infinity and None mean no pruning."""
    if value is None or (isinstance(value, Real) and value == np.inf):
        return np.inf
    return check_real(value, name, positive=True)


def check_search(estimator: Any) -> tuple[float, float, float]:
    """Check the language model; return its scale, the penalty and the beam."""
    language = estimator.language_model
    if language is not None and not has_automaton(language):
        raise TypeError(
            "language_model must be a model from skgm.language, a WordNetwork or "
            f"None, not {type(language).__name__}."
        )
    penalty = estimator.insertion_penalty
    if isinstance(penalty, bool) or not isinstance(penalty, Real):
        raise TypeError(f"insertion_penalty must be a number, not {penalty!r}.")
    if not np.isfinite(float(penalty)):
        raise ValueError(f"insertion_penalty must be finite, not {penalty}.")
    scale = check_real(estimator.lm_scale, "lm_scale")
    return scale, float(penalty), check_beam(estimator.beam, "beam")


def _divide_unknown(automaton: Automaton, vocabulary: Array, words: Array) -> Automaton:
    """Divide the probability of "<unk>" equally among the words that it stands for."""
    codes = code_words(vocabulary, words)
    logs = np.log(np.bincount(codes)[codes])
    return automaton._replace(
        arc_scores=automaton.arc_scores - logs[automaton.arc_words]
    )


def prepare_search(recognizer: Any) -> Search:
    units = units_of(recognizer)
    settings = check_search(recognizer)
    models, language = word_models(units), current_language(recognizer)
    if language is None:
        automaton = free_loop(len(models.words))
    else:
        automaton = automaton_of(language, models.words)
    if hasattr(language, "vocabulary_"):
        automaton = _divide_unknown(automaton, language.vocabulary_, models.words)
    return Search(automaton, models, *settings)
