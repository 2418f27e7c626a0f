"""Hidden Markov models of counts and of bits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data import Array, Sequences, check_parameter
from .._emissions import Bernoulli, Poisson, Rates
from .._training import Constraints, Tolerance
from ._clustered import ClusteredHMM, refuse_frames


class _RateStates(ClusteredHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    _family: ClassVar[type[Rates]]

    @classmethod
    def _from_means(cls, means: Any, end: str, arrays: dict[str, Any]) -> Self:
        name = cls._family.name
        shape = check_parameter(means, name).shape
        if len(shape) != 2 or 0 in shape:
            raise ValueError(
                f"{name} must have shape (n_states, n_features), not {shape}."
            )
        model = cls().set_params(n_states=shape[0], end=end)
        return model._adopt_chain({name: means, **arrays}, shape[1])

    def _check_frames(self, data: Sequences, columns: Array) -> None:
        largest = self._family.largest
        refuse_frames(
            data,
            columns,
            lambda x: (x < 0) | (x > largest) | (x > np.floor(x)),
            "bits must be 0 or 1"
            if largest == 1
            else "counts must be whole numbers from 0 up",
        )

    def _emission_names(self) -> tuple[str, ...]:
        return (self._family.name,)

    def _build_emission(self, arrays: Mapping[str, Any]) -> Rates:
        name, largest = self._family.name, self._family.largest
        means = check_parameter(
            arrays[name], name, (self.n_states, self.n_features_in_)
        )
        if means.min() < 0 or means.max() > largest:
            raise ValueError(f"{name} must lie between 0 and {largest:g}.")
        return self._family(means)

    def _flat(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Rates:
        assert constraints.summary is not None
        means = np.clip(constraints.summary.mean, 1e-3, self._family.largest - 1e-3)
        return self._family(np.tile(means, (self.n_states, 1)))

    def _embed(self, frames: Array) -> Array:
        # The root of a count has about the same spread at any rate.
        return np.sqrt(frames)


class PoissonHMM(_RateStates, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model of counts, with a Poisson rate for each state and feature.

    Entries are whole numbers from 0 up, or NaN if missing.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    init : {"auto", "segments", "random"} or dict, default="auto"
        "segments" cuts each sequence into equal parts, and "random" clusters around
        random frames. "auto" is "segments" for a chain that never moves back, and
        otherwise races several clusterings. A dict gives starting values for any of
        "startprob", "transmat", "endprob" and "lambdas".
    max_iter : int, default=1000
    tol : "auto" or float, default="auto"
    topology, end, frozen, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.
    transmat_prior, stickiness, emission_prior : float, default=0.0
        Conjugate priors, as in `GaussianHMM`.

    Attributes
    ----------
    lambdas_ : ndarray of shape (n_states, n_features)
        The rates. Training keeps them at 1e-10 or more.
    startprob_, transmat_, endprob_, state_occupancy_, history_, n_iter_, converged_
        As in `GaussianHMM`.
    n_features_in_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import PoissonHMM
    >>> counts = np.array([1, 0, 2, 1, 20, 18, 22, 20])
    >>> PoissonHMM(2, topology="left-right").fit([counts]).lambdas_.round(2).tolist()
    [[1.0], [20.0]]
    """

    _family = Poisson

    def __init__(
        self,
        n_states: int = 2,
        *,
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
        return cls._from_means(lambdas, end, arrays)


class BernoulliHMM(_RateStates, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model of bits, which are independent given the state.

    Entries are 0 or 1, False or True, or NaN if missing.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    init : {"auto", "segments", "random"} or dict, default="auto"
        "segments" cuts each sequence into equal parts, and "random" clusters around
        random frames. "auto" is "segments" for a chain that never moves back, and
        otherwise races several clusterings. A dict gives starting values for any of
        "startprob", "transmat", "endprob" and "probabilities".
    max_iter : int, default=1000
    tol : "auto" or float, default="auto"
    topology, end, frozen, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.
    transmat_prior, stickiness, emission_prior : float, default=0.0
        Conjugate priors, as in `GaussianHMM`.

    Attributes
    ----------
    probabilities_ : ndarray of shape (n_states, n_features)
        That each bit is 1. Training keeps them 1e-10 or more from 0 and 1.
    startprob_, transmat_, endprob_, state_occupancy_, history_, n_iter_, converged_
        As in `GaussianHMM`.
    n_features_in_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import BernoulliHMM
    >>> bits = np.array([[1, 0], [1, 0], [1, 0], [0, 1], [0, 1]])
    >>> BernoulliHMM(2, topology="left-right").fit([bits]).predict([bits])[0]
    array([0, 0, 0, 1, 1])
    """

    _family = Bernoulli

    def __init__(
        self,
        n_states: int = 2,
        *,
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
        return cls._from_means(probabilities, end, arrays)
