"""What follows from the probability of a word given its history."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import isqrt
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import MeanScoreMixin, atomic
from .._data import Array, check_integer, make_rng, ragged
from ._automaton import Automaton
from ._vocabulary import Corpus, code_sentences, code_words, make_vocabulary

_BLOCK = 2**17
MAX_ARCS = 2 * 10**7


LogProbabilities = Callable[[Array, Array], Array]


class Member(NamedTuple):
    """What a language model does for another that is made of it."""

    declared_vocabulary: Callable[[], Array | None]
    fit: Callable[[Corpus], None]
    history_length: Callable[[], int]
    log_probabilities: LogProbabilities
    block_masses: Callable[[Array, int], Callable[[Array], Array]]


def tabulate(scores: LogProbabilities, histories: Array, words: Array) -> Array:
    """Give the log probability of every one of `words` after every history."""
    table = np.empty((len(histories), len(words)))
    step = max(_BLOCK // len(words), 1)
    for first in range(0, len(histories), step):
        part = histories[first : first + step]
        table[first : first + step] = scores(
            part.repeat(len(words), axis=0), np.tile(words, len(part))
        ).reshape(len(part), -1)
    return table


def summed_masses(scores: LogProbabilities, blocks: Array) -> Callable[[Array], Array]:
    """Find the probability of each block of words by scoring every word."""
    every, step = np.arange(len(blocks)), max(8 * _BLOCK // len(blocks), 1)
    members = csr_array((np.ones(len(blocks)), (blocks, every)))

    def masses(histories: Array) -> Array:
        parts = np.split(histories, range(step, len(histories), step))
        tables = (np.exp(tabulate(scores, part, every)) for part in parts)
        return np.hstack([members @ table.T for table in tables]).T

    return masses


class BaseLanguageModel(MeanScoreMixin, BaseEstimator):
    """A distribution over sentences, in which a word depends on a few before it.

    A subclass has the parameter `vocabulary`, and gives `_fit` and
    `_log_probabilities`. Its histories hold `order - 1` words, unless it overrides
    `_history_length`. Codes are places in `vocabulary_`; see `_vocabulary.py`.
    """

    order: Any
    vocabulary: Any
    vocabulary_: Array

    def _fit(self, corpus: Corpus) -> None:
        """Check the parameters and set the fitted attributes; `vocabulary_` is set."""
        raise NotImplementedError

    def _log_probabilities(self, histories: Array, words: Array) -> Array:
        """Give log p(words[i] | histories[i]), for histories from a `Corpus`."""
        raise NotImplementedError

    def _history_length(self) -> int:
        return self.order - 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.allow_nan = True
        return tags

    @atomic
    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate the model.

        Parameters
        ----------
        X : n_samples sentences
            Each is a list or array of tokens, or a string, whose tokens are its
            characters. None or NaN is a missing token: it is not counted or scored,
            and the words after it are predicted from histories with a gap.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each sentence counts.

        Returns
        -------
        self
        """
        corpus = code_sentences(X, self._declared_vocabulary(), sample_weight)
        self.vocabulary_ = corpus.vocabulary
        self._fit(corpus)
        return self

    def _declared_vocabulary(self) -> Array | None:
        return None if self.vocabulary is None else make_vocabulary(self.vocabulary)

    def _for_classes(self, X: Any, weights: Array) -> Self:
        """Give a clone whose fits to parts of X are distributions over one set.

        With its own vocabulary, the class that knows the fewest words would score the
        most of them as "<unk>", which is far more probable than any one rare word.
        """
        vocabulary = code_sentences(X, self._declared_vocabulary(), weights).vocabulary
        return clone(self).set_params(vocabulary=vocabulary)

    def _code(self, X: Any, sample_weight: ArrayLike | None = None) -> Corpus:
        check_is_fitted(self)
        return code_sentences(X, self.vocabulary_, sample_weight)

    def _token_scores(self, corpus: Corpus) -> Array:
        """Give the log probability of each token, and 0 where its weight is 0."""
        scores = np.zeros(len(corpus.words))
        used = np.flatnonzero(corpus.weights)
        for at in np.split(used, range(_BLOCK, len(used), _BLOCK)):
            histories = corpus.histories(self._history_length(), at)
            scores[at] = self._log_probabilities(histories, corpus.words[at])
        return scores

    def _block_masses(self, blocks: Array, n_draws: int) -> Callable[[Array], Array]:
        """Give a function from histories to the probability of each block of words.

        `blocks` numbers the block of each code, and `n_draws` says about how many
        histories will come, and so what is worth preparing.
        """
        return summed_masses(self._log_probabilities, blocks)

    @staticmethod
    def _as_member(model: BaseLanguageModel) -> Member:
        return Member(
            model._declared_vocabulary,
            model._fit,
            model._history_length,
            model._log_probabilities,
            model._block_masses,
        )

    def score_samples(self, X: Any) -> Array:
        """Compute the natural log probability of each sentence, with its end.

        Parameters
        ----------
        X : n_samples sentences, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        corpus = self._code(X)
        return np.add.reduceat(self._token_scores(corpus), corpus.offsets[:-1])

    def perplexity(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute exp(-mean log probability of a token); lower is better.

        Unknown words and the end of each sentence count as tokens.

        Parameters
        ----------
        X : n_samples sentences, as in `fit`
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        corpus = self._code(X, sample_weight)
        mean = np.average(self._token_scores(corpus), weights=corpus.weights)
        return float(np.exp(-mean))

    def next_word_proba(self, X: Any) -> Array:
        """Compute the distribution of the token that follows each beginning.

        Parameters
        ----------
        X : n_samples beginnings of sentences, as in `fit`
            An empty one asks for the first word.

        Returns
        -------
        ndarray of shape (n_samples, len(vocabulary_))
            The last column is the end of the sentence.
        """
        check_is_fitted(self)
        corpus = code_sentences(X, self.vocabulary_, whole=False)
        ends = corpus.offsets[1:] - 1
        histories = corpus.histories(self._history_length(), ends)
        every = np.arange(len(self.vocabulary_))
        return np.exp(tabulate(self._log_probabilities, histories, every))

    def sample(
        self, n_samples: int = 1, *, max_length: int = 10_000, random_state: Any = None
    ) -> Array:
        """Draw sentences.

        Parameters
        ----------
        n_samples : int, default=1
        max_length : int, default=10000
            A sentence is cut off at this many words.
        random_state : int, RandomState, Generator or None, default=None

        Returns
        -------
        object ndarray of shape (n_samples,)
            Lists of words, which may be empty or hold "<unk>".
        """
        check_is_fitted(self)
        check_integer(n_samples, "n_samples")
        check_integer(max_length, "max_length")
        rng, size = make_rng(random_state), len(self.vocabulary_)
        sentences: list[list[Any]] = [[] for _ in range(n_samples)]
        # A draw picks a block of the vocabulary, and then a word of the block.
        # A word costs far more to score than a block, so the blocks are small.
        width = max(isqrt(size) // 6, 2)
        masses = self._block_masses(np.arange(size) // width, 20 * n_samples)
        step = max(8 * _BLOCK * width // size, 1)
        for active in np.split(np.arange(n_samples), range(step, n_samples, step)):
            histories = np.full((len(active), self._history_length()), size)
            for _ in range(max_length):
                blocks, draws = _pick(masses(histories), rng.random(len(active)))
                codes = blocks[:, None] * width + np.arange(width)
                scores = self._log_probabilities(
                    histories.repeat(width, axis=0), np.minimum(codes, size - 1).ravel()
                )
                within = np.exp(scores).reshape(codes.shape) * (codes < size)
                words = blocks * width + _pick(within, draws)[0]
                going = words < size - 1
                active, words = active[going], words[going]
                if not len(active):
                    break
                histories = np.column_stack([histories[going], words])[:, 1:]
                for index, word in zip(active, self.vocabulary_[words]):
                    sentences[index].append(word)
        return ragged(sentences)

    def _automaton(self, words: Sequence[Any]) -> Automaton:
        """Give an acceptor of `words`, with one state for every possible history."""
        check_is_fitted(self)
        codes = code_words(self.vocabulary_, words)
        distinct, digits = np.unique(codes, return_inverse=True)
        base, length = len(distinct), self._history_length()
        n_states = sum(base**depth for depth in range(length + 1))
        if n_states * len(codes) > MAX_ARCS:
            raise ValueError(
                f"A search over {len(codes)} words under this {type(self).__name__} "
                f"needs {n_states * len(codes):,} arcs, and the limit is "
                f"{MAX_ARCS:,}. Lower its order, or use an NGramModel."
            )
        # Histories of each depth are numbered as numbers in base `base`.
        size, first = len(self.vocabulary_), 0
        levels, targets = [np.full((1, length), size)], []
        for depth in range(length + 1):
            following = np.arange(base**depth)[:, None] * base + digits
            if depth == length:
                targets.append(first + following % base**length)
                break
            first += base**depth
            targets.append(first + following)
            older = levels[-1][:, 1:].repeat(base, axis=0)
            levels.append(np.column_stack([older, np.tile(distinct, base**depth)]))
        histories, ends = np.concatenate(levels), np.append(codes, size - 1)
        table = tabulate(self._log_probabilities, histories, ends)
        return Automaton(
            start=0,
            offsets=np.arange(n_states + 1) * len(codes),
            arc_words=np.tile(np.arange(len(codes)), n_states),
            arc_targets=np.concatenate(targets).ravel(),
            arc_scores=table[:, :-1].flatten(),
            backoff_targets=np.full(n_states, -1),
            backoff_scores=np.zeros(n_states),
            final_scores=table[:, -1].copy(),
        )


def _pick(masses: Array, draws: Array) -> tuple[Array, Array]:
    """Invert each row's distribution, and say how far into its cell each draw fell."""
    sums, rows = masses.cumsum(axis=1), np.arange(len(masses))
    draws = np.clip(draws, 0, 1 - 1e-15) * sums[:, -1]
    cells = (sums[:, :-1] <= draws[:, None]).sum(axis=1)
    return cells, 1 - (sums[rows, cells] - draws) / masses[rows, cells]
