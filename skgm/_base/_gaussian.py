"""What estimators with Gaussian emissions share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Array, Sequences, check_parameter
from .._emissions import (
    Emission,
    Gaussians,
    Mixture,
    checked_gaussians,
    covariance_structure,
)
from .._models import gaussians_around
from .._training import SMALLEST_PROBABILITY, Constraints, summarize


def refuse_covars(*_: Any) -> None:
    raise AttributeError(
        "hmmlearn's covars_ is covariances_ here, shaped as in scikit-learn: for "
        "'diag' it holds only the diagonals."
    )


class GaussianFamily:
    """Builds Gaussians, or mixtures of them, from public arrays."""

    covariance_type: Any
    variance_floor: float
    n_features_in_: int

    _has_weights = True

    # A script from hmmlearn would otherwise set it to no effect.
    covars_ = property(refuse_covars, refuse_covars)

    def _gaussian_shape(self) -> tuple[int, ...]:
        """Check and return the shape of the means, without the features."""
        raise NotImplementedError

    def _emission_names(self) -> tuple[str, ...]:
        self._gaussian_shape()
        names = ("means", *covariance_structure(self.covariance_type)[0].names)
        return ("weights", *names) if self._has_weights else names

    def _name_groups(self) -> dict[str, tuple[str, ...]]:
        return {"covariances": covariance_structure(self.covariance_type)[0].names}

    def _build_emission(self, arrays: Mapping[str, Any]) -> Emission:
        shape = (*self._gaussian_shape(), self.n_features_in_)
        gaussians = checked_gaussians(arrays, shape, self.covariance_type)
        return (
            Mixture.over(gaussians, arrays["weights"])
            if self._has_weights
            else gaussians
        )

    def _means(self, arrays: Mapping[str, Any]) -> Array:
        shape = (*self._gaussian_shape(), self.n_features_in_)
        return check_parameter(arrays["means"], "means", shape).reshape(-1, shape[-1])

    def _constraints(self, data: Sequences, constraints: Constraints) -> Constraints:
        summary = summarize(data, max(4096, 32 * int(np.prod(self._gaussian_shape()))))
        return constraints.with_floor(self.variance_floor, summary)

    def _start_emission(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        find: Callable[[Constraints], tuple[Gaussians, Array]],
    ) -> dict[str, Any]:
        """Complete the given arrays. Lacking means, call `find` for Gaussians."""
        shape = self._gaussian_shape()
        start = {"weights": np.full(shape, 1 / shape[-1])} if self._has_weights else {}
        if given.keys() >= set(self._emission_names()) - {"weights"}:
            return start
        if "means" in given:
            held = replace(constraints, frozen=frozenset({"means"}))
            gaussians, _ = gaussians_around(
                data, self._means(given), self.covariance_type, held
            )
        else:
            gaussians, counts = find(replace(constraints, frozen=frozenset()))
            if self._has_weights:
                counts = (
                    counts.reshape(shape) + SMALLEST_PROBABILITY * constraints.one_frame
                )
                start = {"weights": counts / counts.sum(axis=-1, keepdims=True)}
        public = Gaussians(
            gaussians.means, gaussians.covariance, (*shape, data.n_features)
        )
        return public.arrays() | start


def shape_of(array: Any, name: str, *axes: str) -> tuple[int, ...]:
    """Return the shape of an array given to `from_params`, which has these axes."""
    shape = check_parameter(array, name).shape
    if len(shape) != len(axes) or 0 in shape:
        meaning = ", ".join(axes) + "," * (len(axes) == 1)
        raise ValueError(f"{name} must have shape ({meaning}), not {shape}.")
    return shape
