"""Emissions that users write, and the hidden Markov model over them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._chains import MarkovChain
from .._data import Array, Sequences, check_integer, check_parameter
from .._emissions import Custom, check_by_state
from .._training import Constraints, Tolerance
from ._clustered import ClusteredHMM, refuse_frames


class BaseEmission(BaseEstimator, ABC):
    """Base class for a distribution of your own, in a `CustomHMM` or a `Stream`.

    Name the parameters in `parameter_names`, and define `log_densities`,
    `sufficient_statistics` and `update`. The object holds only settings, given to
    `__init__` as in any estimator. Parameters are passed to it as a dict of arrays
    whose first axis runs over states. Methods may run on several threads at once.

    Three more methods are optional:

    - ``sample(states, parameters, rng)`` returns a frame for each entry of `states`.
    - ``moments(parameters)`` returns means and variances, both of shape
      (n_states, n_features), for `forecast` and `impute`.
    - ``expected_statistics(parameters)`` undoes `update`, for `partial_fit`.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import BaseEmission, CustomHMM
    >>> class Exponential(BaseEmission):
    ...     parameter_names = ("rates",)
    ...
    ...     def log_densities(self, X, parameters):
    ...         rates = parameters["rates"]
    ...         return np.log(rates).sum(axis=1) - X @ rates.T
    ...
    ...     def sufficient_statistics(self, X):
    ...         return X
    ...
    ...     def update(self, averages):
    ...         return {"rates": 1 / averages}
    >>> CustomHMM(1, Exponential()).fit([np.array([1.0, 3.0])]).rates_
    array([[0.5]])
    """

    parameter_names: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def log_densities(self, X: Array, parameters: dict[str, Array]) -> Array:
        """Score frames under each state.

        Parameters
        ----------
        X : ndarray of shape (n_frames, n_features)
            Never holds NaN.
        parameters : dict of ndarrays of shape (n_states, ...)

        Returns
        -------
        ndarray of shape (n_frames, n_states)
        """

    @abstractmethod
    def sufficient_statistics(self, X: Array) -> Array:
        """Compute, for each frame, the terms whose averages `update` needs.

        Parameters
        ----------
        X : ndarray of shape (n_frames, n_features)
            Never holds NaN, and may have no rows.

        Returns
        -------
        ndarray of shape (n_frames, n_statistics)
        """

    @abstractmethod
    def update(self, averages: Array) -> dict[str, Array]:
        """Find the likeliest parameters.

        Parameters
        ----------
        averages : ndarray of shape (n_states, n_statistics)
            The statistics, averaged over each state's frames. States with no frames
            are left out, and keep their parameters.

        Returns
        -------
        dict of ndarrays of shape (n_states, ...)
        """

    def n_parameters(self, parameters: dict[str, Array]) -> int:
        """Count the free parameters, for `aic` and `bic`; by default, every entry.

        Parameters
        ----------
        parameters : dict of ndarrays of shape (n_states, ...)

        Returns
        -------
        int
        """
        return sum(array.size for array in parameters.values())


class CustomHMM(ClusteredHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model over a distribution of your own.

    A frame may be missing, but only as a whole. The emission's parameters may be
    frozen, but only all together.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    emission : BaseEmission
        The distribution in each state.
    init : {"auto", "segments", "random"} or dict, default="auto"
        "segments" cuts each sequence into equal parts, and "random" clusters around
        random frames. "auto" is "segments" for a chain that never moves back, and
        otherwise races several clusterings. A dict gives starting values for any of
        "startprob", "transmat", "endprob" and the emission's parameters.
    max_iter : int, default=1000
    tol : "auto" or float, default="auto"
    topology, end, frozen, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.
    transmat_prior, stickiness, emission_prior : float, default=0.0
        Conjugate priors, as in `GaussianHMM`.

    Attributes
    ----------
    <name>_ : ndarray of shape (n_states, ...)
        One for each of the emission's `parameter_names`.
    startprob_, transmat_, endprob_, state_occupancy_, history_, n_iter_, converged_
        As in `GaussianHMM`.
    n_features_in_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import BaseEmission, CustomHMM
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

    def _check_frames(self, data: Sequences, columns: Array) -> None:
        if data.has_missing:
            refuse_frames(
                data,
                columns,
                lambda x: np.isnan(x) & ~np.isnan(x).all(axis=1, keepdims=True),
                f"{type(self.emission).__name__} can miss only whole frames; give "
                "independent columns a Stream each",
            )

    def _emission_names(self) -> tuple[str, ...]:
        if not isinstance(self.emission, BaseEmission):
            raise TypeError(
                f"emission must be an instance of a subclass of BaseEmission, not "
                f"{self.emission!r}."
            )
        names = self.emission.parameter_names
        taken = {
            *MarkovChain.names,
            "history",
            "n_iter",
            "converged",
            "state_occupancy",
        }
        if isinstance(names, str) or not names or taken & set(names):
            raise ValueError(
                f"The emission's parameter_names must be a tuple of names other than "
                f"{sorted(taken)}, not {names!r}."
            )
        return tuple(names)

    def _state_keys(self) -> Array:
        if hasattr(self.emission, "moments"):
            return super()._state_keys()
        arrays = self._model().emission.arrays().values()
        return np.hstack([array.reshape(self.n_states, -1) for array in arrays]).T

    def _frozen(self) -> frozenset[str]:
        frozen = super()._frozen()
        check_frozen_together(self._emission_names(), frozen)
        return frozen

    def _build_emission(self, arrays: Mapping[str, Any]) -> Custom:
        names, size = self._emission_names(), self.n_states
        parameters = {name: check_by_state(arrays[name], name, size) for name in names}
        return Custom(self.emission, parameters)

    def _flat(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Custom:
        assert constraints.summary is not None
        frames, weights = constraints.summary.sample, constraints.summary.sample_weights
        return Custom.flat(self.emission, frames, weights, self.n_states)


def check_frozen_together(names: tuple[str, ...], frozen: frozenset[str]) -> None:
    """A user's `update` finds the best values only for all parameters at once."""
    if 0 < len(frozen & set(names)) < len(names):
        raise ValueError(f"frozen must hold all of {list(names)}, or none.")
