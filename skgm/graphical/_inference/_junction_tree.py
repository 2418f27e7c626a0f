"""Exact inference for many rows, by junction tree."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..._data import Array, check_real
from ..._jit import junction
from ..._jit.junction import Tables
from ..._training import parallel_map
from ._cliques import Tree
from ._factor_graph import Engine

MEMORY_LIMIT = 2**30

_TILE = 64
# In entries of the work array: the most for a tile, and the least for a thread's task.
_TILE_ENTRIES = 2**22
_SHARD_ENTRIES = 2**21
# In additions: the cost for each factor of building trees, and a row not worth it.
_BUILD_COST = 100_000
_CHEAP_COST = 2**18

# So that the memory limit holds however many threads there are.
_one_large_tree = threading.Lock()


def _format_bytes(n_bytes: int) -> str:
    for power, unit in enumerate(["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"]):
        if n_bytes < 1000 * 1024**power:
            return f"{n_bytes / 1024**power:.3g} {unit}"
    return f"{Decimal(n_bytes):.1e} bytes"  # It may overflow a float.


def _aligned(n_entries: int, tile: int) -> Array:
    """Return a work array whose rows start on cache lines."""
    space = np.empty(n_entries * tile + 8)
    skip = -space.ctypes.data % 64 // 8
    return space[skip : skip + n_entries * tile].reshape(n_entries, tile)


class JunctionTree(Engine):
    """Exact inference. `memory_limit` bounds the bytes of the tables for one row."""

    def __init__(
        self,
        cardinalities: Iterable[int],
        scopes: Iterable[Iterable[int]],
        memory_limit: int = MEMORY_LIMIT,
    ) -> None:
        super().__init__(cardinalities, scopes)
        self.memory_limit = int(check_real(memory_limit, "memory_limit"))
        self._trees = lru_cache(64)(partial(Tree, self.cardinalities, self.scopes))

    def log_partition(self, log_tables: Sequence[Array], codes: Array) -> Array:
        return self._run(junction.PARTITION, log_tables, codes)[0]

    def marginals(
        self,
        log_tables: Sequence[Array],
        codes: Array,
        variables: Sequence[int] | None = None,
    ) -> tuple[Array, list[Array]]:
        chosen = list(
            range(len(self.cardinalities)) if variables is None else variables
        )
        totals, _, out = self._run(junction.MARGINALS, log_tables, codes, chosen)
        return totals, [
            out.by_row[:, first : first + self.cardinalities[v]]
            for v, first in zip(chosen, out.places[chosen, 1])
        ]

    def posteriors(
        self, log_tables: Sequence[Array], codes: Array, weights: Array | None = None
    ) -> tuple[Array, list[Array]]:
        column = np.ones((len(codes), 1))
        if weights is not None:
            column[:, 0] = weights
        totals, _, out = self._run(
            junction.POSTERIORS, log_tables, codes, inputs=lambda rows, _: column[rows]
        )
        parts = []
        for (by_row, first), shape in zip(out.places.tolist(), self.shapes):
            flat = out.by_row if by_row else out.shared[0]
            part = flat[..., first : first + math.prod(shape)]
            parts.append(part.reshape(flat.shape[:-1] + shape))
        return totals, parts

    def most_probable(
        self, log_tables: Sequence[Array], codes: Array
    ) -> tuple[Array, Array]:
        return self._run(junction.BEST, log_tables, codes)[:2]

    def sample(
        self, log_tables: Sequence[Array], codes: Array, random_state: Any
    ) -> tuple[Array, Array]:
        if not isinstance(random_state, np.random.Generator):
            random_state = check_random_state(random_state)

        def draws(rows: Array, tree: Tree) -> Array:
            return random_state.random((len(rows), len(tree.cliques)))

        return self._run(junction.SAMPLE, log_tables, codes, inputs=draws)[:2]

    def _tree(self, unknown: Array) -> Tree:
        return self._trees(frozenset(np.flatnonzero(unknown).tolist()))

    def _groups(self, unknown: Array, rows: Array) -> Iterator[tuple[Tree, Array]]:
        """Share a tree among rows, unless their own trees would be far smaller."""
        if not len(rows):
            return
        part = unknown[rows]
        tree = self._tree(np.asarray(part.any(axis=0)))
        fits = 8 * tree.n_entries <= self.memory_limit
        build = _BUILD_COST * len(self.scopes)
        if fits and tree.cost <= max(_CHEAP_COST, build // len(rows)):
            yield tree, rows
            return
        hardest = self._tree(part[part.sum(axis=1).argmax()])
        if 8 * hardest.n_entries > self.memory_limit and not fits:
            raise MemoryError(
                f"Exact inference needs {_format_bytes(8 * hardest.n_entries)}, for "
                f"cliques of up to {hardest.width} unknown variables, and the limit is "
                f"{_format_bytes(self.memory_limit)}. Use a sparser graph, observe "
                "more variables, raise memory_limit in inference_options, or "
                "approximate with inference='loopy' (loopy belief "
                "propagation), 'mean-field' (mean field) or 'gibbs' (Gibbs sampling)."
            )
        if fits and tree.cost <= 4 * hardest.cost:
            yield tree, rows
            return
        # Sorted, so that like rows stay together.
        rows = rows[np.lexsort(np.packbits(part, axis=1).T)]
        for half in np.array_split(rows, 2):
            yield from self._groups(unknown, half)

    def _run(
        self,
        task: int,
        log_tables: Sequence[Array],
        codes: Array,
        variables: Sequence[int] = (),
        inputs: Callable[[Array, Tree], Array] = lambda rows, _: np.empty(
            (len(rows), 0)
        ),
    ) -> tuple[Array, Array, Tables]:
        """Return the rows' log totals, their codes, and the kernel's output."""
        tables, given = self.check(log_tables, codes)
        n_rows, n_factors = len(given), len(tables)
        codes = np.where(np.equal(self.cardinalities, 1), 0, given)
        unknown = codes < 0
        partial_rows = unknown.any(axis=1)
        groups = [
            *self._groups(unknown, np.flatnonzero(partial_rows)),
            *self._groups(unknown, np.flatnonzero(~partial_rows)),
        ]

        places, ends = np.empty((n_factors, 2), np.int64), [0, 0]
        flat: list[list[Array]] = [[np.empty((1, 0))], [np.empty((n_rows, 0))]]
        for f, (table, shape) in enumerate(zip(tables, self.shapes)):
            by_row, size = table.ndim - len(shape), math.prod(shape)
            places[f] = by_row, ends[by_row]
            ends[by_row] += size
            flat[by_row].append(table.reshape(-1, size))
        shared = np.hstack(flat[0])

        wanted = np.zeros(n_factors + len(self.cardinalities), bool)
        if task == junction.POSTERIORS:
            wanted[:n_factors] = True
            out = Tables(np.zeros_like(shared), np.empty((n_rows, ends[1])), places)
        else:
            wanted[n_factors:][list(variables)] = True
            sizes = np.array(self.cardinalities, np.int64) * wanted[n_factors:]
            columns = np.column_stack([np.ones_like(sizes), np.cumsum(sizes) - sizes])
            out = Tables(np.zeros((1, 0)), np.empty((n_rows, sizes.sum())), columns)
        totals = np.empty(n_rows)

        def work(job: tuple[junction.CliqueLayout, int, Array, Array]) -> Array:
            layout, tile, rows, extra = job
            own = np.ascontiguousarray(np.hstack([table[rows] for table in flat[1]]))
            part, n_entries = codes[rows], layout.starts[-1]
            sums = np.zeros_like(out.shared)
            results = np.zeros((len(rows), out.by_row.shape[1]))
            with _one_large_tree if n_entries > _TILE_ENTRIES else nullcontext():
                totals[rows] = junction.run(
                    layout,
                    task,
                    Tables(shared, own, places),
                    part,
                    extra,
                    wanted,
                    _aligned(n_entries, min(tile, len(rows))),
                    Tables(sums, results, out.places),
                )
            codes[rows], out.by_row[rows] = part, results
            return sums

        def jobs() -> Iterator[tuple[junction.CliqueLayout, int, Array, Array]]:
            for tree, rows in groups:
                tile = min(_TILE, max(_TILE_ENTRIES // tree.n_entries, 1))
                tile -= tile % 8 if tile > 8 else 0
                entries = tree.n_entries + out.by_row.shape[1] + ends[1]
                step = tile * max(_SHARD_ENTRIES // (tile * entries), 4)
                for first in range(0, len(rows), step):
                    shard = rows[first : first + step]
                    yield tree.layout, tile, shard, inputs(shard, tree)

        def add(parts: Iterator[Array]) -> None:
            for part in parts:
                out.shared[:] += part

        parallel_map(work, jobs(), add)
        impossible = totals == -np.inf
        codes[impossible] = given[impossible]
        return totals, codes, out
