"""Starting values for a linear dynamical system, from the data's lagged moments."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .._data import Array, Sequences, check_parameter
from .._training import Statistics, Summary, merge_statistics, sum_statistics
from ._dynamics import OPTIONAL, shapes

# In standard units. It keeps every regression solvable.
_RIDGE = 1e-4
# EM is slow to raise a noise that starts too small.
_EXTRA_NOISE = 0.05
_WINDOW = 4000


def _summed(data: Sequences, of_block: Any, width: int) -> Statistics:
    return data.parts.reduce(
        lambda part: sum_statistics(map(of_block, part.blocks(width))), merge_statistics
    )


def noise_scale(data: Sequences, summary: Summary) -> Array:
    """Return each column's scale, unless a trend makes that far exceed its noise."""

    def of_block(block: Sequences) -> Statistics:
        # Second differences remove a local line, and have 6 times white noise's power.
        bends = np.diff(block.frames / summary.std, 2, axis=0)
        weights = (block.frame_weights * (block.times >= 2))[2:]
        return {
            "squares": weights @ np.nan_to_num(bends) ** 2 / 6,
            "counts": weights @ ~np.isnan(bends),
        }

    sums = _summed(data, of_block, data.n_features)
    counts = sums["counts"]
    ratios = np.divide(sums["squares"], counts, np.ones(len(counts)), where=counts > 0)
    rough = np.maximum(10 * np.sqrt(ratios) * summary.std, 1e-4 * summary.scale)
    return np.where(summary.varies, np.minimum(summary.scale, rough), summary.scale)


def start_dynamics(
    data: Sequences,
    n_states: int,
    summary: Summary,
    inputs: Sequence[int] = (),
    diagonal: Collection[str] = (),
    given: Mapping[str, Any] | None = None,
    rng: np.random.Generator | None = None,
    drift: bool = False,
) -> dict[str, Array]:
    """Return every array of `Dynamics`; the caller puts the `given` ones over them.

    The states are the combinations of recent frames that best predict the coming ones,
    scaled to unit variance, unless a given observation matrix says what they are.
    `inputs` are columns of the data, and `rng` perturbs the result for a restart.
    `drift` tells that the transition's offset will be learnt.
    """
    columns, given = np.array(inputs, int), given or {}
    outputs = np.setdiff1d(np.arange(data.n_features), columns)
    sizes = shapes(n_states, len(outputs), len(columns))
    known = {name: check_parameter(v, name, sizes[name]) for name, v in given.items()}
    start = {name: np.zeros(sizes[name]) for name in OPTIONAL}
    if "observation_matrix" in known:
        start |= _around(known, summary.mean[outputs], summary.std[outputs], drift)
    else:
        start |= _subspace(data, n_states, summary, outputs, columns)
    if rng is not None:
        loadings = start["observation_matrix"]
        spread = summary.std[outputs, None] / np.sqrt(
            n_states * start["initial_covariance"].diagonal()
        )
        start["observation_matrix"] = loadings + rng.normal(0, spread / 2)
        for name in ("transition_covariance", "observation_covariance"):
            start[name] = start[name] * rng.lognormal()
    return start | {name: np.diag(start[name].diagonal()) for name in diagonal}


def _around(
    known: dict[str, Array], mean: Array, std: Array, drift: bool
) -> dict[str, Array]:
    """Scale the noises to the states that a given observation matrix defines."""
    loadings = known["observation_matrix"] / std[:, None]
    reach = (loadings**2).sum(axis=0)
    variances = 1 / np.where(reach > 0, reach, reach.max() or 1.0)
    transition = known.get("transition_matrix", 0.9 * np.eye(len(reach)))
    # A state that can hold a level carries the data's mean itself.
    holds_level = (abs(np.linalg.eigvals(transition) - 1) < 1e-3).any()
    complete = {"initial_mean", "transition_matrix"} <= known.keys()
    offset = known.get(
        "observation_offset", mean * (not (holds_level or complete or drift))
    )
    level = np.linalg.lstsq(loadings, (mean - offset) / std)[0]
    if drift and "observation_offset" not in known:
        offset = mean - known["observation_matrix"] @ level
    return {
        "observation_matrix": known["observation_matrix"],
        "observation_offset": offset,
        "observation_covariance": np.diag(std**2 / 2),
        "transition_matrix": transition,
        "transition_covariance": np.diag(variances / 10),
        "transition_offset": (level - transition @ level) * drift,
        "initial_mean": level,
        "initial_covariance": np.diag(variances),
    }


def _lagged_moments(
    data: Sequences, summary: Summary, outputs: Array, inputs: Array, depth: int
) -> Array:
    """Return the mean square of [y[t - depth], ..., y[t + depth - 1], u[t]].

    All are in standard units, and zero where missing or outside the sequence.
    """
    lags = np.arange(-depth, depth)

    def of_block(block: Sequences) -> Statistics:
        frames = np.nan_to_num((block.frames - summary.mean) / summary.std)
        padded = np.vstack([frames[:, outputs], np.zeros(len(outputs))])
        times, lengths = block.times, np.repeat(block.lengths, block.lengths)
        roots, total = np.sqrt(block.frame_weights), 0
        for start in range(0, block.n_frames, _WINDOW):
            rows = np.arange(start, min(start + _WINDOW, block.n_frames))
            when = times[rows, None] + lags
            inside = (when >= 0) & (when < lengths[rows, None])
            lagged = padded[np.where(inside, rows[:, None] + lags, -1)]
            stack = np.hstack([lagged.reshape(len(rows), -1), frames[rows][:, inputs]])
            stack *= roots[rows, None]
            total = total + stack.T @ stack
        return {"moments": np.asarray(total)}

    sums = _summed(data, of_block, len(lags) * len(outputs))
    return sums["moments"] / data.total_weight


def _subspace(
    data: Sequences, n_states: int, summary: Summary, outputs: Array, inputs: Array
) -> dict[str, Array]:
    width = len(outputs)
    depth = max(-(-2 * n_states // width), min(24 // width, 6), 1)
    moments = _lagged_moments(data, summary, outputs, inputs, depth)
    # Each variable below is a matrix that picks or mixes the lagged values.
    pick, span = np.eye(len(moments)), depth * width
    earlier, recent = pick[:span], pick[width : span + width]
    coming, drive = pick[span : 2 * span], pick[2 * span :]

    def regress(target: Array, source: Array) -> tuple[Array, Array]:
        gram = source @ moments @ source.T + _RIDGE * np.eye(len(source))
        slopes = np.linalg.solve(gram, source @ moments @ target.T).T
        rest = target - slopes @ source
        return slopes, rest @ moments @ rest.T + _EXTRA_NOISE * np.eye(len(target))

    gram = recent @ moments @ recent.T + _RIDGE * np.eye(span)
    whitener = np.linalg.inv(np.linalg.cholesky(gram))
    left, _, right = np.linalg.svd(coming @ moments @ recent.T @ whitener.T)
    signs = np.where(np.cos(np.arange(span)) @ left < 0, -1.0, 1.0)
    mixing = (signs[:, None] * right)[:n_states] @ whitener
    state, previous = mixing @ recent, mixing @ earlier
    moves, move_noise = regress(state, np.vstack([previous, drive]))
    views, view_noise = regress(coming[:width], np.vstack([state, drive]))
    std, input_std = summary.std[outputs], summary.std[inputs]
    pushes = moves[:, n_states:] / input_std
    effects = std[:, None] * views[:, n_states:] / input_std
    transition = moves[:, :n_states]
    transition = transition / max(abs(np.linalg.eigvals(transition)).max() / 0.999, 1)
    loadings = std[:, None] * views[:, :n_states]
    # The inputs' mean holds the state at this level.
    input_mean = summary.mean[inputs]
    level = np.linalg.solve(np.eye(n_states) - transition, pushes @ input_mean)
    offset = summary.mean[outputs] - effects @ input_mean - loadings @ level
    return {
        "observation_matrix": loadings,
        "observation_inputs": effects,
        "observation_offset": offset,
        "observation_covariance": view_noise * std * std[:, None],
        "transition_matrix": transition,
        "transition_inputs": pushes,
        "transition_covariance": move_noise,
        "initial_mean": level,
        "initial_covariance": np.eye(n_states),
    }
