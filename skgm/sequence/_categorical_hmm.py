"""The hidden Markov model of tokens."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._chains import MarkovChain, is_left_right
from .._data import (
    Array,
    Sequences,
    check_alphabet,
    check_distribution,
    check_parameter,
    check_real,
    labelled,
    pack_own_tokens,
    ragged,
)
from .._emissions import Categorical
from .._models import (
    ChainModel,
    SymbolChainModel,
    search_symbols,
    symbol_counts,
    symbols_at_random,
    symbols_by_segments,
)
from .._training import SMALLEST_PROBABILITY, Constraints, Fit, Tolerance
from ._hmm import BaseHMM

# The emission probabilities are stored dense: 800 MB at this size.
_MAX_CELLS = 100_000_000


class CategoricalHMM(BaseHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model that emits one token at each frame.

    A sequence is a string of characters, a list of hashable tokens, or an array of
    shape (n_frames,) or (n_frames, 1). None and NaN are missing tokens.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000. n_states * n_symbols is at most 1e8.
    alphabet : collection of tokens, default=None
        All possible tokens, such as "ACGT" or range(6); any other is an error. None
        takes those in the training data, and adds one symbol for all unseen ones. In
        each state, that gets half the probability of the tokens seen only once.
    smoothing : float, default=0.01
        A count added for each symbol in each state. 0 gives plain maximum likelihood,
        if `alphabet` is declared.
    topology : {"ergodic", "left-right", "bakis"} or array-like, default="ergodic"
        The transitions allowed, as in `GaussianHMM`.
    end : {"any", "last"}, default="any"
        Whether a sequence must end by leaving the last state.
    init : {"auto", "segments", "random"} or dict, default="auto"
        "segments" cuts each sequence into equal parts, and "random" scatters the states
        around the tokens' frequencies. "auto" is "segments" for a chain that never
        moves back. Otherwise it races clusters of tokens, clusters of stretches and
        random starts on part of the data. A dict gives starting values for any of
        "startprob", "transmat", "endprob" and "emissionprob"; their zeros stay.
    frozen : collection of str, default=()
        Names, as in `init`, of parameters that keep their starting values.
    transmat_prior, stickiness, emission_prior : float, default=0.0
        Conjugate priors, as in `GaussianHMM`.
    max_iter : int, default=1000
        The most EM iterations.
    tol : "auto" or float, default="auto"
        "auto" ends at the optimum. With a number, EM stops when the objective gains
        less than that for each frame. 0 runs exactly `max_iter` iterations.
    n_init : int, default=1
        Number of starts. The likeliest result is kept.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted parameters, and keeps their alphabet.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts and `sample`.
    n_jobs : int, default=None
        How many starts run at once. Each uses threads in any case.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    alphabet_ : ndarray of shape (n_tokens,)
        As declared, or else sorted.
    startprob_ : ndarray of shape (n_states,)
    transmat_ : ndarray of shape (n_states, n_states)
        Row i sums to 1 - endprob_[i].
    endprob_ : ndarray of shape (n_states,)
        The probability of leaving the chain from each state; zeros if end="any".
    emissionprob_ : ndarray of shape (n_states, n_symbols)
        A column for each of `alphabet_` and, unless that was declared, a last one for
        unseen tokens.
    state_occupancy_ : ndarray of shape (n_states,)
        The expected number of training frames in each state. `fit` warns of zeros.
    history_ : ndarray of shape (n_iter_,)
        The total log likelihood plus smoothing * sum(log(emissionprob)), as each
        iteration began. Unseen tokens get their share after the last.
    n_iter_ : int
    converged_ : bool
        Whether `tol` was met.
    n_features_in_ : int
        Always 1.

    Examples
    --------
    >>> from skgm.sequence import CategoricalHMM
    >>> model = CategoricalHMM(2, topology="left-right").fit(["aaabb", "aabbbb"])
    >>> model.alphabet_.tolist(), model.predict(["aazbb"])[0][[0, -1]]
    (['a', 'b'], array([0, 1]))
    """

    _init_methods = ("auto", "segments", "random")

    alphabet_: Array
    emissionprob_: Array

    def __init__(
        self,
        n_states: int = 2,
        *,
        alphabet: Any = None,
        smoothing: float = 0.01,
        topology: str | ArrayLike = "ergodic",
        end: str = "any",
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: Any = (),
        transmat_prior: float = 0.0,
        stickiness: float = 0.0,
        emission_prior: float = 0.0,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        n_init: int = 1,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_states = n_states
        self.alphabet = alphabet
        self.smoothing = smoothing
        self.topology = topology
        self.end = end
        self.init = init
        self.frozen = frozen
        self.transmat_prior = transmat_prior
        self.stickiness = stickiness
        self.emission_prior = emission_prior
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_params(
        cls,
        *,
        emissionprob: ArrayLike,
        alphabet: Any = None,
        end: str = "any",
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        emissionprob : array-like of shape (n_states, n_symbols)
        alphabet : collection of tokens, default=None
            The token of each column; None means range(n_symbols). If it is one short,
            the last column is for unseen tokens.
        end : {"any", "last"}, default="any"
            With "last", what each row of `transmat` lacks of 1 is its exit.
        **arrays : array-like
            `startprob` and `transmat`. `endprob` is optional, and implies end="last".

        Returns
        -------
        CategoricalHMM
        """
        shape = check_parameter(emissionprob, "emissionprob").shape
        if len(shape) != 2 or 0 in shape:
            raise ValueError(
                f"emissionprob must have shape (n_states, n_symbols), not {shape}."
            )
        alphabet = range(shape[1]) if alphabet is None else alphabet
        tokens = check_alphabet(alphabet)
        closed = len(tokens) + 1 != shape[1]
        model = cls(shape[0], alphabet=alphabet if closed else None, end=end)
        model.alphabet_ = tokens
        return model._adopt_chain({"emissionprob": emissionprob, **arrays}, 1)

    def sample(
        self,
        n_samples: int = 1,
        n_frames: int | None = None,
        *,
        random_state: Any = None,
    ) -> tuple[Array, Array]:
        """Draw sequences of the tokens in `alphabet_`, with their states.

        Parameters
        ----------
        n_samples : int, default=1
            Number of sequences.
        n_frames : int, default=None
            Their length. None lets a chain with end="last" run until it exits, and
            means 100 otherwise.
        random_state : int, RandomState, Generator or None, default=None
            None uses the estimator's.

        Returns
        -------
        X, paths : object ndarrays of shape (n_samples,)
            Each item has shape (n_frames,).
        """
        X, paths = super().sample(n_samples, n_frames, random_state=random_state)
        return ragged([self.alphabet_[codes[:, 0]] for codes in X]), paths

    @labelled("feature")
    def impute(self, X: Any) -> Array:
        """Fill each missing token with the likeliest one, given its whole sequence.

        Parameters
        ----------
        X : n_samples sequences of tokens

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item is an object array of shape (n_frames,).
        """
        filled, tokens = super().impute(X), self.alphabet_.astype(object)
        result = []
        for given, codes in zip(X, filled):
            items = ragged(
                list(np.ravel(given) if getattr(given, "ndim", 1) == 2 else given)
            )
            # A token outside the alphabet is not missing, and stays as it was.
            known = codes[:, 0] < len(tokens)
            items[known] = tokens[codes[known, 0].astype(np.intp)]
            result.append(items)
        return ragged(result)

    def _column_names(self, kind: str, arguments: Mapping[str, Any]) -> Any:
        if kind == "forecast":
            return [*self.alphabet_.tolist(), "<unk>"][: self._n_symbols]
        return super()._column_names(kind, arguments)

    def _state_keys(self) -> Array:
        return self.emissionprob_[None] @ np.arange(self._n_symbols)

    @property
    def _n_symbols(self) -> int:
        return len(self.alphabet_) + (self.alphabet is None)

    def _pack(self, X: Any, *, reset: bool) -> Sequences:
        data = pack_own_tokens(self, X, reset=reset)
        if reset:
            self.n_features_in_ = 1
        return data

    def _emission_names(self) -> tuple[str, ...]:
        check_real(self.smoothing, "smoothing")
        return ("emissionprob",)

    def _build_emission(self, arrays: Mapping[str, Any]) -> Categorical:
        shape = self.n_states, self._n_symbols
        emissionprob = check_distribution(arrays["emissionprob"], "emissionprob", shape)
        return Categorical(emissionprob, self.smoothing, self.alphabet_)

    def _build(self, arrays: Mapping[str, Any]) -> ChainModel:
        model = super()._build(arrays)
        return SymbolChainModel(model.chain, model.emission)

    def _fit(self, data: Sequences) -> Self:
        learnt = self.alphabet is None and not self._is_warm()
        # A class's model must keep the alphabet that it shares with the others.
        if learnt and data.whole is None and not data.weights.all():
            used = symbol_counts(data, len(self.alphabet_)) > 0
            if not used.any():
                raise ValueError("The sequences with weight hold only missing tokens.")
            codes = np.append(np.cumsum(used) - 1.0, np.nan)
            values = codes[np.fmin(data.values, len(used)).astype(np.intp)]
            data, self.alphabet_ = replace(data, values=values), self.alphabet_[used]
        return super()._fit(data)

    def _given(self, names: tuple[str, ...]) -> dict[str, Any]:
        if self.n_states * self._n_symbols > _MAX_CELLS:
            raise ValueError(
                f"n_states={self.n_states} by {self._n_symbols} symbols is over the "
                f"limit of {_MAX_CELLS} emission probabilities."
            )
        given = super()._given(names)
        if "emissionprob" not in given or self.alphabet is not None or self._is_warm():
            return given
        start = check_parameter(given["emissionprob"], "emissionprob")
        tokens = self.alphabet_
        if start.shape == (self.n_states, len(tokens)):
            unseen = np.full(self.n_states, SMALLEST_PROBABILITY)
            return given | {"emissionprob": np.column_stack([start, unseen])}
        # With a gap among the integers, a spare column may be meant for the gap.
        has_gap = tokens.dtype.kind == "i" and tokens[-1] == len(tokens)
        if has_gap or start.shape != (self.n_states, len(tokens) + 1):
            raise ValueError(
                f"emissionprob has shape {start.shape}, for {self.n_states} states and "
                f"{len(tokens)} distinct tokens. Declare its columns in alphabet."
            )
        return given

    def _start_states(
        self,
        chain: MarkovChain,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        if "emissionprob" in given:
            return {}
        method = self.init if isinstance(self.init, str) else "auto"
        n_states, n_symbols = self.n_states, self._n_symbols
        if method == "auto" and is_left_right(chain.transmat > 0):
            method = "segments"
        if method == "segments":
            parts = rng.gamma(4.0, size=n_states) if restart else np.ones(n_states)
            cuts = np.cumsum(parts)[:-1] / parts.sum()
            start = symbols_by_segments(data, cuts, n_symbols)
        elif method == "auto" and not restart:
            chain, start = search_symbols(chain, data, n_symbols, constraints, rng)
        else:
            start = symbols_at_random(data, (n_states, n_symbols), rng)
        return chain.arrays() | {"emissionprob": start}

    def _store(self, fit: Fit[ChainModel]) -> None:
        alphabet = self.alphabet_
        super()._store(fit)
        self.alphabet_ = alphabet

    def _report(
        self, fit: Fit[ChainModel], data: Sequences, constraints: Constraints
    ) -> None:
        super()._report(fit, data, constraints)
        if (
            self.alphabet is not None
            or "emissionprob" in constraints.frozen
            or not fit.history
        ):
            return
        # Halving a token in every state changes no posterior, so EM need not know.
        counts = symbol_counts(data.whole or data, self._n_symbols)[:-1]
        once = np.flatnonzero((counts > 0) & (counts < 1.5 * constraints.one_frame))
        shares = self.emissionprob_.copy()
        shares[:, once] /= 2
        shares[:, -1] += shares[:, once].sum(axis=1)
        self.emissionprob_ = shares
