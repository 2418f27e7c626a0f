"""Messages on a junction tree, for a tile of rows at a time.

All tables lie in one work array of shape (n_entries, tile), so inner loops run over
rows. The upward pass is in logs, which cannot underflow, and leaves in each clique its
distribution given its separator. The downward pass only multiplies and adds those.
"""

from typing import NamedTuple

import numpy as np

from .._data import Array
from ._compile import helper, inline, kernel, wide_vectors
from ._elementary import exp_above, log

PARTITION, MARGINALS, POSTERIORS, BEST, SAMPLE = range(5)

_DROPPED = -700.0


class CliqueLayout(NamedTuple):
    """A junction tree as flat int64 tables.

    A slot is a run of the work array. First come the factors' slots, then the
    variables', the messages' and the cliques'. Children precede parents, and the last
    clique is a root with no variables. A clique's separator varies slowest.

    A link joins a clique to a slot over some of its variables. Entry
    `high * n_low + low` of the clique meets the sum of two numbers from the link's map,
    so a map takes about the square root of the clique's size.
    """

    starts: Array  # Of each slot, and the end. A sliced variable's slot is empty.
    links: Array  # (n_links, 2): the slot, and where its map starts.
    link_starts: Array  # Of each clique, and the end.
    n_low: Array  # Of each clique.
    maps: Array  # For each link, n_low work indices and then n_high steps.
    offsets: Array  # Of each entry of a factor's slot, in its table.
    sliced: Array  # (n, 2): a sliced variable, and its stride in a factor's table.
    sliced_starts: Array  # Of each factor, and the end.


class Tables(NamedTuple):
    """One number for each entry of each factor."""

    shared: Array  # (1, n)
    by_row: Array  # (n_rows, m)
    places: Array  # (n_factors, 2): whether it is by row, and its first column.


@inline
def _locate(
    layout: CliqueLayout, factor: int, first: int, codes: Array, at: Array
) -> None:
    """Find the column at which each row's slice of a factor begins."""
    for t in range(len(codes)):
        at[t] = first
    for k in range(layout.sliced_starts[factor], layout.sliced_starts[factor + 1]):
        variable, stride = layout.sliced[k, 0], layout.sliced[k, 1]
        for t in range(len(codes)):
            at[t] += stride * codes[t, variable]


@helper
def _load(
    layout: CliqueLayout, tables: Tables, codes: Array, row: int, work: Array
) -> None:
    """Fill the slots of the factors and the variables."""
    wide_vectors()
    n, n_factors, starts = len(codes), len(tables.places), layout.starts
    at = np.empty(n, np.int64)
    for f in range(n_factors):
        by_row, first = tables.places[f, 0], tables.places[f, 1]
        if not by_row and layout.sliced_starts[f] == layout.sliced_starts[f + 1]:
            for j in range(starts[f], starts[f + 1]):
                value = tables.shared[0, first + layout.offsets[j]]
                for t in range(n):
                    work[j, t] = value
            continue
        _locate(layout, f, first, codes, at)
        source = tables.by_row if by_row else tables.shared
        for j in range(starts[f], starts[f + 1]):
            offset = layout.offsets[j]
            for t in range(n):
                work[j, t] = source[by_row * (row + t), at[t] + offset]
    for v in range(codes.shape[1]):
        first, stop = starts[n_factors + v], starts[n_factors + v + 1]
        if stop > first:
            for t in range(n):
                at[t] = codes[t, v]
        for j in range(first, stop):
            for t in range(n):
                work[j, t] = 0.0 if (at[t] < 0) | (at[t] == j - first) else -np.inf


@inline
def _find_peak(work: Array, first: int, stop: int, peak: Array) -> None:
    for t in range(len(peak)):
        peak[t] = work[first, t]
    for j in range(first + 1, stop):
        for t in range(len(peak)):
            peak[t] = work[j, t] if work[j, t] > peak[t] else peak[t]


@inline
def _level(work: Array, first: int, stop: int, peak: Array, totals: Array) -> None:
    """Move a slot's maximum to the totals, lest a huge term round away small ones."""
    _find_peak(work, first, stop, peak)
    for t in range(len(peak)):
        totals[t] += peak[t]
        peak[t] = peak[t] if peak[t] > -np.inf else 0.0
    for j in range(first, stop):
        for t in range(len(peak)):
            work[j, t] -= peak[t]


@helper
def _collect(layout: CliqueLayout, best: bool, work: Array, totals: Array) -> None:
    """Pass messages to the root. With `best` they are maxima, and cliques stay logs."""
    wide_vectors()
    n, n_cliques, starts, maps = (
        len(totals),
        len(layout.n_low),
        layout.starts,
        layout.maps,
    )
    messages = len(starts) - 1 - 2 * n_cliques
    peak, mass = np.empty(n), np.empty(n)
    for t in range(n):
        totals[t] = 0.0
    for f in range(len(layout.sliced_starts) - 1):
        _level(work, starts[f], starts[f + 1], peak, totals)
    for c in range(n_cliques):
        first, stop = (
            starts[messages + n_cliques + c],
            starts[messages + n_cliques + c + 1],
        )
        n_low = layout.n_low[c]
        for high in range((stop - first) // n_low):
            run = first + high * n_low
            for j in range(run, run + n_low):
                for t in range(n):
                    work[j, t] = 0.0
            for link in range(layout.link_starts[c], layout.link_starts[c + 1]):
                at = layout.links[link, 1]
                step = maps[at + n_low + high]
                for low in range(n_low):
                    i, k = np.uint64(run + low), np.uint64(maps[at + low] + step)
                    for t in range(n):
                        work[i, t] += work[k, t]
        out, out_stop = starts[messages + c], starts[messages + c + 1]
        width = (stop - first) // (out_stop - out)
        for s in range(out, out_stop):
            run = first + (s - out) * width
            _find_peak(work, run, run + width, peak)
            for t in range(n):
                work[s, t] = peak[t]
                peak[t] = peak[t] if peak[t] > -np.inf else 0.0
                mass[t] = 0.0
            if best:
                continue
            for j in range(run, run + width):
                for t in range(n):
                    value = exp_above(work[j, t] - peak[t], _DROPPED)
                    work[j, t] = value
                    mass[t] += value
            for t in range(n):
                value = max(mass[t], 1.0)  # It is less only if it is 0.
                work[s, t] += log(value)
                mass[t] = 1.0 / value
            for j in range(run, run + width):
                for t in range(n):
                    work[j, t] *= mass[t]
        _level(work, out, out_stop, peak, totals)


@helper
def _distribute(
    layout: CliqueLayout, wanted: Array, work: Array, totals: Array
) -> None:
    """Replace each wanted slot with its posterior."""
    wide_vectors()
    n, n_cliques, starts, maps = (
        len(totals),
        len(layout.n_low),
        layout.starts,
        layout.maps,
    )
    messages = len(starts) - 1 - 2 * n_cliques
    for t in range(n):
        work[starts[messages + n_cliques - 1], t] = totals[t] > -np.inf
    for c in range(n_cliques - 1, -1, -1):
        first, stop = (
            starts[messages + n_cliques + c],
            starts[messages + n_cliques + c + 1],
        )
        given, given_stop = starts[messages + c], starts[messages + c + 1]
        n_low, width = layout.n_low[c], (stop - first) // (given_stop - given)
        for s in range(given, given_stop):
            run = first + (s - given) * width
            for j in range(run, run + width):
                for t in range(n):
                    work[j, t] *= work[s, t]
        for link in range(layout.link_starts[c], layout.link_starts[c + 1]):
            slot, at = layout.links[link, 0], layout.links[link, 1]
            if slot < messages and not wanted[slot]:
                continue
            for j in range(starts[slot], starts[slot + 1]):
                for t in range(n):
                    work[j, t] = 0.0
            for high in range((stop - first) // n_low):
                run, step = first + high * n_low, maps[at + n_low + high]
                for low in range(n_low):
                    i, k = np.uint64(run + low), np.uint64(maps[at + low] + step)
                    for t in range(n):
                        work[k, t] += work[i, t]


@helper
def _trace(
    layout: CliqueLayout, work: Array, totals: Array, draws: Array, codes: Array
) -> None:
    """Fill in the codes from the root down: by `draws` if any, else by the maximum."""
    n_cliques, starts, maps = len(layout.n_low), layout.starts, layout.maps
    messages = len(starts) - 1 - 2 * n_cliques
    chosen = np.zeros(messages + n_cliques, np.int64)
    for t in range(len(totals)):
        if totals[t] == -np.inf:
            continue
        for c in range(n_cliques - 1, -1, -1):
            first = starts[messages + n_cliques + c]
            size = starts[messages + n_cliques + c + 1] - first
            width = size // (starts[messages + c + 1] - starts[messages + c])
            entry = run = first + chosen[messages + c] * width
            mass = 0.0
            for j in range(run, run + width):
                if not draws.shape[1]:
                    entry = j if work[j, t] > work[entry, t] else entry
                elif work[j, t] > 0.0 and mass <= draws[t, c]:
                    entry = j
                    mass += work[j, t]
            high, low = divmod(entry - first, layout.n_low[c])
            for link in range(layout.link_starts[c], layout.link_starts[c + 1]):
                slot, at = layout.links[link, 0], layout.links[link, 1]
                index = maps[at + low] + maps[at + layout.n_low[c] + high]
                chosen[slot] = index - starts[slot]
        for v in range(codes.shape[1]):
            if codes[t, v] < 0:
                codes[t, v] = chosen[messages - codes.shape[1] + v]


@helper
def _add_counts(
    layout: CliqueLayout,
    work: Array,
    codes: Array,
    row: int,
    weights: Array,
    counts: Tables,
) -> None:
    n = len(codes)
    at = np.empty(n, np.int64)
    for f in range(len(counts.places)):
        by_row, first = counts.places[f, 0], counts.places[f, 1]
        _locate(layout, f, first, codes, at)
        for j in range(layout.starts[f], layout.starts[f + 1]):
            offset = layout.offsets[j]
            if by_row:
                for t in range(n):
                    counts.by_row[row + t, at[t] + offset] = work[j, t]
            elif layout.sliced_starts[f] < layout.sliced_starts[f + 1]:
                for t in range(n):
                    counts.shared[0, at[t] + offset] += weights[t] * work[j, t]
            else:
                total = 0.0
                for t in range(n):
                    total += weights[t] * work[j, t]
                counts.shared[0, first + offset] += total


@kernel
def run(
    layout: CliqueLayout,
    task: int,
    tables: Tables,
    codes: Array,
    inputs: Array,
    wanted: Array,
    work: Array,
    out: Tables,
) -> Array:
    """Return each row's log total. `BEST` and `SAMPLE` fill in `codes`.

    `inputs` has a row's weight for `POSTERIORS`, and a uniform draw a clique for
    `SAMPLE`. `out` starts as zeros. For `MARGINALS` its places are the variables'.
    """
    wide_vectors()
    log_totals = np.empty(len(codes))
    n_factors = len(tables.places)
    for row in range(0, len(codes), work.shape[1]):
        stop = row + work.shape[1]
        part, totals = codes[row:stop], log_totals[row:stop]
        _load(layout, tables, part, row, work)
        _collect(layout, task == BEST, work, totals)
        if task == BEST or task == SAMPLE:  # noqa: SIM109
            _trace(layout, work, totals, inputs[row:stop], part)
        elif task != PARTITION:
            _distribute(layout, wanted, work, totals)
        if task == POSTERIORS:
            _add_counts(layout, work, part, row, inputs[row:stop].ravel(), out)
        if task != MARGINALS:
            continue
        for v in range(codes.shape[1]):
            if not wanted[n_factors + v]:
                continue
            first, end = layout.starts[n_factors + v], layout.starts[n_factors + v + 1]
            column = out.places[v, 1]
            for t in range(len(part)):
                if first == end and totals[t] > -np.inf:
                    out.by_row[row + t, column + part[t, v]] = 1.0
                for j in range(end - first):
                    out.by_row[row + t, column + j] = work[first + j, t]
    return log_totals
