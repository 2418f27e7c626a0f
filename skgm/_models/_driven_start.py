"""Starting values for a chain driven by inputs: label the frames, and race."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._data import Array, Sequences
from .._emissions import column_constraints
from .._emissions._softmaxes import Softmaxes
from .._training import run_em, subsample
from ._driven_model import DrivenConstraints, DrivenModel
from ._label_start import tally
from ._search import SMOOTHED_FRAMES, likeliest, race_floor, standardize
from ._start import kmeans

_STEPS = 12
# Only this many outputs, or commonest tokens, guide the clusters.
_MAX_OUTPUTS = 16


def start_by_labels(
    flat: DrivenModel, labelled: Sequences, constraints: DrivenConstraints
) -> DrivenModel:
    """Fit each state's outputs to the frames that `labelled.states` gives it."""
    pieces = ((window, window.states) for window in labelled.windows(flat.width))
    statistics = tally(flat.emission, pieces, len(flat.startprob))
    own = column_constraints(constraints, flat.targets)
    return flat.with_emission(flat.emission.update(statistics, own))


def search_driven(
    flat: DrivenModel,
    data: Sequences,
    at_random: bool,
    constraints: DrivenConstraints,
    rng: np.random.Generator,
) -> DrivenModel:
    """Race clusterings of several views of the frames, or else take a random one."""
    assert constraints.summary is not None
    n_states = len(flat.startprob)
    subset = subsample(data, constraints.summary, max(4000, 50 * n_states))
    floor = race_floor(constraints)
    # Pieces of sequences say nothing of how whole ones start.
    race = replace(
        constraints, floor=floor, frozen=constraints.frozen | {"startprob"}, data=subset
    )
    views = list(_views(flat, subset))

    def start(points: Array) -> DrivenModel:
        labels = kmeans(points, subset.frame_weights, n_states, 3, rng)[1]
        return start_by_labels(flat, replace(subset, states=labels), race)

    if at_random:
        points = views[rng.integers(len(views))]
        return start(points @ rng.standard_normal((points.shape[1], 1)))
    fits = (
        run_em(start(points), subset, race, max_iter=_STEPS, tol=1e-4)
        for points in views
    )
    return likeliest(fits, subset).model


def _views(flat: DrivenModel, subset: Sequences) -> Iterator[Array]:
    """Yield features that tell states apart by level, slope, spread or input."""
    inputs, outputs = flat.gate.inputs.of(subset), subset.frames[:, flat.targets]
    if isinstance(flat.emission, Softmaxes):
        codes, counts = np.unique(outputs, return_counts=True)
        outputs = 1.0 * (outputs == codes[np.argsort(-counts)[:_MAX_OUTPUTS]])
    seen = np.ma.masked_invalid(outputs[:, :_MAX_OUTPUTS])
    seen = seen - seen.mean(axis=0)
    outputs = (seen / seen.std(axis=0)).filled(0.0)
    gaps = standardize(outputs - inputs @ np.linalg.lstsq(inputs, outputs, 1e-8)[0])
    yield outputs
    yield gaps
    slopes = (gaps[:, :, None] * inputs[:, None, -_MAX_OUTPUTS:]).reshape(len(gaps), -1)
    slopes = np.sign(slopes) * np.sqrt(abs(slopes))
    yield slopes
    for view in slopes, np.sqrt(np.linalg.norm(gaps, axis=1, keepdims=True)):
        yield uniform_filter1d(view, SMOOTHED_FRAMES, axis=0)
    yield np.hstack([inputs, outputs])
