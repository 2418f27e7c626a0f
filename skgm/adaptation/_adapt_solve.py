"""The best affine map for given statistics: the M-step that all transforms share."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import minimize

from .._data import Array

_MAX_STEPS = 200
# In nats a frame.
_LEAST_GAIN = 1e-6


def best_step(
    products: Array,
    precisions: Array,
    slope: Array,
    free: Array,
    n_frames: float,
    jacobian: bool = False,
) -> Array:
    """Return the D (n_features, n_features + 1) that maximises a gain in likelihood.

    The gain is ``sum(slope * D) - sum_g trace(P_g D S_g D.T) / 2``. With `jacobian`,
    it adds `n_frames` times ``log |det(I + D[:, :-1])|``. S is `products`, and P is
    `precisions`, as matrices or diagonals. Row i of D is zero but in columns `free[i]`.
    """
    size, rows = len(slope), np.arange(len(slope))[:, None]
    coupled = precisions.ndim == 3
    diagonals = np.einsum("gii->gi", precisions) if coupled else precisions
    pairs = free[:, :, None], free[:, None]
    if free.shape[1] <= 2:
        curvature = np.einsum("gi,gijk->ijk", diagonals, products[:, *pairs])
    else:
        curvature = np.tensordot(diagonals.T, products, 1)
        if free.shape[1] <= size:
            curvature = curvature[rows[:, :, None], *pairs]
    # Directions that no Gaussian spans stay where they are.
    spans = np.einsum("ijj->ij", curvature)
    spans += 1e-11 * spans.max(axis=1, keepdims=True)

    def spread(entries: Array) -> Array:
        step = np.zeros_like(slope)
        step[rows, free] = entries[..., 0]
        return step

    if not coupled and not jacobian:
        return spread(np.linalg.solve(curvature, slope[rows, free, None]))
    # In these coordinates each row's own curvature is the identity.
    try:
        roots = np.linalg.inv(np.linalg.cholesky(curvature)).mT
    except np.linalg.LinAlgError:  # Rounding has swamped the likelihood's only peak.
        return np.zeros_like(slope)

    def loss(point: Array) -> tuple[float, Array]:
        step = spread(roots @ point.reshape(size, -1, 1))
        value: Any = np.vdot(slope, step)
        gradient = slope.copy()
        if coupled:
            pull = (precisions @ step @ products).sum(axis=0)
            value, gradient = value - np.vdot(pull, step) / 2, gradient - pull
        if jacobian:
            matrix = np.eye(size) + step[:, :-1]
            value += n_frames * np.linalg.slogdet(matrix)[1]
            gradient[:, :-1] += n_frames * np.linalg.inv(matrix).T
        gradient = (roots.mT @ gradient[rows, free, None]).ravel()
        if not coupled:
            value, gradient = value - point @ point / 2, gradient - point
        return -value, -gradient

    # No gain is left once the gradient's square is this small.
    least = np.sqrt(_LEAST_GAIN * n_frames / free.size)
    options = {"maxiter": _MAX_STEPS, "gtol": least, "ftol": 1e-10}
    start = np.zeros(free.size)
    point = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    return spread(roots @ point.reshape(size, -1, 1))
