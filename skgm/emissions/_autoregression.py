"""The emissions of `AutoregressiveHMM` and `BuriedMarkovModel`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import (
    Array,
    Sequences,
    check_choice,
    check_integer,
    check_parameter,
    check_real,
)
from .._emissions import (
    Autoregressions,
    LagDesign,
    Mixture,
    covariance_structure,
    side_by_side,
)
from .._models import with_chosen_edges
from .._training import Constraints, run_em
from ._regression import Regression

# The edges need only rough state posteriors.
_STEPS_BEFORE_EDGES, _TOL_BEFORE_EDGES = 10, 1e-3


class Autoregression(Regression):
    """A mixture of autoregressions in each state, with coefficients arranged by lag."""

    inputs = None
    _engine = Autoregressions

    def __init__(
        self, lags: Any, covariance_type: Any, n_mix: int, ridge: float
    ) -> None:
        self.lags = lags
        self.covariance_type = covariance_type
        self.n_mix = n_mix
        self.ridge = ridge

    @property
    def n_gaussians(self) -> int:
        return check_integer(self.n_mix, "n_mix")

    def array_names(self) -> tuple[str, ...]:
        moments = "feature_means", "feature_variances"
        return "intercepts", "coefs", "weights", *self._structure.names, *moments

    def _design(self, arrays: Mapping[str, Any], ridge: float = 0.0) -> LagDesign:
        return super()._design(arrays, check_real(self.ridge, "ridge"))

    def _mask(self, arrays: Mapping[str, Any], coefs: Array) -> Array | None:
        """Validate the edges, and return those of each Gaussian."""
        return None

    def build(self, arrays: Mapping[str, Any]) -> Mixture:
        design, size = self._design(arrays), self.n_features_in_
        shape = self.n_states_, self.n_gaussians, size
        by_lag = *shape[:2], len(design.lags), size, size
        coefs = check_parameter(arrays["coefs"], "coefs", by_lag)
        structure, settings = covariance_structure(self.covariance_type)
        components = Autoregressions.from_intercepts(
            design,
            check_parameter(arrays["intercepts"], "intercepts", shape).reshape(
                -1, size
            ),
            np.concatenate(side_by_side(coefs)),
            structure.from_arrays(arrays, shape, settings),
            shape,
            self._mask(arrays, coefs),
        )
        return Mixture.over(components, arrays["weights"])

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Mixture:
        located = any(name in given for name in self.locating_names())
        shape = self.n_states_, self.n_gaussians if located else 1
        return Mixture.over(self._flat(shape, constraints, given))


class BuriedEdges(Autoregression):
    """Autoregressions in which each state has its own few edges from the past."""

    # Whether the states must be found, or come in a known order.
    searches_: bool = True

    def __init__(
        self,
        lags: Any,
        covariance_type: Any,
        n_mix: int,
        ridge: float,
        max_parents: int,
        selection: str,
        edge_penalty: float,
    ) -> None:
        super().__init__(lags, covariance_type, n_mix, ridge)
        self.max_parents = max_parents
        self.selection = selection
        self.edge_penalty = edge_penalty

    def array_names(self) -> tuple[str, ...]:
        check_integer(self.max_parents, "max_parents", 0)
        check_choice(self.selection, "selection", ("cmi", "ear"))
        check_real(self.edge_penalty, "edge_penalty")
        return *super().array_names(), "edges"

    def _edges(self, edges: Any, n_mix: int) -> Array:
        size = self.n_features_in_
        shape = self.n_states_, len(self.frame_lags), size, size
        return side_by_side(check_parameter(edges, "edges", shape) != 0).repeat(
            n_mix, 0
        )

    def _mask(self, arrays: Mapping[str, Any], coefs: Array) -> Array:
        mask = self._edges(arrays["edges"], self.n_mix)
        if (np.concatenate(side_by_side(coefs)) * ~mask).any():
            raise ValueError("coefs must be zero wherever edges has no edge.")
        return mask

    def complete(self, given: dict[str, Any]) -> dict[str, Any]:
        if "coefs" in given and "edges" not in given:
            coefs = np.atleast_2d(check_parameter(given["coefs"], "coefs"))
            given = given | {"edges": coefs.any(axis=1)}
        return super().complete(given)

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Mixture:
        flat: Any = super().build_flat(constraints, given, rng)
        # States that differ only in their edges cannot be found without any.
        mask = np.full(
            flat.components.coefs.shape, self.searches_ and self.max_parents > 0
        )
        if "edges" in given:
            mask = self._edges(given["edges"], flat.weights.shape[1])
        return Mixture(flat.weights, flat.components.masked(mask))

    def finish(
        self,
        model: Any,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
    ) -> dict[str, Any]:
        if "edges" in given:
            return model.arrays()
        held = replace(constraints, frozen=constraints.frozen | given.keys())
        steps = {"max_iter": _STEPS_BEFORE_EDGES, "tol": _TOL_BEFORE_EDGES}
        model = run_em(model, data, held, **steps).model  # type: ignore[arg-type]
        # A classifier gives each class a part of the whole data set.
        rivals = (data.whole or data) if self.selection == "ear" else None
        limits = self.max_parents, self.edge_penalty
        return with_chosen_edges(model, data, held, *limits, rivals).arrays()
