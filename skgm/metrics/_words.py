"""How well recognised words agree with transcripts."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._data import check_weights, paired
from ..language._edit import align, token_lists


def word_error_rate(
    y_true: Any, y_pred: Any, *, sample_weight: ArrayLike | None = None
) -> float:
    """Compute the fewest substitutions, deletions and insertions for each true word.

    Errors and words are summed over all samples before dividing. Insertions can take
    the rate above 1. Words are compared exactly, case included.

    Parameters
    ----------
    y_true, y_pred : n_samples lists of words
        A string in place of a list is split at white space.
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    float

    Examples
    --------
    >>> from skgm.metrics import word_error_rate
    >>> word_error_rate([["one", "two", "six"], ["ten"]], [["one", "six"], ["ten"]])
    0.25
    """
    *errors, n_words = word_errors(y_true, y_pred, sample_weight=sample_weight)
    if not n_words:
        raise ValueError("y_true has no word.")
    return sum(errors) / n_words


class WordErrors(NamedTuple):
    """The counts that `word_errors` gives, which are sums of weights if it had any.

    Attributes
    ----------
    substitutions, deletions, insertions : float
    n_words : float
        In the true transcripts.

    See Also
    --------
    word_errors : Makes one.

    Examples
    --------
    >>> from skgm.metrics import WordErrors
    >>> WordErrors(substitutions=2, deletions=1, insertions=0, n_words=30).deletions
    1
    """

    substitutions: float
    deletions: float
    insertions: float
    n_words: float


def word_errors(
    y_true: Any, y_pred: Any, *, sample_weight: ArrayLike | None = None
) -> WordErrors:
    """Count the words that were substituted, deleted and inserted.

    Of the alignments with fewest errors, one with most correct words is taken.

    Parameters
    ----------
    y_true, y_pred, sample_weight
        As in `word_error_rate`.

    Returns
    -------
    WordErrors

    See Also
    --------
    word_error_rate : Their sum, for each true word.

    Examples
    --------
    >>> from skgm.metrics import word_errors
    >>> word_errors(["one two six", "ten"], ["one six", "two"])
    WordErrors(substitutions=1.0, deletions=1.0, insertions=0.0, n_words=4.0)
    """
    truths = token_lists(y_true, "y_true", "word")
    guesses = token_lists(paired(y_true, y_pred, "y_true and y_pred"), "y_pred", "word")
    if len(truths) != len(guesses):
        raise ValueError(
            f"y_true has {len(truths)} transcripts, but y_pred has {len(guesses)}."
        )
    kinds = [
        {isinstance(word, str) for words in y for word in words}
        for y in (truths, guesses)
    ]
    if all(kinds) and not kinds[0] & kinds[1]:
        raise ValueError("y_true and y_pred mix text and numbers, which never agree.")
    sample_weight = paired(y_true, sample_weight, "y_true and sample_weight")
    weights = check_weights(sample_weight, len(truths))
    counts = np.zeros((len(truths), 4))
    for row, truth, guess in zip(counts, truths, guesses):
        pairs = [(i, j) for i, j in align(truth, guess).tolist() if min(i, j) >= 0]
        wrong = sum(truth[i] != guess[j] for i, j in pairs)
        row[:] = wrong, len(truth) - len(pairs), len(guess) - len(pairs), len(truth)
    return WordErrors(*(weights @ counts).tolist())


def word_error_scorer(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
) -> float:
    """Score a recogniser by minus its `word_error_rate`; pass it as `scoring`.

    Parameters
    ----------
    estimator : fitted estimator whose `predict` gives lists of words
    X : n_samples sequences
    y : n_samples lists of words
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    float
        Negated, since scikit-learn takes higher scores to be better.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skgm.metrics import word_error_scorer
    >>> always_yes = DummyClassifier().fit([[0]], ["yes"])
    >>> word_error_scorer(always_yes, [[0], [1]], [["yes"], ["no"]])
    -0.5
    """
    return 0.0 - word_error_rate(y, estimator.predict(X), sample_weight=sample_weight)
