"""One column of tokens."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import coo_array, hstack
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from .. import _emissions
from .._data import (
    Array,
    Sequences,
    check_distribution,
    check_parameter,
    check_real,
    widened,
)
from .._training import DEFAULT_ALPHA, SMALLEST_PROBABILITY, Constraints, Gate, Inputs
from ._part import EmissionPart
from ._regression import residual_features

# The emission probabilities are stored dense: 800 MB at this size.
_MAX_CELLS = 100_000_000
# Frames are clustered by at most this many features of their tokens.
_MAX_DIMENSIONS = 32


class Categorical(EmissionPart):
    """A token in each frame, such as a letter, a word or a stage of a disease.

    Parameters
    ----------
    alphabet : collection of tokens, default=None
        All possible tokens, such as "ACGT" or range(6); any other is an error. None
        takes those in the training data, and adds one symbol for all unseen ones. In
        each state, that gets half the probability of the tokens seen only once.
    smoothing : float, default=0.01
        A count added for each symbol in each state. 0 gives plain maximum likelihood,
        if `alphabet` is declared.
    inputs : str, int, slice, or list of str or int, default=None
        Columns of X. With these, each state has a logistic regression on them.
    alpha : float, default=1e-3
        L2 penalty on the weights of the standardised inputs.

    Attributes
    ----------
    alphabet_ : ndarray of shape (n_tokens,)
        As declared, or else sorted.
    emissionprob_ : ndarray of shape (n_states, n_symbols)
        A column for each of `alphabet_` and, unless that was declared, a last one for
        unseen tokens.
    intercepts_ : ndarray of shape (n_states, n_symbols)
    coefs_ : ndarray of shape (n_states, n_symbols, n_inputs)
        The logits, in place of `emissionprob_`, if there are inputs.

    See Also
    --------
    skgm.sequence.CategoricalHMM : This emission on a Markov chain.

    References
    ----------
    .. [1] L. R. Rabiner and B.-H. Juang, "Fundamentals of Speech Recognition", Prentice
       Hall, 1993.

    Examples
    --------
    >>> from skgm.emissions import Categorical
    >>> from skgm.sequence import HMM
    >>> HMM(1, Categorical("ab", smoothing=0)).fit(["abbb"]).emissionprob_
    array([[0.25, 0.75]])
    """

    takes_tokens = is_discrete = True

    alphabet_: Array

    def __init__(
        self,
        alphabet: Any = None,
        *,
        smoothing: float = 0.01,
        inputs: Any = None,
        alpha: float = DEFAULT_ALPHA,
    ) -> None:
        self.alphabet = alphabet
        self.smoothing = smoothing
        self.inputs = inputs
        self.alpha = alpha

    @property
    def input_columns(self) -> Any:
        return () if self.inputs is None else self.inputs

    @property
    def n_symbols(self) -> int:
        return len(self.alphabet_) + (self.alphabet is None)

    def array_names(self) -> tuple[str, ...]:
        check_real(self.smoothing, "smoothing")
        check_real(self.alpha, "alpha")
        return ("emissionprob",) if self.inputs is None else ("intercepts", "coefs")

    def check_frozen(self, frozen: frozenset[str]) -> None:
        Gate.check_frozen("", frozen)

    def build(self, arrays: Mapping[str, Any]) -> _emissions.Emission:
        shape = self.n_states_, self.n_symbols
        if self.inputs is None:
            table = check_distribution(arrays["emissionprob"], "emissionprob", shape)
            return _emissions.Categorical(table, self.smoothing, self.alphabet_)
        columns = 1 + np.arange(self.n_inputs_)
        inputs = Inputs(columns, arrays["input_mean"], arrays["input_scale"])
        gate = Gate.from_arrays("", inputs, arrays, np.ones(shape, bool), self.alpha)
        return _emissions.Softmaxes(gate, 0, len(self.alphabet_))

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> _emissions.Emission:
        summary, size = constraints.summary, self.n_symbols
        assert summary is not None
        codes = np.fmin(summary.sample[:, 0], size).astype(np.intp)
        counts = np.bincount(codes, summary.sample_weights, size + 1)[:-1]
        padded = counts + 1e-3 * constraints.one_frame
        table = np.tile(padded / padded.sum(), (self.n_states_, 1))
        if self.inputs is None:
            return self.build({"emissionprob": table})
        logs = np.log(table)
        coefs = np.zeros((*table.shape, self.n_inputs_))
        return self.build({**given, "intercepts": logs - logs.mean(), "coefs": coefs})

    def describe(self, subset: Sequences) -> list[tuple[Array, tuple[str, ...]]]:
        """Tell frames apart by their tokens, and tokens by their neighbours."""
        size = self.n_symbols
        codes = np.fmin(subset.frames[:, 0], size).astype(np.intp)
        tables = [np.eye(size)] if size <= _MAX_DIMENSIONS else []
        if size > self.n_states_ + 1 or not tables:
            tables.append(_contexts(subset, codes, size))
        features = [np.vstack([t, t[0] * np.nan])[codes] for t in tables]
        if self.n_inputs_:
            return residual_features(features[0], subset.frames[:, 1:], subset)
        return [(own, ()) for own in features]

    def complete(self, given: dict[str, Any]) -> dict[str, Any]:
        n_states, tokens = self.n_states_, self.alphabet_
        if n_states * self.n_symbols * (self.n_inputs_ + 1) ** 2 > _MAX_CELLS:
            raise ValueError(
                f"n_states={n_states} by {self.n_symbols} symbols is over the limit of "
                f"{_MAX_CELLS} emission probabilities, or curvatures of inputs."
            )
        if "emissionprob" not in given or self.alphabet is not None:
            return given
        start = check_parameter(given["emissionprob"], "emissionprob")
        if start.shape == (n_states, len(tokens)):
            unseen = np.full(n_states, SMALLEST_PROBABILITY)
            return given | {"emissionprob": np.column_stack([start, unseen])}
        # With a gap among the integers, a spare column may be meant for the gap.
        has_gap = tokens.dtype.kind == "i" and tokens[-1] == len(tokens)
        if has_gap or start.shape != (n_states, len(tokens) + 1):
            raise ValueError(
                f"emissionprob has shape {start.shape}, for {n_states} states and "
                f"{len(tokens)} distinct tokens. Declare its columns in alphabet."
            )
        return given

    def widen(self, arrays: Mapping[str, Array], tokens: Array) -> dict[str, Array]:
        """Move the arrays to a larger alphabet, whose new tokens were unseen ones."""
        old = self.alphabet_
        if self.inputs is None:
            return {"emissionprob": widened(arrays["emissionprob"], old, tokens)}
        sources = widened(np.eye(len(old) + 1), old, tokens)
        chosen = sources.argmax(axis=0)
        intercepts = arrays["intercepts"][:, chosen] + np.log(sources.max(axis=0))
        return {"intercepts": intercepts, "coefs": arrays["coefs"][:, chosen]}

    def share_with_unseen(self, table: Array, counts: Array, is_column: bool) -> Array:
        """Give unseen tokens half the probability of those counted once.

        Halving a token in every state changes no posterior, so EM need not know.
        """
        table = table.copy()
        once = np.flatnonzero((counts[:-1] > 0) & (counts[:-1] < 1.5))
        if is_column and not len(once):
            # Such a column has shown all its levels, and its fit is often reported.
            table[:, -1] /= 10
            return table / table.sum(axis=1, keepdims=True)
        table[:, once] /= 2
        table[:, -1] += table[:, once].sum(axis=1)
        return table


def _contexts(subset: Sequences, codes: Array, size: int) -> Array:
    """Place each symbol by the symbols that come just before and after it."""
    later = np.flatnonzero(subset.times)
    counts = subset.frame_weights[later], (codes[later - 1], codes[later])
    pairs = coo_array(counts, shape=(size + 1, size + 1)).tocsr()[:-1, :-1]
    roots = hstack([pairs, pairs.T]).sqrt()
    rank = min(size, _MAX_DIMENSIONS)
    return normalize(roots @ randomized_svd(roots, rank, n_iter=3, random_state=0)[2].T)
