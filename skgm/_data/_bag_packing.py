"""From a Dask bag to `Sequences` whose frames stay on the workers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ._arrays import Array
from ._bags import DaskParts, RemoteFrames
from ._sequences import Sequences
from ._tokens import pack_tokens


def pack_bag(estimator: Any, bag: Any, *, reset: bool) -> Sequences:
    """Have the estimator pack each partition on its worker; only lengths come back."""
    # Held until it is packed, so that the bag is read once.
    raw = DaskParts(bag.to_delayed()).map(list)
    numbers = np.flatnonzero(raw.fetch(len)).tolist()
    if not numbers:
        raise ValueError("X is empty: it holds 0 sequences.")
    raw = DaskParts(raw.items[k] for k in numbers)
    if reset:
        _learn_input(estimator, raw, numbers)
    packed = raw.map(partial(_pack, estimator, False), DaskParts(numbers))
    lengths, missing, widths, paddings = zip(*packed.fetch(_describe))
    padding = np.concatenate(paddings)
    owner = type(estimator).__name__
    values: Any = RemoteFrames(packed.items, list(lengths), widths[0], owner)
    offsets = np.append(0, np.cumsum(np.concatenate(lengths)))
    data = Sequences(values, offsets, np.ones(len(offsets) - 1), any(missing))
    return replace(data, padding=padding) if padding.any() else data


def _describe(part: Sequences) -> tuple[Array, bool, int, Array]:
    padding = np.zeros(len(part), int) if part.padding is None else part.padding
    return part.lengths, part.has_missing, part.n_features, padding


def _pack(estimator: Any, reset: bool, items: list[Any], number: int) -> Sequences:
    try:
        # `Engine` lies above this layer.
        return estimator._pack(items, reset=reset)  # noqa: SLF001
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {number} of the bag: {error}") from error


def _learn_input(estimator: Any, raw: DaskParts, numbers: list[int]) -> None:
    """Set what packing learns: features from the first partition, tokens from all."""

    def learn(items: list[Any], number: int) -> dict[str, Any]:
        _pack(estimator, True, items, number)
        return {name: v for name, v in vars(estimator).items() if name.endswith("_")}

    learnt = DaskParts(raw.items[:1]).fetch(learn, DaskParts(numbers[:1]))[0]
    if "alphabet_" in learnt or learnt.get("alphabets_"):
        each = raw.fetch(learn, DaskParts(numbers))
        if "alphabet_" in learnt:
            learnt["alphabet_"] = _union([own["alphabet_"] for own in each])
        for name in learnt.get("alphabets_", ()):
            tokens = _union([own["alphabets_"][name] for own in each])
            learnt["alphabets_"][name] = tokens
    vars(estimator).pop("feature_names_in_", None)
    vars(estimator).update(learnt)


def _union(alphabets: list[Array]) -> Array:
    # A declared alphabet is the same everywhere, and keeps its order.
    if all(each.tolist() == alphabets[0].tolist() for each in alphabets):
        return alphabets[0]
    return pack_tokens(alphabets, None, closed=False)[1]
