"""Conditioning a network of linear Gaussians on the observed entries of each row."""

from __future__ import annotations

import math

import numpy as np

from .._data import Array
from ._compile import helper, kernel


@helper
def _invert_root(
    slopes: Array, precisions: Array, missing: Array, root: Array
) -> float:
    """Fill `root` with the inverse of the missing entries' triangular precision root.

    Returns the log determinant of the root. Rotations are used, since the normal
    equations would square the condition number.
    """
    m = len(missing)
    upper, line = np.zeros((m, m)), np.empty(m)
    for k in range(len(slopes)):
        for i in range(m):
            line[i] = slopes[k, missing[i]] * precisions[k]
        for i in range(m):
            if line[i] != 0.0:
                length = math.hypot(upper[i, i], line[i])
                cosine, sine = upper[i, i] / length, line[i] / length
                for j in range(i, m):
                    above = upper[i, j]
                    upper[i, j] = cosine * above + sine * line[j]
                    line[j] = cosine * line[j] - sine * above
    total = 0.0
    for j in range(m):
        total += math.log(upper[j, j])
        root[j, j] = 1.0 / upper[j, j]
        for i in range(j - 1, -1, -1):
            value = 0.0
            for k in range(i + 1, j + 1):
                value -= upper[i, k] * root[k, j]
            root[i, j] = value / upper[i, i]
    return total


@kernel
def condition(
    values: Array,
    owners: Array,
    slopes: Array,
    intercepts: Array,
    precisions: Array,
    weights: Array,
    noise: Array,
    scores: Array,
    means: Array,
    variances: Array,
    covariances: Array,
) -> None:
    """Condition on each row, under each joint state s whose weight is not zero.

    Node k owns column `owners[k]`, parents come first, and its standard normal residual
    is `precisions[s, k] * (slopes[s, k] @ x - intercepts[s, k])`. `scores` and
    `weights` are (n_states, n_rows); `means` and `variances` add an axis of columns.
    `covariances` (n_states, n_columns, n_columns) gets the weighted sum over rows. If
    `noise` (n_rows, n_nodes) is not empty, it turns the means into posterior draws.
    """
    n_states, n_nodes, n_columns = slopes.shape
    root, spread = np.zeros((n_columns, n_columns)), np.zeros((n_columns, n_columns))
    missing, absent = np.zeros(n_columns, np.int64), np.zeros(n_columns, np.bool_)
    residuals, x = np.empty(n_nodes), np.empty(n_columns)
    pull, step = np.empty(n_columns), np.empty(n_columns)
    for s in range(n_states):
        constant = 0.0
        for k in range(n_nodes):
            constant += math.log(precisions[s, k])
        m, normalizer = -1, 0.0
        for row in range(len(values)):
            if weights[s, row] == 0.0:
                continue
            changed = m < 0
            for j in range(n_columns):
                gap = math.isnan(values[row, j])
                changed |= gap != absent[j]
                absent[j] = gap
                x[j] = 0.0 if gap else values[row, j]
            if changed:
                m = 0
                for j in range(n_columns):
                    if absent[j]:
                        missing[m] = j
                        m += 1
                normalizer = constant - 0.5 * (n_nodes - m) * math.log(2 * math.pi)
                normalizer -= _invert_root(slopes[s], precisions[s], missing[:m], root)
                for i in range(m):
                    for j in range(i + 1):
                        total = 0.0
                        for k in range(i, m):
                            total += root[i, k] * root[j, k]
                        spread[i, j] = spread[j, i] = total
            # Missing entries start at their predictions, so large offsets cancel here.
            for k in range(n_nodes):
                residual = -intercepts[s, k]
                for j in range(owners[k] + 1):
                    residual += slopes[s, k, j] * x[j]
                if absent[owners[k]]:
                    x[owners[k]], residual = -residual, 0.0
                residuals[k] = residual * precisions[s, k]
                if len(noise):
                    residuals[k] -= noise[row, k]
            for i in range(m):
                total = 0.0
                for k in range(n_nodes):
                    total -= slopes[s, k, missing[i]] * precisions[s, k] * residuals[k]
                pull[i] = total
            for j in range(m):
                total = 0.0
                for i in range(j + 1):
                    total += root[i, j] * pull[i]
                step[j] = total
            for i in range(m):
                move = 0.0
                for j in range(i, m):
                    move += root[i, j] * step[j]
                x[missing[i]] += move
                for k in range(n_nodes):
                    residuals[k] += slopes[s, k, missing[i]] * precisions[s, k] * move
                variances[s, row, missing[i]] = spread[i, i]
                for j in range(m):
                    covariances[s, missing[i], missing[j]] += (
                        weights[s, row] * spread[i, j]
                    )
            distance = 0.0
            for k in range(n_nodes):
                distance += residuals[k] * residuals[k]
            scores[s, row] = normalizer - 0.5 * distance
            for j in range(n_columns):
                means[s, row, j] = x[j]
