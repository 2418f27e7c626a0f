"""Recursions over a chain's edges, in the log domain and exact for any scores.

A forward probability is held as mass * exp(level). The level follows the best path
and the mass, at least 1, counts the others, so a logarithm is seldom needed.
"""

from typing import TypeAlias

import numpy as np

from .._data import Array
from ._compile import inline, kernel

# (pointers, sources, log probabilities): the edges into state j are those from
# pointers[j] to pointers[j + 1].
Edges: TypeAlias = tuple[Array, Array, Array]

_NEGLIGIBLE = 1e-16
# With masses under _MAX_MASS, a path this far behind is below rounding error.
_MAX_MASS = 1e4
_FAR_BEHIND = -48.0


@inline
def _best_edge(
    levels: Array, t: int, state: int, pointers: Array, sources: Array, logs: Array
) -> tuple[float, int]:
    best, source = -np.inf, 0
    for edge in range(pointers[state], pointers[state + 1]):
        value = levels[t, sources[edge]] + logs[edge]
        if value > best:
            best, source = value, np.int64(sources[edge])  # type: ignore[assignment]
    return best, source


@inline
def _relative(gap: float) -> float:
    return np.exp(gap) if gap > _FAR_BEHIND else 0.0


def forward(
    table: Array, offsets: Array, log_start: Array, edges: Edges
) -> tuple[Array, Array, Array]:
    """Return levels, masses (n_frames, n_states) and log p(sequence, last state)."""
    levels, masses = np.empty(table.shape[::-1]), np.empty(table.shape[::-1])
    last = np.empty((len(offsets) - 1, len(table)))
    _forward(table, offsets, log_start, edges, levels, masses, last)
    return levels, masses, last


@kernel
def _forward(
    table: Array,
    offsets: Array,
    log_start: Array,
    edges: Edges,
    levels: Array,
    masses: Array,
    last: Array,
) -> None:
    pointers, sources, logs = edges
    n_states = len(table)
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        shift = 0.0
        for t in range(start, stop):
            peak = -np.inf
            for j in range(n_states):
                level, mass = log_start[j], 1.0
                if t > start:
                    level = -np.inf
                    for edge in range(pointers[j], pointers[j + 1]):
                        new = levels[t - 1, sources[edge]] + logs[edge]
                        new_mass = masses[t - 1, sources[edge]]
                        factor = _relative(-abs(new - level))
                        leads = new > level
                        ahead = new_mass if leads else mass
                        behind = mass if leads else new_mass
                        level, mass = max(level, new), ahead + behind * factor
                    if mass > _MAX_MASS:
                        level, mass = level + np.log(mass), 1.0
                level += table[j, t]
                levels[t, j], masses[t, j] = level, mass
                peak = max(peak, level)
            # Levels near zero keep their precision in long sequences.
            if peak > -np.inf:
                shift += peak
                for j in range(n_states):
                    levels[t, j] -= peak
        for j in range(n_states):
            last[sequence, j] = (
                shift + levels[stop - 1, j] + np.log(masses[stop - 1, j])
            )


@kernel
def step(levels: Array, edges: Edges, out: Array) -> None:
    """Write log(exp(levels) @ transmat) to `out`, for one row of levels."""
    pointers, sources, logs = edges
    for j in range(len(out)):
        best, total = _best_edge(levels, 0, j, pointers, sources, logs)[0], 0.0
        for edge in range(pointers[j], pointers[j + 1]):
            if best > -np.inf:
                total += _relative(levels[0, sources[edge]] + logs[edge] - best)
        out[j] = best + np.log(max(total, 1.0))


def finish(last: Array, log_end: Array) -> tuple[Array, Array, Array]:
    """Return log likelihoods, whether each sequence can exit, and last posteriors.

    A sequence that cannot reach an exit is treated as cut short: it may end anywhere.
    """
    results = np.empty(len(last)), np.empty(len(last), bool), np.empty(last.shape)
    _finish(last, log_end, *results)
    return results


@kernel
def _finish(
    last: Array, log_end: Array, log_likelihoods: Array, finished: Array, final: Array
) -> None:
    n_sequences, n_states = last.shape
    for sequence in range(n_sequences):
        exits = False
        for j in range(n_states):
            exits |= last[sequence, j] + log_end[j] > -np.inf
        peak, total = -np.inf, 0.0
        for j in range(n_states):
            final[sequence, j] = last[sequence, j] + (log_end[j] if exits else 0.0)
            peak = max(peak, final[sequence, j])
        for j in range(n_states):
            final[sequence, j] = _relative(final[sequence, j] - peak)
            total += final[sequence, j]
        for j in range(n_states):
            final[sequence, j] /= max(total, 1.0)
        log_likelihoods[sequence] = peak + np.log(max(total, 1.0))
        finished[sequence] = exits


@inline
def _edge_conditionals(
    levels: Array, masses: Array, t: int, state: int, edges: Edges, conditionals: Array
) -> float:
    """Fill in how much of `state` at t + 1 comes by each edge, and return the sum."""
    pointers, sources, logs = edges
    best, _ = _best_edge(levels, t, state, pointers, sources, logs)
    total = 0.0
    for edge in range(pointers[state], pointers[state + 1]):
        i = sources[edge]
        gap = (levels[t, i] + logs[edge]) - best
        conditionals[edge] = masses[t, i] * (1.0 if gap == 0.0 else _relative(gap))
        total += conditionals[edge]
    return total


def backward(
    levels: Array,
    masses: Array,
    offsets: Array,
    weights: Array,
    edges: Edges,
    final: Array,
    pooled: bool,
) -> tuple[Array, Array]:
    """Return weighted posteriors (n_states, n_frames), and edge counts by segment."""
    posteriors, n_edges = np.zeros(levels.shape[::-1]), len(edges[1])
    counts = np.zeros((1 if pooled else len(weights), n_edges))
    work = posteriors, counts, np.empty(n_edges)
    _backward(levels, masses, offsets, weights, edges, final, *work)
    return posteriors, counts


@kernel
def _backward(
    levels: Array,
    masses: Array,
    offsets: Array,
    weights: Array,
    edges: Edges,
    final: Array,
    posteriors: Array,
    counts: Array,
    conditionals: Array,
) -> None:
    pointers, sources, _ = edges
    n_states = len(posteriors)
    for sequence in range(len(weights)):
        start, stop = offsets[sequence], offsets[sequence + 1]
        segment = np.uint64(sequence if len(counts) > 1 else 0)
        least = _NEGLIGIBLE * weights[sequence]
        for j in range(n_states):
            posteriors[j, stop - 1] = final[sequence, j] * weights[sequence]
        for t in range(stop - 1, start, -1):
            for j in range(n_states):
                if posteriors[j, t] <= least:
                    posteriors[j, t] = 0.0
                    continue
                scale = posteriors[j, t] / _edge_conditionals(
                    levels, masses, t - 1, j, edges, conditionals
                )
                for edge in range(pointers[j], pointers[j + 1]):
                    flow = conditionals[edge] * scale
                    posteriors[sources[edge], t - 1] += flow
                    counts[segment, edge] += flow


@inline
def _draw(conditionals: Array, first: int, stop: int, target: float) -> int:
    """Return where the running sum of positive conditionals passes `target`."""
    chosen = np.int64(first)
    for index in range(np.int64(first), np.int64(stop)):
        if conditionals[index] > 0.0:
            chosen = index  # type: ignore[assignment]
            target -= conditionals[index]
            if target < 0.0:
                break
    return chosen  # type: ignore[return-value]


@kernel
def sample_backward(
    levels: Array,
    masses: Array,
    offsets: Array,
    edges: Edges,
    final: Array,
    noise: Array,
) -> Array:
    """Draw one path a sequence from the posterior, with one uniform number a frame."""
    pointers, sources, _ = edges
    path = np.empty(len(levels), np.int64)
    conditionals = np.empty(len(sources))
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        path[stop - 1] = _draw(final[sequence], 0, final.shape[1], noise[stop - 1])
        for t in range(stop - 2, start - 1, -1):
            j = path[t + 1]
            target = noise[t] * _edge_conditionals(
                levels, masses, t, j, edges, conditionals
            )
            path[t] = sources[_draw(conditionals, pointers[j], pointers[j + 1], target)]
    return path


@kernel
def walk(rows: Array, state: int, noise: Array) -> Array:
    """Step from `state` until the noise ends or the last column, the exit, is drawn."""
    path = np.empty(len(noise), np.int64)
    for t in range(len(noise)):
        state = _draw(rows[state], 0, rows.shape[1], noise[t])
        if state == rows.shape[1] - 1:
            return path[:t]
        path[t] = state
    return path


def viterbi_forward(
    table: Array, offsets: Array, log_start: Array, edges: Edges, origins: Array
) -> Array:
    """Fill in each state's best predecessor, and return the last frames' scores."""
    last, levels = np.empty((len(offsets) - 1, len(table))), np.empty((2, len(table)))
    _viterbi_forward(table, offsets, log_start, edges, origins, last, levels)
    return last


@kernel
def _viterbi_forward(
    table: Array,
    offsets: Array,
    log_start: Array,
    edges: Edges,
    origins: Array,
    last: Array,
    levels: Array,
) -> None:
    pointers, sources, logs = edges
    n_states = len(table)
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for j in range(n_states):
            levels[start & 1, j] = log_start[j] + table[j, start]
        for t in range(start + 1, stop):
            for j in range(n_states):
                best, source = _best_edge(
                    levels, 1 - (t & 1), j, pointers, sources, logs
                )
                levels[t & 1, j] = best + table[j, t]
                origins[t, j] = source
        for j in range(n_states):
            last[sequence, j] = levels[(stop - 1) & 1, j]


def trace_back(
    origins: Array, offsets: Array, last: Array, log_end: Array
) -> tuple[Array, Array]:
    """Return each sequence's best score, and the best state of each frame.

    A sequence that cannot reach an exit scores -inf, and ends in its best state.
    """
    best, path = np.empty(len(last)), np.empty(len(origins), np.int64)
    _trace_back(origins, offsets, last, log_end, best, path)
    return best, path


@kernel
def _trace_back(
    origins: Array,
    offsets: Array,
    last: Array,
    log_end: Array,
    best: Array,
    path: Array,
) -> None:
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        best[sequence], ending, leading = -np.inf, -1, 0
        for j in range(len(log_end)):
            if last[sequence, j] + log_end[j] > best[sequence]:
                best[sequence], ending = last[sequence, j] + log_end[j], j
            if last[sequence, j] > last[sequence, leading]:
                leading = j
        path[stop - 1] = ending if ending >= 0 else leading
        for t in range(stop - 1, start, -1):
            path[t - 1] = origins[t, path[t]]
