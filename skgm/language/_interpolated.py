"""A mixture of language models."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._base import NamedMembers
from .._data import Array, check_distribution, check_real
from .._training import fit_mixing_weights, hold_out
from ._base import BaseLanguageModel
from ._vocabulary import Corpus, code_words


class InterpolatedLanguageModel(NamedMembers, BaseLanguageModel):
    """A language model that averages the next-word probabilities of several.

    Parameters
    ----------
    estimators : list of (str, language model)
        A member's parameters are reached as `name__parameter`. One in a
        `FrozenEstimator` is used as it is. All members share one vocabulary: that which
        any of them is frozen with or declares, if `vocabulary` is None.
    weights : array-like of shape (n_estimators,), default=None
        They sum to 1. None finds them by EM on held-out sentences.
    validation_fraction : float, default=0.1
        The share of the sentences that is held out to find the weights. The members
        are then fitted again on all. If all are frozen, every sentence serves.
    vocabulary : collection of tokens, default=None
        None takes the words of the training data, and "<unk>", which stands for every
        other word. In a vocabulary without "<unk>", any other word is an error.

    Attributes
    ----------
    vocabulary_ : object ndarray of shape (n_tokens,)
    estimators_ : list of n_estimators language models
    weights_ : ndarray of shape (n_estimators,)
    member_codes_ : ndarray of shape (n_estimators, n_tokens + 1)
        Each token's place in each member's vocabulary, and last that of "<s>".

    See Also
    --------
    NGramModel, ClassNGramModel, MaxEntLanguageModel : The possible members.

    Notes
    -----
    The weights do not depend on the history. The split follows a hash of the sentences,
    so their order has no say. One imagined token, spread over the members, keeps every
    weight above 0. Data of a single sentence get equal weights. If every member is
    frozen, give `fit` text that they have not seen.

    A recogniser expands this model, or a `ClassNGramModel`, to an arc for each word
    after each history, and refuses more than 20 million. That allows about 2,000 words
    for a trigram of 100 classes, and 270 for an interpolated trigram.

    References
    ----------
    .. [1] F. Jelinek, "Statistical Methods for Speech Recognition", MIT Press, 1997.

    Examples
    --------
    >>> from skgm.language import InterpolatedLanguageModel, NGramModel
    >>> members = [("short", NGramModel(1)), ("long", NGramModel(3))]
    >>> model = InterpolatedLanguageModel(members).fit(["abcabc", "abc"] * 20)
    >>> int(model.weights_.argmax())
    1
    """

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]],
        *,
        weights: ArrayLike | None = None,
        validation_fraction: float = 0.1,
        vocabulary: Any = None,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.validation_fraction = validation_fraction
        self.vocabulary = vocabulary

    def _declared_vocabulary(self) -> Array | None:
        declared = {"vocabulary": super()._declared_vocabulary()}
        for name, member in self._named_members("language model").items():
            frozen = isinstance(member, FrozenEstimator)
            model = member.estimator if frozen else member
            if not isinstance(model, BaseLanguageModel):
                raise TypeError(f"{name!r} in estimators is not a language model.")
            if frozen:
                check_is_fitted(model)
            declared[name] = (
                model.vocabulary_
                if frozen
                else self._as_member(model).declared_vocabulary()
            )
        given = [(name, words) for name, words in declared.items() if words is not None]
        for (name, words), (other, others) in pairwise(given):
            if odd := set(words) ^ set(others):
                raise ValueError(
                    f"The members must share one vocabulary, but only one of {name!r} "
                    f"and {other!r} has {min(odd, key=str)!r}."
                )
        return given[0][1] if given else None

    def _fit(self, corpus: Corpus) -> None:
        members = list(self._members().values())
        fraction = check_real(
            self.validation_fraction, "validation_fraction", positive=True, maximum=1
        )
        if self.weights is not None:
            self.weights_ = check_distribution(self.weights, "weights", (len(members),))
            self.weights_ /= self.weights_.sum()
        else:
            held, kept = corpus, corpus
            if not all(isinstance(member, FrozenEstimator) for member in members):
                parts = _held_out_parts(corpus, fraction)
                held = corpus._replace(weights=corpus.weights * parts)
                kept = corpus._replace(weights=corpus.weights * (1 - parts))
            self._fit_members(members, kept)
            at = np.flatnonzero(held.weights)
            histories = held.histories(self._history_length(), at)
            scores = self._member_scores(histories, held.words[at])
            self.weights_ = fit_mixing_weights(scores.T, held.weights[at])
        self._fit_members(members, corpus)

    def _fit_members(self, members: list[Any], corpus: Corpus) -> None:
        self.estimators_ = []
        for member in members:
            if isinstance(member, FrozenEstimator):
                model = member.estimator
            else:
                model = clone(member)
                model.vocabulary_ = self.vocabulary_
                self._as_member(model).fit(corpus)
            self.estimators_.append(model)
        codes = [code_words(m.vocabulary_, self.vocabulary_) for m in self.estimators_]
        starts = np.full(len(codes), len(self.vocabulary_))
        self.member_codes_ = np.column_stack([codes, starts])

    def _history_length(self) -> int:
        return max(self._as_member(m).history_length() for m in self.estimators_)

    def _member_scores(self, histories: Array, words: Array) -> Array:
        rows = []
        for model, codes in zip(
            map(self._as_member, self.estimators_), self.member_codes_
        ):
            recent = histories[:, histories.shape[1] - model.history_length() :]
            rows.append(model.log_probabilities(codes[recent], codes[words]))
        return np.array(rows)

    def _log_probabilities(self, histories: Array, words: Array) -> Array:
        scores = self._member_scores(histories, words)
        return logsumexp(scores, axis=0, b=self.weights_[:, None])

    def _block_masses(self, blocks: Array, n_draws: int) -> Callable[[Array], Array]:
        members = []
        for model, codes in zip(
            map(self._as_member, self.estimators_), self.member_codes_
        ):
            own = model.block_masses(blocks[np.argsort(codes[:-1])], n_draws)
            members.append((own, codes, model.history_length()))

        def masses(histories: Array) -> Array:
            end = histories.shape[1]
            each = [own(codes[histories[:, end - n :]]) for own, codes, n in members]
            return np.tensordot(self.weights_, each, 1)

        return masses


def _held_out_parts(corpus: Corpus, fraction: float) -> Array:
    """Give the part of each token's weight that is held out."""
    marked = np.where(corpus.weights > 0, corpus.words, -1).astype("<i8")
    keys = [zlib.crc32(marked[a:b].data) for a, b in pairwise(corpus.offsets)]
    parts = hold_out(np.array(keys), corpus.weights[corpus.offsets[1:] - 1], fraction)
    return parts.repeat(np.diff(corpus.offsets))
