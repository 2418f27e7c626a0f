"""Extrapolation of slow EM along its own path."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._data import Array

# The EM steps from one extrapolation to the next.
CYCLE = 4
_LONGEST_STEP = 1000.0
# EM is slow to leave a bound, so no extrapolation goes more than this much nearer one.
_NEAREST = 0.1


def _proposals(points: Array) -> Iterator[Array]:
    """Yield weights of successive points of EM that lead further, the boldest first."""
    steps, pick = np.diff(points, axis=0), np.eye(len(points))
    bends = np.diff(steps, axis=0)
    # Reduced-rank extrapolation finds the fixed point of a linear iteration.
    solution = _rounded(np.linalg.lstsq(bends.T, steps[-1], 1e-6)[0])
    move = -solution @ np.diff(pick[1:], axis=0)
    # One that lies behind is a saddle.
    if move @ points @ steps[-1] > 0:
        yield pick[-1] + move
    # SQUAREM (Varadhan and Roland, 2008) also serves where the path curves.
    step, bend = np.linalg.norm(steps[-2]), np.linalg.norm(bends[-1])
    length = _rounded(step / max(bend, step / _LONGEST_STEP)) if step else 0.0
    while length > 1.5:
        rest = 1 - length
        yield [rest**2, 2 * rest * length, length**2] @ pick[-3:]
        length /= 3


def _rounded(values: Any) -> Any:
    """Keep 12 bits, so that a change in the data's last digits does not grow."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.round(fractions * 4096) / 4096, exponents)


class Extrapolation:
    """Extrapolates one run of EM from nothing but the models' `arrays()`.

    Weights that sum to 1 keep every linear constraint: zeros, ties, symmetry and sums.
    `build` makes a model from arrays, and refuses those that break any other.
    """

    def __init__(self, start: Any, build: Callable[[Mapping[str, Any]], Any]) -> None:
        self.build, self.start = build, _flatten(start.arrays())
        self.size = sum(array.size for array in self.start.values())

    def __call__(
        self, path: Sequence[Any], step: Callable[[Any], Any], least: float
    ) -> Any:
        """Return what `step` gives further along the path, if that beats `least`.

        It takes one step of EM, which restores the floors and damps fast directions,
        and returns (model, (objective, statistics)).
        """
        stacks, points = self._coordinates(path)
        for weights in _proposals(points):
            try:
                with np.errstate(all="ignore"):
                    moved = {
                        key: _move(str(key[-1]), own, weights)
                        for key, own in stacks.items()
                    }
                    result = step(self.build(_replaced(path[-1].arrays(), moved)))
            except ValueError:  # Out of bounds, or an overflow.
                continue
            if result[1][0] > least:
                return result
        return None

    def _coordinates(self, path: Sequence[Any]) -> tuple[dict[Any, Array], Array]:
        """Return each array along the path, and points that are free of units."""
        flat = [_flatten(model.arrays()) for model in path]
        stacks, coordinates = {}, {}
        for key, last in flat[-1].items():
            values = [each.get(key, ()) for each in (self.start, *flat)]
            if any(np.shape(value) != last.shape for value in values):
                continue
            stack = np.array(values)
            # An entry's unit is how far it has come, unless that may be rounding.
            size = 1.0 if _is_distribution(last) else abs(last)
            unit = np.maximum(np.ptp(stack, axis=0), 1e-3 * size + 1e-300)
            stacks[key] = stack[1:]
            coordinates[key] = ((stack[1:] - last) / unit).reshape(len(path), -1)
        # The path shows well enough without the locations, and then the same anywhere.
        others = [c for key, c in coordinates.items() if not _is_location(str(key[-1]))]
        points = others if any(c.any() for c in others) else coordinates.values()
        return stacks, np.hstack([np.zeros((len(path), 1)), *points])


def _move(name: str, stack: Array, weights: Array) -> Array:
    """Weigh the arrays, and stop short of 0 and 1 where those are bounds."""
    last = stack[-1]
    moved = last + np.tensordot(weights, stack - last, 1)
    if stack.min() < 0 or _is_location(name):
        return moved
    most = 1 - _NEAREST * (1 - last) if "prob" in name and stack.max() <= 1 else np.inf
    kept = np.minimum(np.maximum(moved, _NEAREST * last), most)
    if _is_distribution(last):
        sums = kept.sum(axis=-1, keepdims=True)
        kept *= moved.sum(axis=-1, keepdims=True) / np.where(sums > 0, sums, 1)
    return kept


def _is_location(name: str) -> bool:
    """Tell whether an array changes with the data's offset."""
    return any(word in name for word in ("mean", "intercept", "offset"))


def _is_distribution(array: Array) -> bool:
    """Tell whether the last axis holds probabilities, of which a row sums to 1."""
    return bool(array.ndim and array.min() >= 0 and abs(array.sum(-1).max() - 1) < 1e-9)


def _flatten(tree: Any, key: tuple[Any, ...] = ()) -> dict[tuple[Any, ...], Array]:
    """Return the arrays of floats in nested dicts, by their keys."""
    if isinstance(tree, Mapping):
        branches = (_flatten(branch, (*key, name)) for name, branch in tree.items())
        return {k: array for branch in branches for k, array in branch.items()}
    is_real = isinstance(tree, np.ndarray) and tree.dtype.kind == "f" and tree.size
    return {key: tree} if is_real and np.isfinite(tree).all() else {}


def _replaced(tree: Any, new: Mapping[Any, Array], key: tuple[Any, ...] = ()) -> Any:
    if isinstance(tree, Mapping):
        return {name: _replaced(tree[name], new, (*key, name)) for name in tree}
    return new.get(key, tree)
