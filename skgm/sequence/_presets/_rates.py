"""Hidden Markov models of counts and of bits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from ..._base import shape_of
from ..._training import Tolerance
from ...emissions import Bernoulli, Poisson
from ...transitions import Markov
from .._hmm._estimator import HMM


class PoissonHMM(HMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model of counts, with a Poisson rate for each state and feature.

    Entries are whole numbers from 0 up, or NaN if missing.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    init : {"auto", "segments", "kmeans", "random"} or dict, default="auto"
        As in `GaussianHMM`. A dict may hold "lambdas".
    topology, end, start, frozen, transmat_prior, stickiness, emission_prior
        As in `GaussianHMM`.
    max_iter, tol, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.

    Attributes
    ----------
    lambdas_ : ndarray of shape (n_states, n_features)
        The rates. Training keeps them at 1e-10 or more.
    startprob_, transmat_, endprob_, state_occupancy_, history_, n_iter_, converged_
        As in `GaussianHMM`.
    n_features_in_ : int

    See Also
    --------
    skgm.emissions.NegativeBinomial : For counts that vary more than a Poisson's.
    HMM : Any emission on any kind of chain.

    References
    ----------
    .. [1] W. Zucchini, I. L. MacDonald and R. Langrock, "Hidden Markov Models for Time
       Series: An Introduction Using R", CRC Press, 2016.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import PoissonHMM
    >>> counts = np.array([1, 0, 2, 1, 20, 18, 22, 20])
    >>> PoissonHMM(2, topology="left-right").fit([counts]).lambdas_.round(2).tolist()
    [[1.0], [20.0]]
    """

    def __init__(
        self,
        n_states: int = 2,
        *,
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
        cls, *, lambdas: ArrayLike, end: str = "any", **arrays: ArrayLike
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        lambdas : array-like of shape (n_states, n_features)
        end : {"any", "last"}, default="any"
            With "last", what each row of `transmat` lacks of 1 is its exit.
        **arrays : array-like
            `startprob` and `transmat`. `endprob` is optional, and implies end="last".

        Returns
        -------
        PoissonHMM
        """
        n_states, n_features = shape_of(lambdas, "lambdas", "n_states", "n_features")
        model = cls(n_states, end=end)
        return model._adopt_chain({"lambdas": lambdas, **arrays}, n_features)

    def _parts(self) -> tuple[Any, Any]:
        return Poisson(), Markov()


class BernoulliHMM(HMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model of bits, which are independent given the state.

    Entries are 0 or 1, False or True, or NaN if missing.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    init : {"auto", "segments", "kmeans", "random"} or dict, default="auto"
        As in `GaussianHMM`. A dict may hold "probabilities".
    topology, end, start, frozen, transmat_prior, stickiness, emission_prior
        As in `GaussianHMM`.
    max_iter, tol, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.

    Attributes
    ----------
    probabilities_ : ndarray of shape (n_states, n_features)
        That each bit is 1. Training keeps them 1e-10 or more from 0 and 1.
    startprob_, transmat_, endprob_, state_occupancy_, history_, n_iter_, converged_
        As in `GaussianHMM`.
    n_features_in_ : int

    See Also
    --------
    CategoricalHMM : For one token a frame.
    HMM : Any emission on any kind of chain.

    References
    ----------
    .. [1] W. Zucchini, I. L. MacDonald and R. Langrock, "Hidden Markov Models for Time
       Series: An Introduction Using R", CRC Press, 2016.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import BernoulliHMM
    >>> bits = np.array([[1, 0], [1, 0], [1, 0], [0, 1], [0, 1]])
    >>> BernoulliHMM(2, topology="left-right").fit([bits]).predict([bits])[0]
    array([0, 0, 0, 1, 1])
    """

    def __init__(
        self,
        n_states: int = 2,
        *,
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
        cls, *, probabilities: ArrayLike, end: str = "any", **arrays: ArrayLike
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        probabilities : array-like of shape (n_states, n_features)
        end : {"any", "last"}, default="any"
            With "last", what each row of `transmat` lacks of 1 is its exit.
        **arrays : array-like
            `startprob` and `transmat`. `endprob` is optional, and implies end="last".

        Returns
        -------
        BernoulliHMM
        """
        n_states, n_features = shape_of(
            probabilities, "probabilities", "n_states", "n_features"
        )
        model = cls(n_states, end=end)
        return model._adopt_chain(
            {"probabilities": probabilities, **arrays}, n_features
        )

    def _parts(self) -> tuple[Any, Any]:
        return Bernoulli(), Markov()
