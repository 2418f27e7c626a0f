"""Dask bags of sequences. Dask is imported only once a bag has been passed."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any, NoReturn, TypeVar

import numpy as np

from ._arrays import Array
from ._parts import Parts
from ._sequences import Sequences
from ._stored import StoredFrames
from ._tables import is_table

R = TypeVar("R")

# How many results one task merges. The tree is fixed, and so is the order of sums.
_FAN_IN = 8


def is_bag(X: Any) -> bool:
    return isinstance(X, getattr(sys.modules.get("dask.bag"), "Bag", ()))


def refuse_bag(who: str = "This estimator") -> NoReturn:
    raise TypeError(
        f"{who} does not support a Dask bag in this call or with these settings. Use "
        "X.map_partitions to apply a fitted model on the workers, or pass X.compute() "
        "to bring all the data here."
    )


def gathered(per_sequence: Any) -> Any:
    """Fetch labels or weights, if they are in a bag."""
    return per_sequence.compute() if is_bag(per_sequence) else per_sequence


def map_bag(bag: Any, function: Callable[[list[Any]], Any]) -> Any:
    """Return a lazy bag of what `function` gives for each sequence of a partition."""

    def apply(partition: Any) -> list[Any]:
        items = list(partition)
        return list(function(items)) if items else []

    return bag.map_partitions(_Frozen(apply))


def map_rows(X: Any, function: Callable[[Any], Array]) -> Array:
    """Return function(X), a small row a sequence; for a bag, the workers compute it."""
    if not is_bag(X):
        return function(X)
    rows = map_bag(X, function).compute()
    if not rows:
        raise ValueError("X is empty: it holds 0 sequences.")
    return np.array(rows)


def map_partitions(bag: Any, function: Callable[..., R], beside: Any = None) -> list[R]:
    """Fetch function(sequences, their items of `beside`) for each partition."""
    parts, beside = DaskParts(bag.to_delayed()), gathered(beside)
    pieces = DaskParts([None] * len(parts.items))
    if beside is not None:
        stops = np.cumsum(parts.fetch(lambda items: sum(1 for _ in items))).tolist()
        if is_table(beside) or len(beside) != stops[-1]:
            raise ValueError(
                f"inputs must be a list or array of {stops[-1]} sequences."
            )
        items = list(beside)
        pieces = DaskParts(_Held(items[a:b]) for a, b in pairwise([0, *stops]))

    def apply(partition: Any, dealt: Any) -> list[R]:
        items = list(partition)
        return [function(items, dealt and dealt.value)] if items else []

    results = [result for part in parts.fetch(apply, pieces) for result in part]
    if not results:
        raise ValueError("X is empty: it holds 0 sequences.")
    return results


class _Held:
    """Keeps Dask from searching a value for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Frozen:
    """A function as it is now. Each call gets its own, writable, copy of its arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        import cloudpickle

        self.pickled = cloudpickle.dumps(function)

    def __call__(self, *args: Any) -> Any:
        return pickle.loads(self.pickled)(*args)


def _task(function: Callable[..., Any], *args: Any) -> Any:
    from dask import delayed

    return delayed(function, name="skgm", pure=False)(*args)


class DaskParts(Parts):
    """Nothing is scattered, so the scheduler can remake whatever a lost worker held."""

    def __init__(self, items: Any) -> None:
        self.items = list(items)

    @classmethod
    def keep(cls, tasks: list[Any]) -> DaskParts:
        from dask import persist

        return cls(persist(*tasks))

    def _tasks(self, function: Callable[..., Any], others: Any) -> list[Any]:
        frozen = _Frozen(function)
        columns = [self.items, *(other.items for other in others)]
        return [_task(frozen, *args) for args in zip(*columns, strict=True)]

    def map(self, function: Callable[..., Any], *others: Any) -> DaskParts:
        return self.keep(self._tasks(function, others))

    def reduce(
        self, function: Callable[..., R], merge: Callable[..., Any], *others: Any
    ) -> R:
        tasks, frozen = self._tasks(function, others), _Frozen(merge)
        while len(tasks) > 1:
            starts = range(0, len(tasks), _FAN_IN)
            tasks = [_task(frozen, tasks[k : k + _FAN_IN]) for k in starts]
        return tasks[0].compute()

    def fetch(self, function: Callable[..., R], *others: Any) -> list[R]:
        """Return a small result for each partition."""
        from dask import compute

        return list(compute(*self._tasks(function, others)))


class RemoteFrames(StoredFrames):
    """The chosen sequences of partitions that lie, packed, on the workers.

    `lengths` and `chosen` have an array for each partition. Reading frames is refused.
    """

    def __init__(
        self, packed: list[Any], lengths: list[Array], n_features: int, owner: str
    ) -> None:
        self.packed, self.lengths, self.owner = packed, lengths, owner
        self.chosen = [np.ones(len(each), bool) for each in lengths]
        self.shape = sum(int(each.sum()) for each in lengths), n_features

    def __getitem__(self, index: Any) -> Array:
        refuse_bag(self.owner)

    def select(self, chosen: Array) -> RemoteFrames:
        result, mask = copy(self), np.concatenate(self.chosen)
        mask[np.flatnonzero(mask)] = chosen
        result.chosen = _cut(mask, [len(each) for each in self.chosen])
        result.shape = int(np.concatenate(self.lengths)[mask].sum()), self.shape[1]
        return result

    def deal(self, rows: Array) -> DaskParts:
        pieces = _cut(rows, [mask.sum() for mask in self.chosen])
        return DaskParts.keep([_task(np.array, each) for each in pieces if len(each)])

    def parts(self, data: Sequences) -> DaskParts:
        weights = _cut(data.weights, [mask.sum() for mask in self.chosen])
        states: list[Any] = [None] * len(weights)
        if data.states is not None:
            sizes = [own[mask].sum() for own, mask in zip(self.lengths, self.chosen)]
            states = _cut(data.states, sizes)
        return DaskParts.keep(
            [
                _task(_choose, *each)
                for each in zip(self.packed, self.chosen, weights, states)
                if len(each[2])
            ]
        )


def _cut(rows: Array, sizes: list[int]) -> list[Array]:
    return np.split(rows, np.cumsum(sizes[:-1], dtype=int))


def _choose(part: Sequences, chosen: Array, weights: Array, states: Any) -> Sequences:
    states = None if states is None else np.array(states)
    part = part.take(chosen)
    return replace(part, weights=np.array(weights), states=states, whole=None)
