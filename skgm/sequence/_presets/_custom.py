"""The hidden Markov model over an emission that a user wrote."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from ..._data import check_integer, check_parameter
from ..._training import Tolerance
from ...emissions import BaseEmission
from ...transitions import Markov
from .._hmm._estimator import HMM


class CustomHMM(HMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model over a distribution of your own.

    It is `HMM` on a Markov chain.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    emission : BaseEmission
        The distribution in each state.
    init : {"auto", "segments", "kmeans", "random"} or dict, default="auto"
        As in `GaussianHMM`. A dict may hold the emission's parameters.
    topology, end, start, frozen, transmat_prior, stickiness, emission_prior
        As in `GaussianHMM`.
    max_iter, tol, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.

    Attributes
    ----------
    <name>_ : ndarray of shape (n_states, ...)
        One for each of the emission's `parameter_names`.
    startprob_, transmat_, endprob_, state_occupancy_, history_, n_iter_, converged_
        As in `GaussianHMM`.
    n_features_in_ : int

    See Also
    --------
    skgm.emissions.BaseEmission : The base class of an emission of your own.
    HMM : Any emission on any kind of chain.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import BaseEmission
    >>> from skgm.sequence import CustomHMM
    >>> class Geometric(BaseEmission):
    ...     parameter_names = ("chance",)
    ...
    ...     def log_densities(self, X, parameters):
    ...         chance = parameters["chance"]
    ...         return np.log(chance) + X * np.log1p(-chance)
    ...
    ...     def sufficient_statistics(self, X):
    ...         return X
    ...
    ...     def update(self, averages):
    ...         return {"chance": 1 / (1 + np.maximum(averages[:, 0], 1e-9))}
    >>> waits = np.array([1, 0, 2, 1, 40, 90, 60])
    >>> model = CustomHMM(2, Geometric(), topology="left-right").fit([waits])
    >>> model.predict([waits])[0]
    array([0, 0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        n_states: int = 2,
        emission: Any = None,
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
        self.emission = emission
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
        emission: BaseEmission,
        startprob: ArrayLike,
        n_features: int = 1,
        end: str = "any",
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        emission : BaseEmission
        startprob : array-like of shape (n_states,)
        n_features : int, default=1
        end : {"any", "last"}, default="any"
            With "last", what each row of `transmat` lacks of 1 is its exit.
        **arrays : array-like
            `transmat` and the emission's parameters. `endprob` is optional, and
            implies end="last".

        Returns
        -------
        CustomHMM
        """
        model = cls(check_parameter(startprob, "startprob").size, emission, end=end)
        n_features = check_integer(n_features, "n_features")
        return model._adopt_chain({"startprob": startprob, **arrays}, n_features)

    def _parts(self) -> tuple[Any, Any]:
        return self.emission, Markov()
