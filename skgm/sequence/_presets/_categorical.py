"""The hidden Markov model of tokens."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from ..._base import shape_of
from ..._data import (
    check_alphabet,
)
from ..._training import Tolerance
from ...emissions import Categorical
from ...transitions import Markov
from .._hmm._estimator import HMM


class CategoricalHMM(HMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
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
    init : {"auto", "segments", "kmeans", "random"} or dict, default="auto"
        As in `GaussianHMM`, but "random" scatters the states around the tokens'
        frequencies, and "auto" races such starts with clusters of tokens and of
        stretches. A dict may hold "emissionprob", whose zeros stay.
    topology, end, start, frozen, transmat_prior, stickiness, emission_prior
        As in `GaussianHMM`.
    max_iter, tol, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.

    Attributes
    ----------
    alphabet_ : ndarray of shape (n_tokens,)
        As declared, or else sorted.
    startprob_, transmat_, endprob_, state_occupancy_, n_iter_, converged_
        As in `GaussianHMM`.
    emissionprob_ : ndarray of shape (n_states, n_symbols)
        A column for each of `alphabet_` and, unless that was declared, a last one for
        unseen tokens.
    history_ : ndarray of shape (n_iter_,)
        The total log likelihood plus smoothing * sum(log(emissionprob)), as each
        iteration began. Unseen tokens get their share after the last.
    n_features_in_ : int
        Always 1.

    See Also
    --------
    BernoulliHMM : For several features that are 0 or 1.
    HMM : Any emission on any kind of chain.

    References
    ----------
    .. [1] L. R. Rabiner and B.-H. Juang, "Fundamentals of Speech Recognition", Prentice
       Hall, 1993.

    Examples
    --------
    >>> from skgm.sequence import CategoricalHMM
    >>> model = CategoricalHMM(2, topology="left-right").fit(["aaabb", "aabbbb"])
    >>> model.alphabet_.tolist(), model.predict(["aazbb"])[0][[0, -1]]
    (['a', 'b'], array([0, 1]))
    """

    def __init__(
        self,
        n_states: int = 2,
        *,
        alphabet: Any = None,
        smoothing: float = 0.01,
        topology: str | ArrayLike = "ergodic",
        end: str = "any",
        start: str = "free",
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
        self.start = start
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
    def from_params(  # type: ignore[override]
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
        shape = shape_of(emissionprob, "emissionprob", "n_states", "n_symbols")
        alphabet = range(shape[1]) if alphabet is None else alphabet
        tokens = check_alphabet(alphabet)
        closed = len(tokens) + 1 != shape[1]
        model = cls(shape[0], alphabet=alphabet if closed else None, end=end)
        model.alphabet_ = tokens
        return model._adopt_chain({"emissionprob": emissionprob, **arrays}, 1)

    def _parts(self) -> tuple[Any, Any]:
        return Categorical(self.alphabet, smoothing=self.smoothing), Markov()
