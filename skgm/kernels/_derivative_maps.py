"""A model's derivatives as what they are: sparse linear maps of its statistics."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack, vstack
from scipy.sparse.linalg import lsqr

from .._base import Engine
from .._data import Array, Sequences
from .._emissions import Gaussians, Mixture
from .._training import ParameterMap, Statistics


def gaussians_of(model: Any) -> Gaussians | None:
    """Return the model's Gaussians, if they or their mixtures are all that it emits."""
    emission = model.emission
    inner = emission.components if isinstance(emission, Mixture) else emission
    return inner if type(inner) is Gaussians else None


def map_of_kinds(estimator: Any, kinds: list[str]) -> ParameterMap:
    """Return coordinates for the free parameters that a score space's kinds name."""
    whole = Engine(estimator).parameter_map()
    others = {p.name for p in whole.parameters if p.offered_as not in kinds}
    frozen = whole.frozen | others
    return ParameterMap(whole.origin, whole.build, frozen, whole.restrictions)


def with_lags(estimator: Any, data: Sequences) -> Sequences:
    """Complete frames that have the columns of X, or refuse them as `fit` would."""
    engine = Engine(estimator)
    return engine.frame_format().extend(data) if engine.has_frame_format else data


def one_frame_statistics(estimator: Any) -> Statistics:
    """Return statistics that show the shapes of the model's own."""
    frame = Sequences.from_rows(np.ones((1, estimator.n_features_in_)))
    with np.errstate(over="ignore", invalid="ignore"):
        return (
            Engine(estimator)
            .model()
            .statistics(with_lags(estimator, frame), pooled=False)
        )


def derivative_maps(estimator: Any, kinds: list[str], natural: bool) -> dict[str, Any]:
    """Return a matrix (size of the statistic, n_derivatives) for each statistic."""
    model, example = Engine(estimator).model(), one_frame_statistics(estimator)
    shapes = {name: value.shape[1:] for name, value in example.items()}

    def gradient(kind: str, name: str, values: Array) -> Array:
        statistics = {k: np.zeros((len(values), *shape)) for k, shape in shapes.items()}
        statistics[name] = values.reshape(-1, *shapes[name])
        if name == "second" and len(shapes[name]) == 3:
            statistics[name] = (statistics[name] + statistics[name].mT) / 2
        return model.gradient(statistics, kind, natural)

    def matrix(kind: str, name: str) -> Any:
        size = int(np.prod(shapes[name]))
        probe = gradient(kind, name, np.cos(np.arange(size))[None])
        if not probe.any():
            return csr_array((size, probe.shape[1]))
        step = max(4_000_000 // sum(int(np.prod(s)) for s in shapes.values()), 1)
        bases = (np.eye(min(step, size - k), size, k) for k in range(0, size, step))
        return vstack([csr_array(gradient(kind, name, basis)) for basis in bases])

    return {name: hstack([matrix(k, name) for k in kinds], "csr") for name in shapes}


def to_plain_units(estimator: Any, kinds: list[str], weights: Array) -> Array:
    """Turn rows of weights on natural derivatives into equal ones on plain ones."""
    plain, natural = (
        vstack(list(derivative_maps(estimator, kinds, flag).values()), "csr")
        for flag in (False, True)
    )
    # Rows and columns come in the units of the features, which must not matter.
    left, right = np.ones(plain.shape[0]), np.ones(plain.shape[1])
    for _ in range(10):
        sizes = abs(diags_array(left) @ plain @ diags_array(right))
        for scale, axis in ((left, 1), (right, 0)):
            largest = sizes.max(axis=axis).toarray().ravel()
            scale /= np.sqrt(np.where(largest > 0, largest, 1))
    plain = diags_array(left) @ plain @ diags_array(right)
    exactly = {"atol": 1e-14, "btol": 1e-14, "conlim": 0, "iter_lim": 100_000}
    return np.array(
        [right * lsqr(plain, left * (natural @ w), **exactly)[0] for w in weights]
    )
