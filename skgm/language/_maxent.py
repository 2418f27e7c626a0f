"""A conditional exponential model of the next word."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.utils.validation import check_is_fitted

from .._base import warn_not_converged
from .._data import Array, check_integer, check_real
from .._training import threads
from ._automaton import Automaton
from ._base import BaseLanguageModel
from ._maxent_features import NestedFeatures
from ._ngram import LOG_ZERO, backoff_table, count_ngrams, model_of_table
from ._vocabulary import Corpus, code_words

# One step of L-BFGS may gain little by chance, so the gain is taken over several.
_SPAN = 5


class MaxEntLanguageModel(BaseLanguageModel):
    """A maximum entropy language model, with a feature for each n-gram seen.

    p(w | h) is proportional to the exponential of the summed weights of the n-grams
    that end h, w. A Gaussian prior on the weights does the smoothing.

    Parameters
    ----------
    order : int, default=3
        The length of the longest n-grams, from 1 to 32.
    alpha : float, default=0.4
        The precision of the prior: the penalty is alpha / 2 times the squared weights.
    vocabulary : collection of tokens, default=None
        The words. With "<unk>" among them, any other word is read as that; without,
        it is an error. None takes the training words and "<unk>".
    max_iter : int, default=200
        The most iterations of L-BFGS.
    tol : float, default=1e-3
        Training stops once five iterations gain less than this for each token.

    Attributes
    ----------
    vocabulary_ : object ndarray of shape (n_words,)
    ngram_model_ : NGramModel
        The same distribution in back-off form, which `io.write_arpa` can write.
    coef_ : list of `order` ndarrays
        The weight of each of `ngram_model_.ngram_keys_`.
    history_ : ndarray of shape (n_iter_,)
        The penalised log likelihood after each iteration.
    n_iter_ : int
    converged_ : bool

    See Also
    --------
    NGramModel : The same n-grams, counted and smoothed.

    Notes
    -----
    An iteration costs a few operations for each feature, and never sums over the
    vocabulary for each history. The result is exactly a back-off model, `ngram_model_`,
    which `skgm.io.write_arpa` can write. Triggers and skips do not nest, so they would
    lose the cheap normaliser and the back-off form.

    References
    ----------
    .. [1] A. L. Berger, S. A. Della Pietra and V. J. Della Pietra, "A maximum entropy
       approach to natural language processing", Computational Linguistics, 22(1), 1996.

    Examples
    --------
    >>> from skgm.language import MaxEntLanguageModel
    >>> X = [["call", "home"], ["call", "home"], ["go", "away"]]
    >>> model = MaxEntLanguageModel(2).fit(X)
    >>> model.vocabulary_[model.next_word_proba([["call"], ["go"]]).argmax(axis=1)]
    array(['home', 'away'], dtype=object)
    """

    def __init__(
        self,
        order: int = 3,
        *,
        alpha: float = 0.4,
        vocabulary: Any = None,
        max_iter: int = 200,
        tol: float = 1e-3,
    ) -> None:
        self.order = order
        self.alpha = alpha
        self.vocabulary = vocabulary
        self.max_iter = max_iter
        self.tol = tol

    @threads()
    def _fit(self, corpus: Corpus) -> None:
        alpha = check_real(self.alpha, "alpha", positive=True)
        max_iter = check_integer(self.max_iter, "max_iter")
        least_gain = check_real(self.tol, "tol") * corpus.weights.sum()
        features = NestedFeatures(*count_ngrams(corpus, self.order))
        # The curvature along a weight is about its count, which evens the steps out.
        # An unseen word starts as probable as any, so it is treated as the rarest one.
        counts = features.counts
        scales = (np.maximum(counts, counts[counts > 0].min()) + alpha) ** -0.5
        history: list[float] = []

        def loss(point: Array) -> tuple[float, Array]:
            value, gradient = features.loss(point * scales, alpha)
            return value, gradient * scales

        def settled() -> bool:
            recent = history[-_SPAN - 1 :]
            return len(recent) > _SPAN and recent[-1] - recent[0] < least_gain

        def record(intermediate_result: Any) -> None:
            history.append(-float(intermediate_result.fun))
            if settled():
                raise StopIteration

        options = {"maxiter": max_iter, "maxcor": 5, "ftol": 0, "gtol": 1e-10}
        start = np.zeros(len(scales))
        result = minimize(
            loss, start, jac=True, method="L-BFGS-B", callback=record, options=options
        )
        weights = result.x * scales
        table = features.table(weights)
        table.scores[0][-1] = LOG_ZERO
        self.ngram_model_ = model_of_table(self.vocabulary_, table)
        self.coef_ = [weights[level] for level in features.levels]
        self.history_ = np.array(history or [-result.fun])
        self.n_iter_ = len(self.history_)
        # Short of max_iter, L-BFGS stops only where rounding hides any further gain.
        self.converged_ = bool(settled() or len(history) < max_iter)
        if not self.converged_ and self.tol > 0:
            warn_not_converged(self, "token")

    def _history_length(self) -> int:
        return backoff_table(self.ngram_model_).history_length

    def _log_probabilities(self, histories: Array, words: Array) -> Array:
        return backoff_table(self.ngram_model_).log_probabilities(histories, words)

    def _block_masses(self, blocks: Array, n_draws: int) -> Callable[[Array], Array]:
        return backoff_table(self.ngram_model_).block_masses(blocks, n_draws)

    def _automaton(self, words: Sequence[Any]) -> Automaton:
        check_is_fitted(self)
        return backoff_table(self.ngram_model_).automaton(
            code_words(self.vocabulary_, words)
        )
