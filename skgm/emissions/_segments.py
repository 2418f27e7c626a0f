"""The emissions of a `SegmentModel` whose frames depend on their segment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data import Sequences, check_choice, check_integer, check_parameter
from .._emissions import (
    Gaussians,
    RandomMeans,
    Regions,
    SegmentEmission,
    Trends,
    check_variances,
    checked_gaussians,
    flat_gaussians,
)
from .._training import Constraints
from ._gaussian import GaussianPart

_EXTRA_NAMES = {"regions": (), "random-mean": ("mean_variances",), "trend": ("trends",)}
# Powers beyond this are too alike on [0, 1] for their sums to keep their digits.
_MAX_DEGREE = 4
_MAX_REGIONS = 1000


def check_segment(segment: Any, n_regions: Any, degree: Any) -> str:
    check_integer(n_regions, "n_regions", maximum=_MAX_REGIONS)
    check_integer(degree, "degree", maximum=_MAX_DEGREE)
    return check_choice(segment, "segment", ("frames", *_EXTRA_NAMES))


class Segments(GaussianPart):
    """Regions, random means or trends. They start from one Gaussian in each state."""

    def __init__(
        self, segment: str, covariance_type: Any, n_regions: int, degree: int
    ) -> None:
        self.segment = segment
        self.covariance_type = covariance_type
        self.n_regions = n_regions
        self.degree = degree

    @property
    def _shape(self) -> tuple[int, ...]:
        regions = (self.n_regions,) if self.segment == "regions" else ()
        return self.n_states_, *regions, self.n_features_in_

    def array_names(self) -> tuple[str, ...]:
        extra = _EXTRA_NAMES[self.segment]
        if extra and self.covariance_type != "diag":
            raise ValueError(
                f"segment={self.segment!r} needs covariance_type='diag', not "
                f"{self.covariance_type!r}."
            )
        return "means", *self._structure.names, *extra

    def locating_names(self) -> tuple[str, ...]:
        return ()

    def build(self, arrays: Mapping[str, Any]) -> SegmentEmission:
        gaussians = checked_gaussians(arrays, self._shape, self.covariance_type)
        means, variances = gaussians.means, gaussians.covariance.variances
        if self.segment == "random-mean":
            between = check_variances(
                arrays["mean_variances"], "mean_variances", means.shape
            )
            return RandomMeans(means, variances, between)
        if self.segment == "trend":
            shape = self.n_states_, self.degree, self.n_features_in_
            trends = check_parameter(arrays["trends"], "trends", shape)
            return Trends(np.concatenate([means[:, None], trends], axis=1), variances)
        return Regions(gaussians, self.n_regions)

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Gaussians:
        flat = flat_gaussians((self.n_states_,), self.covariance_type, constraints)
        if "means" not in given:
            return flat
        means = check_parameter(given["means"], "means", self._shape)
        means = means.reshape(self.n_states_, -1, self.n_features_in_).mean(axis=1)
        return Gaussians(means, flat.covariance)

    def finish(
        self,
        model: Any,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
    ) -> dict[str, Any]:
        copies = np.arange(self.n_states_).repeat(np.prod(self._shape[1:-1], dtype=int))
        start = model.arrays() | model.emission.take(copies, self._shape).arrays()
        if self.segment == "random-mean":
            start["mean_variances"] = np.maximum(
                start["covariances"] / 2, constraints.floor
            )
            start["covariances"] = start["mean_variances"]
        return start | {
            "trends": np.zeros((self.n_states_, self.degree, data.n_features))
        }
