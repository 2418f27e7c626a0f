"""Starting values for streams. `models` holds the HMM of each stream alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._emissions import (
    Categorical,
    Emission,
    Gaussians,
    Mixture,
    Part,
    Streams,
    column_constraints,
    covariance_structure,
)
from .._models import STEPS_BETWEEN_SPLITS, ChainModel
from .._training import Constraints, run_em
from ._categorical_hmm import CategoricalHMM
from ._clustered import ClusteredHMM
from ._stream_spec import Stream

# Only this many of a stream's commonest tokens guide the starting clusters.
_MAX_INDICATORS = 16


def flat_emissions(
    models: Mapping[str, Any],
    columns: Mapping[str, Array],
    data: Sequences,
    constraints: Constraints,
    rng: np.random.Generator,
) -> dict[str, Emission]:
    """Return, for each stream, an emission whose states are all alike."""
    emissions: dict[str, Emission] = {}
    for name, model in models.items():
        own = column_constraints(constraints, columns[name])
        if isinstance(model, ClusteredHMM):
            emissions[name] = model._flat(data, own, {}, rng)
        elif isinstance(model, CategoricalHMM):
            even = np.full((model.n_states, model._n_symbols), 1 / model._n_symbols)
            emissions[name] = Categorical(even, model.smoothing, model.alphabet_)
        else:
            emissions[name] = _flat_gaussians(model, own)
    return emissions


def embed_streams(
    models: Mapping[str, Any],
    columns: Mapping[str, Array],
    streams: Mapping[str, Stream],
    frames: Array,
) -> Array:
    """Turn frames into points that can be clustered."""
    pieces = []
    for name, model in models.items():
        own = frames.take(columns[name], axis=1)
        if isinstance(model, CategoricalHMM):
            codes, counts = np.unique(own, return_counts=True)
            commonest = np.sort(np.argsort(-counts)[:_MAX_INDICATORS])
            own = np.where(np.isnan(own), np.nan, own == codes[commonest])
        elif isinstance(model, ClusteredHMM):
            own = model._embed(own)
        pieces.append(own * (streams[name].weight > 0))
    return np.hstack(pieces)


def grow_mixtures(
    streams: Mapping[str, Stream],
    model: ChainModel,
    data: Sequences,
    constraints: Constraints,
) -> ChainModel:
    """Double the Gaussians of mixture streams, training in between."""

    def next_size(part: Part) -> int:
        size = (
            part.emission.weights.shape[1] if isinstance(part.emission, Mixture) else 1
        )
        wanted = streams[part.name].n_mix
        return min(2 * size, wanted) if size < wanted else 0

    while isinstance(model.emission, Streams) and any(
        map(next_size, model.emission.parts)
    ):
        fit = run_em(model, data, constraints, max_iter=STEPS_BETWEEN_SPLITS, tol=0)
        assert isinstance(fit.model.emission, Streams) and fit.statistics is not None
        grown = []
        for part in fit.model.emission.parts:
            emission, counts = part.emission, part.own(fit.statistics)["counts"]
            if isinstance(emission, Mixture) and (size := next_size(part)):
                emission = emission.grow(size, counts, part.constraints(constraints))
            grown.append(emission)
        model = fit.model.with_emission(fit.model.emission.with_emissions(grown))
    return model


def _flat_gaussians(model: Any, constraints: Constraints) -> Emission:
    """Give each state one Gaussian, that of all the frames."""
    summary, n_states = constraints.summary, model.n_states
    assert summary is not None
    structure, settings = covariance_structure(model.covariance_type)
    variances = np.maximum(summary.std**2 * summary.varies, constraints.floor)
    means = np.tile(summary.mean, (n_states, 1))
    covariance = structure.from_variances(np.tile(variances, (n_states, 1)), settings)
    if not model._has_weights:
        return Gaussians(means, covariance)
    shape = n_states, 1, means.shape[1]
    return Mixture(np.ones(shape[:2]), Gaussians(means, covariance, shape))
