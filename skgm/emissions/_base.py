"""The base class of emissions that are written as a few formulas."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from .._data import Array, check_parameter
from .._emissions import Custom, check_by_state
from .._training import Constraints
from ._part import EmissionPart


class BaseEmission(EmissionPart, ABC):
    """Base class for a distribution of your own, on any chain and in any classifier.

    Name the parameters in `parameter_names`, and define `log_densities`. Then define
    `sufficient_statistics` and `update` or, if the statistics depend on the
    parameters, `statistics`, `maximize` and `guess`. `Gamma`, `VonMises`, `StudentT`
    and `NegativeBinomial` are written in this way.

    The object holds only settings, given to `__init__` as in any estimator. Parameters
    are passed to it as a dict of arrays whose first axis runs over states. Methods may
    run on several threads at once. These are optional:

    - ``sample(states, parameters, rng)`` returns a frame for each entry of `states`.
    - ``moments(parameters)`` returns means and variances, both of shape
      (n_states, n_features), for `forecast` and `impute`.
    - ``cdf(X, parameters)`` returns each feature's distribution function, of shape
      (n_frames, n_states, n_features), for residuals. Discrete ones also get X - 1.
    - ``gradients(averages, parameters)`` returns a dict of the derivatives of the mean
      log density. Without it they are found numerically, and a score space takes them
      only if its `wrt` names them.
    - ``expected_statistics(parameters)`` returns the averages that a state's own
      frames would have, for `partial_fit` and MMI. Without it, they are solved for.

    Attributes
    ----------
    parameter_names : tuple of str
    bounds : dict of str to (float, float)
        The open interval of each parameter that has a lower bound.
    scale_name : str or None
        A parameter, of shape (n_states, n_features), in the units of the data.
        Training keeps its square above the variance floor.
    angle_names : tuple of str
        The parameters that are angles, so that a bootstrap can unwrap them.
    size_name : str or None
        A positive parameter of that shape, such as the mean of amounts. Where it is
        under the spread of the data, the scale's floor shrinks with it.
    univariate : bool
        If true, the methods get one column at a time, with parameters of shape
        (n_states, 1). The columns are then independent, and each can be missing alone.
    allow_nan : bool
        If true, the methods get frames that are partly missing.
    is_discrete : bool
        Whether the values are whole numbers, with probabilities in place of densities.

    See Also
    --------
    skgm.sequence.HMM : The estimator that takes an emission.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import BaseEmission
    >>> from skgm.sequence import HMM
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
    >>> HMM(1, Exponential()).fit([np.array([1.0, 3.0])]).rates_
    array([[0.5]])
    """

    parameter_names: ClassVar[tuple[str, ...]] = ()
    bounds: ClassVar[Mapping[str, tuple[float, float]]] = {}
    scale_name: ClassVar[str | None] = None
    angle_names: ClassVar[tuple[str, ...]] = ()
    size_name: ClassVar[str | None] = None
    univariate: ClassVar[bool] = False
    allow_nan: ClassVar[bool] = False

    @abstractmethod
    def log_densities(self, X: Array, parameters: dict[str, Array]) -> Array:
        """Score frames under each state.

        Parameters
        ----------
        X : ndarray of shape (n_frames, n_features)
        parameters : dict of ndarrays of shape (n_states, ...)

        Returns
        -------
        ndarray of shape (n_frames, n_states)
        """

    def sufficient_statistics(self, X: Array) -> Array:
        """Compute, for each frame, the terms whose averages `update` needs.

        Parameters
        ----------
        X : ndarray of shape (n_frames, n_features)
            May have no rows.

        Returns
        -------
        ndarray of shape (n_frames, n_statistics)
        """
        raise TypeError(
            f"{type(self).__name__} must define sufficient_statistics and update, or "
            "else statistics, maximize and guess."
        )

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
        raise TypeError(f"{type(self).__name__} must define update.")

    def statistics(
        self, X: Array, weights: Array, parameters: dict[str, Array]
    ) -> Array:
        """Sum each state's statistics; by default, `sufficient_statistics`.

        Parameters
        ----------
        X : ndarray of shape (n_frames, n_features)
        weights : ndarray of shape (n_states, n_frames)
        parameters : dict of ndarrays of shape (n_states, ...)

        Returns
        -------
        ndarray of shape (n_states, n_statistics)
        """
        terms = np.asarray(self.sufficient_statistics(X))
        if terms.ndim != 2 or len(terms) != len(X):
            raise ValueError(
                f"The result of {type(self).__name__}.sufficient_statistics must have "
                f"shape (n_frames, n_statistics), not {terms.shape}."
            )
        return weights @ terms

    def maximize(
        self, averages: Array, parameters: dict[str, Array], frozen: frozenset[str]
    ) -> dict[str, Array]:
        """Find parameters that are likelier than the present ones; by default `update`.

        Parameters
        ----------
        averages : ndarray of shape (n_states, n_statistics)
        parameters : dict of ndarrays of shape (n_states, ...)
        frozen : frozenset of str
            The parameters that will keep their present values.

        Returns
        -------
        dict of ndarrays of shape (n_states, ...)
        """
        return self.update(averages)

    def guess(self, X: Array, weights: Array) -> dict[str, Array]:
        """Fit one state, roughly, to all the frames; by default through `update`.

        Parameters
        ----------
        X : ndarray of shape (n_frames, n_features)
        weights : ndarray of shape (n_frames,)

        Returns
        -------
        dict of ndarrays of shape (1, ...)
        """
        averages = BaseEmission.statistics(self, X, weights[None] / weights.sum(), {})
        name = f"The result of {type(self).__name__}.sufficient_statistics"
        return self.update(check_parameter(averages, name))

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

    # What an HMM asks of it

    @property
    def has_closed_form(self) -> bool:
        return type(self).statistics is BaseEmission.statistics

    @property
    def has_variances(self) -> bool:
        return self.scale_name is not None

    def array_names(self) -> tuple[str, ...]:
        names = self.parameter_names
        if isinstance(names, str) or not names:
            raise ValueError(
                f"parameter_names must be a tuple of names, not {names!r}."
            )
        return tuple(names)

    def locating_names(self) -> tuple[str, ...]:
        names = self.array_names()
        return names[:1] if self.scale_name else names

    def check_frozen(self, frozen: frozenset[str]) -> None:
        # `update` finds the best values only for all the parameters at once.
        names = self.array_names()
        if type(self).maximize is BaseEmission.maximize and 0 < len(frozen) < len(
            names
        ):
            raise ValueError(f"frozen must hold all of {list(names)}, or none.")

    def faults(self) -> list[tuple[Any, str]]:
        if self.univariate or self.allow_nan:
            return []
        reason = (
            f"{type(self).__name__} can miss only whole frames; give independent "
            "columns a Stream each"
        )
        return [(lambda x: np.isnan(x) & ~np.isnan(x).all(1, keepdims=True), reason)]

    def build(self, arrays: Mapping[str, Any]) -> Custom:
        values = {}
        for name in self.array_names():
            values[name] = value = check_by_state(arrays[name], name, self.n_states_)
            if self.univariate or name == self.scale_name:
                check_parameter(value, name, (self.n_states_, self.n_features_in_))
            low, high = self.bounds.get(name, (-np.inf, np.inf))
            if not ((low < value) & (value < high)).all():
                raise ValueError(f"{name} must lie between {low:g} and {high:g}.")
        return Custom(self, values)

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Custom:
        summary = constraints.summary
        assert summary is not None
        flat = Custom.flat(self, summary.sample, summary.sample_weights, self.n_states_)
        if name := self.scale_name:
            flat.values[name] = np.maximum(
                flat.values[name], np.sqrt(constraints.floor)
            )
        return flat
