"""Each class against the rest by least squares, on windows and on class models.

The two are solved apart, and their margins blended. Only the windows never saw a label,
so only their leave-one-out outputs can weigh parts or calibrate.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import log_softmax

from .._data import Array, Labels
from ._boundaries import Joint, Problem, Trained, side_factor
from ._ridge import Ridge, Training, fit_ridge, single, solve, weigh_parts
from ._stages import Stages
from ._svm import Solution
from ._trials import HeldOut
from ._window_map import WindowMap, fit_windows

# The class models' weight in a margin, for one feature and for several.
_CLASS_WEIGHTS = 0.1, 0.25
# What turns margins into log odds if no sample can be held out: the low end of what
# calibration finds where some can.
UNTESTED_SCALE = 3.0
_SCALES = 1.5 ** np.arange(9)


def fit_least_squares(
    space: Any, training: Training, problem: Problem
) -> tuple[Trained, HeldOut]:
    """Fit what follows the space's class models, and then the boundaries.

    Also returns held-out margins of some samples, and their places in the data.
    """
    joint, sample, side = Joint(space), training.sample, problem.side
    contrasts, data = joint.contrasts(), training.sequences(sample)
    codes = training.targets[sample]
    # Without its only sample a class is unknown, so that sample tests nothing.
    tested = np.flatnonzero(np.bincount(codes)[codes] > 1)

    def signs(chosen: Array) -> Array:
        return np.where(contrasts.T[training.targets[chosen]] > 0, 1.0, -1.0)

    def loss_of(gram: Array) -> float:
        if not len(tested):
            return 1.0
        mean = data.weights @ targets / data.weights.sum()
        margins = (
            solve(gram, targets - mean, problem.C * data.weights, tested)[1] + mean
        )
        return _log_loss(joint.decisions(margins), codes[tested], data.weights[tested])

    targets, factor = signs(sample), 0.0
    if side is not None:
        side = side[training.indices] @ contrasts.T
        factor = side_factor(side, training.weights)

    def fit(part: Callable[[Array], Array], vectors: Array, gram: Any = None) -> Ridge:
        if side is None:
            return fit_ridge(training, part, vectors, signs, problem.C, gram)
        extra = single(factor * side)
        return fit_ridge(
            training,
            lambda chosen: np.hstack([part(chosen), extra[chosen]]),
            np.hstack([vectors, extra[sample]]),
            signs,
            problem.C,
        )

    labels = Labels(problem.labels.classes, codes, data.weights)
    stages, windows = Stages(space), WindowMap(space.windows_)
    by_class = fit(
        lambda chosen: stages.map(stages.pack(training.sequences(chosen)), single),
        single(stages.fit_metric(stages.pack(data), labels)),
    )
    vectors = fit_windows(space.windows_, data)
    gram = weigh_parts(space.windows_, vectors, loss_of)
    by_window = fit(
        lambda chosen: windows.map(training.sequences(chosen), single),
        vectors,
        gram,
    )

    blend = _CLASS_WEIGHTS[data.n_features > 1]
    fits, blends = (by_class, by_window), np.array([blend, 1 - blend])
    coefs, beta = [s * f.coef for s, f in zip(blends, fits)], np.zeros(contrasts.shape)
    if side is not None:
        beta = factor * sum(coef[:, -len(beta) :] for coef in coefs) @ contrasts
        coefs = [coef[:, : -len(beta)] for coef in coefs]
    solution = Solution(
        np.hstack(coefs),
        blends @ [f.intercept for f in fits],
        np.empty((len(beta), 0)),
        blends @ [f.objective for f in fits],
    )
    held_out = by_window.held_out[tested], training.indices[sample[tested]]
    return Trained(solution, beta, np.ones(len(beta))), held_out


def _log_loss(scores: Array, codes: Array, weights: Array) -> float:
    """Return the least log loss over a few scales, with labels a little in doubt."""
    doubt = 1 / (weights.sum() / min(weights.mean(), 1) + 2)
    targets = np.full(scores.shape, doubt / (scores.shape[1] - 1))
    targets[np.arange(len(codes)), codes] = 1 - doubt
    targets *= (weights / weights.sum())[:, None]
    return min(-np.vdot(targets, log_softmax(s * scores, axis=1)) for s in _SCALES)
