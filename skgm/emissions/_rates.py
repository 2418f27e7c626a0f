"""Counts and bits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from .. import _emissions
from .._data import check_parameter
from .._training import Constraints
from ._part import EmissionPart

NOT_COUNTS = (
    lambda x: (x < 0) | (x > np.floor(x)),
    "counts must be whole numbers from 0 up",
)


class _RatePart(EmissionPart):
    is_discrete = True
    _family: ClassVar[type[_emissions.Rates]]

    def array_names(self) -> tuple[str, ...]:
        return (self._family.name,)

    def build(self, arrays: Mapping[str, Any]) -> _emissions.Rates:
        name, largest = self._family.name, self._family.largest
        means = check_parameter(
            arrays[name], name, (self.n_states_, self.n_features_in_)
        )
        if means.min() < 0 or means.max() > largest:
            raise ValueError(f"{name} must lie between 0 and {largest:g}.")
        return self._family(means)

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> _emissions.Rates:
        assert constraints.summary is not None
        means = np.clip(constraints.summary.mean, 1e-3, self._family.largest - 1e-3)
        return self._family(np.tile(means, (self.n_states_, 1)))


class Poisson(_RatePart):
    """Counts, with a rate for each state and column.

    Attributes
    ----------
    lambdas_ : ndarray of shape (n_states, n_features)
        Training keeps them at 1e-10 or more.

    See Also
    --------
    NegativeBinomial : For counts that vary more than their mean.
    ZeroInflated : For an excess of zeros.

    References
    ----------
    .. [1] W. Zucchini, I. L. MacDonald and R. Langrock, "Hidden Markov Models for Time
       Series: An Introduction Using R", CRC Press, 2016.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import Poisson
    >>> from skgm.sequence import HMM
    >>> HMM(1, Poisson()).fit([np.array([1, 0, 5])]).lambdas_
    array([[2.]])
    """

    _family = _emissions.Poisson

    def faults(self) -> list[tuple[Any, str]]:
        return [NOT_COUNTS]


class Bernoulli(_RatePart):
    """Bits, which are independent given the state.

    Attributes
    ----------
    probabilities_ : ndarray of shape (n_states, n_features)
        That each bit is 1. Training keeps them 1e-10 or more from 0 and 1.

    See Also
    --------
    Categorical : For a column of any tokens.

    References
    ----------
    .. [1] W. Zucchini, I. L. MacDonald and R. Langrock, "Hidden Markov Models for Time
       Series: An Introduction Using R", CRC Press, 2016.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import Bernoulli
    >>> from skgm.sequence import HMM
    >>> HMM(1, Bernoulli()).fit([np.array([1, 0, 0, 0])]).probabilities_
    array([[0.25]])
    """

    _family = _emissions.Bernoulli

    def faults(self) -> list[tuple[Any, str]]:
        return [
            (lambda x: (x < 0) | (x > 1) | (x > np.floor(x)), "bits must be 0 or 1")
        ]
