"""From a model to a named, unconstrained vector of its free parameters, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from .._data import Array, Sequences
from ._em import collect
from ._parameters import Parameter
from ._restrictions import Restrictions
from ._statistics import Statistics
from ._threads import parallel_map

# The most numbers in the per-sequence statistics of one block, roughly.
_BLOCK_CELLS = 1_000_000


class _Entries:
    """The coordinates of one parameter: its free entries, with their bounds lifted."""

    def __init__(self, parameter: Parameter, frozen: frozenset[str]) -> None:
        self.parameter, self.value = parameter, parameter.value
        self.free = parameter.free(frozen)
        self.places = np.flatnonzero(self.free)

    @property
    def bounded(self) -> Array:
        """Mark the coordinates that are logs or logits."""
        return np.isfinite(self.parameter.limits()[0]).flat[self.places]

    def encode(self) -> Array:
        (low, high), values = self.parameter.bounds, self.value.flat[self.places]
        if np.isinf(low):
            return values
        if np.isinf(high):
            return np.log(np.maximum(values - low, 1e-300))
        return logit(np.clip((values - low) / (high - low), 1e-300, 1 - 1e-16))

    def decode(self, vector: Array) -> dict[str, Array]:
        (low, high), value = self.parameter.bounds, self.value.copy()
        if not np.isinf(low):
            bounded = not np.isinf(high)
            vector = low + ((high - low) * expit(vector) if bounded else np.exp(vector))
        value.flat[self.places] = vector
        return {self.parameter.name: value}

    def _spread(self, rows: Array) -> Array:
        """Put the columns of a gradient at their entries."""
        if self.parameter.entries is None:
            return rows
        result = np.zeros((len(rows), self.value.size))
        result[:, self.parameter.entries] = rows
        return result

    def pull(self, rows: Array) -> Array:
        """Turn the parameter's own derivatives into those by the coordinates."""
        (low, high), values = self.parameter.bounds, self.value.flat[self.places]
        rows = self._spread(rows)[:, self.places]
        if self.parameter.linked or np.isinf(low):
            return rows
        return rows * (values - low) * (1 - (values - low) / (high - low))


class _Logits(_Entries):
    """Each row's log odds against its `rest`, or else against its largest entry."""

    def __init__(self, parameter: Parameter, frozen: frozenset[str]) -> None:
        super().__init__(parameter, frozen)
        self.rest = parameter.free_rest(frozen)[..., None]
        self.rows = np.concatenate([self.value * self.free, self.rest], axis=-1)
        self.totals = self.rows.sum(axis=-1, keepdims=True)
        size = self.value.shape[-1]
        self.base = np.where(self.rest > 0, size, self.rows.argmax(-1, keepdims=True))
        self.places = np.flatnonzero(self.free & (np.arange(size) != self.base))

    def encode(self) -> Array:
        bases = np.take_along_axis(self.rows, self.base, -1) + 0 * self.value
        return np.log(self.value.flat[self.places] / bases.flat[self.places])

    def decode(self, vector: Array) -> dict[str, Array]:
        logs = np.full(self.value.shape, -np.inf)
        logs.flat[self.places] = vector
        logs = np.concatenate([logs, np.full(self.rest.shape, -np.inf)], axis=-1)
        np.put_along_axis(logs, self.base, 0.0, -1)
        # An entry that underflowed would close a transition, and change the map.
        rows = np.maximum(softmax(logs, axis=-1), 1e-300) * self.totals
        arrays = {self.parameter.name: np.where(self.free, rows[..., :-1], self.value)}
        if self.parameter.rest is not None:
            name, rest = self.parameter.rest
            arrays[name] = np.where(self.rest[..., 0] > 0, rows[..., -1], rest)
        return arrays

    def pull(self, rows: Array) -> Array:
        rows = self._spread(rows).reshape(-1, *self.value.shape)
        # What is free of a row keeps its sum. The rest's derivative balances the row.
        probabilities = self.rows[..., :-1] / np.where(
            self.totals > 0, self.totals, 1.0
        )
        signs = 1.0 * self.free - (self.rest > 0)
        rows = rows - probabilities * (rows * signs).sum(axis=-1, keepdims=True)
        return rows.reshape(len(rows), -1)[:, self.places]


class _Cholesky(_Entries):
    """Upper triangular roots, with the logs of their diagonals."""

    def __init__(self, parameter: Parameter, frozen: frozenset[str]) -> None:
        super().__init__(parameter, frozen)
        # A variable with no variance at all keeps none.
        absent = (self.value == 0) * np.eye(self.value.shape[-1])
        self.roots = np.linalg.cholesky(self.value + absent).mT - absent
        self.diagonal = np.resize(
            np.eye(self.value.shape[-1], dtype=bool), self.value.shape
        )

    def encode(self) -> Array:
        logs = np.log(
            self.roots, where=self.diagonal & self.free, out=self.roots.copy()
        )
        return logs.flat[self.places]

    def decode(self, vector: Array) -> dict[str, Array]:
        roots = self.roots.copy()
        roots.flat[self.places] = vector
        np.exp(roots, where=self.diagonal & self.free, out=roots)
        return {self.parameter.name: roots.mT @ roots}

    def pull(self, rows: Array) -> Array:
        upper = self._spread(rows).reshape(-1, *self.value.shape)
        rows = self.roots @ (upper + upper.mT) * np.where(self.diagonal, self.roots, 1)
        return rows.reshape(len(rows), -1)[:, self.places]


class _Symmetric(_Entries):
    """A covariance's own entries, with logs on the diagonal. Not all are valid."""

    def encode(self) -> Array:
        values = self.value.flat[self.places]
        return np.log(np.maximum(values, 1e-300), where=self.bounded, out=values)

    def decode(self, vector: Array) -> dict[str, Array]:
        value = self.value.copy()
        value.flat[self.places] = np.exp(vector, where=self.bounded, out=vector.copy())
        return {self.parameter.name: np.triu(value) + np.triu(value, 1).mT}

    def pull(self, rows: Array) -> Array:
        units = np.where(self.bounded, self.value.flat[self.places], 1.0)
        return self._spread(rows)[:, self.places] * units


_COORDINATES = {
    "entries": _Entries,
    "simplex": _Logits,
    "covariance": _Cholesky,
    "symmetric": _Symmetric,
}


class ParameterMap:
    """Coordinates around one model, in which every vector is a valid model.

    `build` makes a model from public arrays. The choice of each distribution's base
    entry is made once, so one map serves a whole optimisation.

    Attributes
    ----------
    parameters : list of Parameter
        Those that have free entries.
    vector : ndarray of shape (size,)
        The model's own coordinates.
    bounds : ndarray of shape (len(parameters) + 1,)
        Where each parameter's coordinates begin.
    bounded : ndarray of shape (size,)
        Which coordinates are logs or logits, and so reach a bound only at infinity.
    pools : bool
        Whether pooled statistics give the gradient.
    """

    def __init__(
        self,
        model: Any,
        build: Callable[[Mapping[str, Any]], Any],
        frozen: frozenset[str] = frozenset(),
        restrictions: Restrictions | None = None,
    ) -> None:
        self.origin, self.build, self.frozen = model, build, frozen
        self.restrictions = restrictions or Restrictions()
        self.parameters = [p for p in self.describe(model) if p.free(frozen).any()]
        self._parts = [_COORDINATES[p.domain](p, frozen) for p in self.parameters]
        self.pools = all(parameter.pools for parameter in self.parameters)
        # The parts' coordinates, laid end to end, repeat those that states share.
        self._cuts = np.cumsum([0, *(len(part.places) for part in self._parts)])
        keys, start = [], 0
        for p, part in zip(self.parameters, self._parts):
            stride = p.value[0].size if p.is_shared else p.value.size
            keys.append(start + part.places % stride)
            start += stride
        _, self._firsts, self._sources = np.unique(
            np.concatenate([[], *keys]), return_index=True, return_inverse=True
        )
        self.bounds = np.searchsorted(np.sort(self._firsts), self._cuts)
        self.vector = self._join(part.encode() for part in self._parts)
        self.bounded = self._join(part.bounded for part in self._parts) > 0

    def _join(self, pieces: Iterable[Any]) -> Array:
        return np.concatenate([[], *pieces])[self._firsts]

    def describe(self, model: Any) -> list[Parameter]:
        """Return all the parameters of one of its models."""
        return self.restrictions.parameters(model, self.frozen)

    @property
    def names(self) -> list[str]:
        """The array and the entry behind each coordinate, such as "transmat[0, 1]"."""
        every = [
            f"{part.parameter.name}{[int(i) for i in index]}"
            for part in self._parts
            for index in (np.unravel_index(k, part.value.shape) for k in part.places)
        ]
        return [every[k] for k in self._firsts]

    def entries(self, model: Any) -> Array:
        """Return those entries of a model's arrays, as they are."""
        now = {p.name: p.value for p in self.describe(model)}
        return self._join(
            now.get(part.parameter.name, part.value).flat[part.places]
            for part in self._parts
        )

    def arrays(self, vector: Array) -> dict[str, Any]:
        """Return all the public arrays at the given coordinates."""
        arrays, spread = self.origin.arrays(), vector[self._sources]
        for part, (start, stop) in zip(self._parts, pairwise(self._cuts)):
            arrays |= part.decode(spread[start:stop])
        return arrays

    def model(self, vector: Array) -> Any:
        return self.build(self.arrays(vector))

    def derivatives(self, model: Any, statistics: Statistics) -> Array:
        """Return a gradient for each segment of the statistics of one of its models."""
        now = {p.name: p for p in self.describe(model)}
        columns = [np.empty((len(statistics["log_likelihood"]), 0))]
        for part in self._parts:
            parameter = now[part.parameter.name]
            moved = type(part)(parameter, self.frozen)
            moved.places = part.places
            columns.append(moved.pull(parameter.derivatives(statistics)))
        rows = np.hstack(columns)
        if len(self._sources) == len(self.vector):
            return rows
        return rows @ (self._sources[:, None] == np.arange(len(self.vector)))

    def scores(self, vector: Array, data: Sequences) -> tuple[Array, Array]:
        """Return each sequence's weighted log likelihood, and its gradient."""
        model = self.model(vector)

        def of_block(block: Sequences) -> Array:
            own = model.statistics(block, pooled=False)
            return np.column_stack(
                [own["log_likelihood"], self.derivatives(model, own)]
            )

        def of_part(part: Sequences) -> Array:
            blocks = part.blocks(model.width, _BLOCK_CELLS // (len(vector) + 1) + 1)
            return np.vstack(parallel_map(of_block, blocks))

        rows = data.parts.reduce(of_part, np.vstack)
        return rows[:, 0], rows[:, 1:]

    def gradient(self, vector: Array, data: Sequences) -> tuple[float, Array]:
        """Return the log likelihood of all the data, and its exact gradient."""
        if not self.pools:
            totals, rows = self.scores(vector, data)
            return float(totals.sum()), rows.sum(axis=0)
        model = self.model(vector)
        total = collect(model, data)
        return float(total["log_likelihood"][0]), self.derivatives(model, total)[0]
