"""Recursions that take one frame at a time, and can stop and resume at any frame."""

from typing import TypeAlias

import numpy as np

from .._data import Array
from ._compile import helper, inline, kernel

# As in `edge_chain`: (pointers, sources, log probabilities).
Edges: TypeAlias = tuple[Array, Array, Array]

# What is dropped below exp(_DROPPED) cannot change a sum above _SAFE.
_DROPPED = -500.0
_SAFE = 1e-190


@inline
def _exp(x: float) -> float:
    return np.exp(x) if x > _DROPPED else 0.0


@helper
def _predict(
    logs: Array,
    linear: Array,
    edges: Edges,
    probabilities: Array,
    predicted: Array,
    conditionals: Array,
) -> None:
    """Step the filter, and fill any `conditionals` with P(edge | its target)."""
    pointers, sources, edge_logs = edges
    for j in range(len(logs)):
        first, stop = pointers[j], pointers[j + 1]
        total = 0.0
        if stop - first == len(logs):
            column = probabilities[first:stop]
            for i in range(len(logs)):
                total += linear[i] * column[i]
        else:
            for edge in range(first, stop):
                total += linear[sources[edge]] * probabilities[edge]
        if total > _SAFE:
            predicted[j] = np.log(total)
            if len(conditionals):
                for edge in range(first, stop):
                    conditionals[edge] = (
                        linear[sources[edge]] * probabilities[edge] / total
                    )
            continue
        peak, total = -np.inf, 0.0
        for edge in range(first, stop):
            peak = max(peak, logs[sources[edge]] + edge_logs[edge])
        for edge in range(first, stop):
            term = _exp((logs[sources[edge]] + edge_logs[edge]) - peak)
            total += term
            if len(conditionals):
                conditionals[edge] = term
        predicted[j] = peak + np.log(total)
        if len(conditionals) and total > 0.0:
            for edge in range(first, stop):
                conditionals[edge] /= total


@helper
def _normalise(logs: Array, linear: Array) -> float:
    """Make `logs` those of a distribution, `linear`. Return the log of their sum."""
    peak, total = -np.inf, 0.0
    for j in range(len(logs)):
        peak = max(peak, logs[j])
    for j in range(len(logs)):
        logs[j] -= peak if peak > -np.inf else 0.0
        linear[j] = _exp(logs[j])
        total += linear[j]
    if total == 0.0:
        return -np.inf
    log_total = np.log(total)
    for j in range(len(logs)):
        logs[j] -= log_total
        linear[j] /= total
    return peak + log_total


@kernel
def step_back(later: Array, conditionals: Array, edges: Edges) -> Array:
    """Return the posterior of the frame before the one whose posterior is `later`."""
    pointers, sources, _ = edges
    earlier = np.zeros(len(later))
    for j in range(len(later)):
        if later[j] > 1e-100:
            for edge in range(pointers[j], pointers[j + 1]):
                earlier[sources[edge]] += later[j] * conditionals[edge]
    return earlier


@kernel
def advance(
    table: Array,
    offsets: Array,
    n_seen: int,
    predictions: Array,
    edges: Edges,
    probabilities: Array,
    ring: Array,
) -> tuple[Array, Array, Array]:
    """Return log filters, lagged posteriors and predictive log likelihoods by frame.

    `predictions` has each sequence's log P(next state | past), and moves on. Row
    t % len(ring) of `ring` gets the conditionals from frame t to the next. The lag is
    len(ring) - 1, and must be 0 for several sequences. Such a ring has no columns.
    """
    n_states, n_frames = table.shape
    lag = len(ring) - 1
    filtered = np.empty((n_frames, n_states))
    lagged = np.zeros((n_frames, n_states))
    scores, linear = np.empty(n_frames), np.empty(n_states)
    sequence = 0
    for t in range(n_frames):
        sequence += t == offsets[sequence + 1]
        logs, predicted, now = filtered[t], predictions[sequence], n_seen + t
        for j in range(n_states):
            logs[j] = predicted[j] + table[j, t]
        scores[t] = _normalise(logs, linear)
        if scores[t] == -np.inf:  # An impossible frame must not end the stream.
            for j in range(n_states):
                logs[j] = predicted[j]
            _normalise(logs, linear)
        _predict(logs, linear, edges, probabilities, predicted, ring[now % len(ring)])
        if now >= lag:
            posterior = linear
            for back in range(1, lag + 1):
                posterior = step_back(posterior, ring[(now - back) % len(ring)], edges)
            for j in range(n_states):
                lagged[t, j] = posterior[j]
    return filtered, lagged, scores


@kernel
def draw_back(filtered: Array, edges: Edges, states: Array, noise: Array) -> Array:
    """Draw the states (n_paths, n_frames) that lead to `states`, from log filters."""
    pointers, sources, logs = edges
    paths = np.empty(noise.shape, np.int64)
    weights = np.empty(len(sources))
    for path in range(len(states)):
        state = states[path]
        for t in range(noise.shape[1] - 1, -1, -1):
            first, stop = pointers[state], pointers[state + 1]
            peak, total = -np.inf, 0.0
            for edge in range(first, stop):
                weights[edge] = filtered[t, sources[edge]] + logs[edge]
                peak = max(peak, weights[edge])
            for edge in range(first, stop):
                weights[edge] = _exp(weights[edge] - peak)
                total += weights[edge]
            target = noise[path, t] * total
            for edge in range(first, stop):
                if weights[edge] > 0.0:
                    state = np.int64(sources[edge])
                    target -= weights[edge]
                    if target < 0.0:
                        break
            paths[path, t] = state
    return paths


@kernel
def extend_best(table: Array, levels: Array, edges: Edges) -> tuple[Array, Array]:
    """Extend the best paths into each state, whose sorted scores are `levels`.

    Returns the new levels (n_states, n_best), and for each frame the flat index of each
    level's predecessor.
    """
    pointers, sources, logs = edges
    n_states, n_best = levels.shape
    origins = np.zeros((table.shape[1], n_states * n_best), np.int32)
    old, new = levels.copy(), levels.copy()
    taken = np.empty(n_states, np.int64)
    for t in range(table.shape[1]):
        for j in range(n_states):
            for edge in range(pointers[j], pointers[j + 1]):
                taken[sources[edge]] = 0
            for rank in range(n_best):
                best, source = -np.inf, -1
                for edge in range(pointers[j], pointers[j + 1]):
                    i = np.int64(sources[edge])
                    value = old[i, taken[i]] + logs[edge]
                    if value > best:
                        best, source = value, i  # type: ignore[assignment]
                new[j, rank] = best + table[j, t]
                if source >= 0:
                    origins[t, j * n_best + rank] = source * n_best + taken[source]
                    taken[source] += 1
        old, new = new, old
    return old, origins


@kernel
def trace_best(origins: Array, places: Array, n_best: int) -> Array:
    """Return the states (n_paths, n_frames) up to `places`, and move those back."""
    paths = np.empty((len(places), len(origins)), np.int64)
    for t in range(len(origins) - 1, -1, -1):
        for path in range(len(places)):
            paths[path, t] = places[path] // n_best
            places[path] = origins[t, places[path]]
    return paths
