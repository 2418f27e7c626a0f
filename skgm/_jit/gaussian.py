"""Distances to Gaussians' means, and moments about them."""

import numpy as np

from .._data import Array
from ._compile import kernel


@kernel
def expand_squares(frames: Array, centre: Array) -> Array:
    """Return [1, x, x * x] for x = frames - centre, with one column a frame."""
    n_frames, n_features = frames.shape
    design = np.empty((n_frames, 1 + 2 * n_features))
    for t in range(n_frames):
        design[t, 0] = 1.0
        linear, squares = design[t, 1:], design[t, 1 + n_features :]
        for j in range(n_features):
            linear[j] = frames[t, j] - centre[j]
        for j in range(n_features):
            squares[j] = linear[j] * linear[j]
    return design.T


@kernel
def expand_products(frames: Array, centre: Array) -> Array:
    """Return [1, x, x_i * x_j for i <= j] for x = frames - centre, a column a frame."""
    n_frames, n_features = frames.shape
    design = np.empty(((n_features + 1) * (n_features + 2) // 2, n_frames))
    for t in range(n_frames):
        design[0, t] = 1.0
    for j in range(n_features):
        for t in range(n_frames):
            design[1 + j, t] = frames[t, j] - centre[j]
    row = 1 + n_features
    for i in range(n_features):
        for j in range(i, n_features):
            left, right, out = design[1 + i], design[1 + j], design[row]
            for t in range(n_frames):
                out[t] = left[t] * right[t]
            row += 1
    return design


@kernel
def diagonal_log_densities(frames: Array, means: Array, variances: Array) -> Array:
    """Return log densities (n_gaussians, n_frames) of the entries that are not NaN."""
    table = np.empty((len(means), len(frames)))
    precisions, constants = np.empty(means.shape[1]), np.empty(means.shape[1])
    for g in range(len(means)):
        for j in range(means.shape[1]):
            precisions[j] = 1.0 / variances[g, j]
            constants[j] = np.log(2 * np.pi * variances[g, j])
        for t in range(len(frames)):
            total = 0.0
            for j in range(means.shape[1]):
                gap = frames[t, j] - means[g, j]
                term = gap * gap * precisions[j] + constants[j]
                total += 0.0 if np.isnan(gap) else term
            table[g, t] = -0.5 * total
    return table


@kernel
def whitened_distances(frames: Array, means: Array, whiteners: Array) -> Array:
    """Return |whiteners[g] @ (x - means[g])|^2, of shape (n_gaussians, n_frames)."""
    n_frames, n_features = frames.shape
    table = np.empty((len(means), n_frames))
    gaps = np.empty((n_frames, n_features))
    white = np.empty((n_frames, whiteners.shape[1]))
    for g in range(len(means)):
        for t in range(n_frames):
            for j in range(n_features):
                gaps[t, j] = frames[t, j] - means[g, j]
        np.dot(gaps, whiteners[g].T, white)
        for t in range(n_frames):
            total = 0.0
            for j in range(white.shape[1]):
                total += white[t, j] * white[t, j]
            table[g, t] = total
    return table


@kernel
def diagonal_moments(
    frames: Array, posteriors: Array, segments: Array, means: Array, variances: Array
) -> tuple[Array, Array]:
    """Return the weighted sums of x - mean and of its square, for each segment.

    A missing entry adds its expectations: 0 and the variance.
    """
    n_gaussians, n_features = means.shape
    first = np.zeros((len(segments) - 1, n_gaussians, n_features))
    second = np.zeros((len(segments) - 1, n_gaussians, n_features))
    for segment in range(len(segments) - 1):
        for g in range(n_gaussians):
            sums, squares = first[segment, g], second[segment, g]
            mean, variance = means[g], variances[g]
            for t in range(segments[segment], segments[segment + 1]):
                weight = posteriors[g, t]
                if weight == 0.0:
                    continue
                for j in range(n_features):
                    gap, spread = frames[t, j] - mean[j], variance[j]
                    sums[j] += 0.0 if np.isnan(gap) else weight * gap
                    squares[j] += weight * (spread if np.isnan(gap) else gap * gap)
    return first, second


@kernel
def full_moments(
    frames: Array, posteriors: Array, segments: Array, means: Array, second: Array
) -> Array:
    """Return the weighted sums of x - mean, and add its outer products to `second`.

    `second` has shape (n_segments, n_gaussians or 1, n_features, n_features).
    """
    n_gaussians, n_features = means.shape
    first = np.zeros((len(segments) - 1, n_gaussians, n_features))
    gaps = np.empty(frames.shape)
    product = np.empty((n_features, n_features))
    for segment in range(len(segments) - 1):
        for g in range(n_gaussians):
            n_used = 0
            sums = first[segment, g]
            for t in range(segments[segment], segments[segment + 1]):
                if posteriors[g, t] == 0.0:
                    continue
                root = np.sqrt(posteriors[g, t])
                for j in range(n_features):
                    gaps[n_used, j] = root * (frames[t, j] - means[g, j])
                for j in range(n_features):
                    sums[j] += root * gaps[n_used, j]
                n_used += 1
            if n_used:
                np.dot(gaps[:n_used].T, gaps[:n_used], product)
                out = second[segment, g % second.shape[1]]
                for i in range(n_features):
                    for j in range(n_features):
                        out[i, j] += product[i, j]
    return first
