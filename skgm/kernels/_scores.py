"""Log likelihoods and their derivatives, for each sequence under several models."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._base import BaseDensity
from .._data import Array, Sequences, check_names
from .._training import parallel_map

_SYNONYMS = {"variances": "covariances", "transitions": "transmat"}

# The most numbers in the per-sequence statistics of one block.
_BLOCK_STATISTICS = 1_000_000
# The most numbers in a score matrix: 16 GB.
_MAX_CELLS = 2_000_000_000


class Scores:
    """Rows of [log likelihood under each model, derivatives under each model] / length.

    Parameters
    ----------
    estimators : list of fitted densities
    wrt : str or collection of str
        The kinds of parameter to differentiate by.
    natural : bool
        Whether to measure each parameter in its distribution's own units.
    """

    def __init__(self, estimators: list[BaseDensity], wrt: Any, natural: bool) -> None:
        self.models = [estimator._model() for estimator in estimators]
        self.natural = natural
        kinds = list(self.models[0].gradient_labels([]))
        kinds += [word for word, kind in _SYNONYMS.items() if kind in kinds]
        if isinstance(wrt, str) and wrt == "auto":
            wrt = kinds[0]
        names = check_names(wrt, "wrt", kinds)
        self.kinds = list(dict.fromkeys(_SYNONYMS.get(name, name) for name in names))

    def labels(self, owners: list[str], features: list[str]) -> list[str]:
        """Name the columns, given a name for each model and each feature."""
        names = [f"{owner}_log_likelihood" for owner in owners]
        for owner, model in zip(owners, self.models):
            labels = model.gradient_labels(features)
            names += [f"{owner}_{k}_{label}" for k in self.kinds for label in labels[k]]
        return names

    def layout(self, data: Sequences) -> tuple[Array, int]:
        """Return where each model's derivatives start, and its statistics' size."""
        frame = replace(
            data, values=data.values[:1], offsets=np.arange(2), weights=np.ones(1)
        )
        widths, size = [len(self.models)], 1
        for model in self.models:
            statistics = model.statistics(frame, pooled=False)
            size = max(size, sum(value.size for value in statistics.values()))
            widths.append(
                sum(model.gradient(statistics, k, False).size for k in self.kinds)
            )
        return np.cumsum(widths), size

    def compute(
        self, data: Sequences, finish: Callable[[Array], Array] = lambda rows: rows
    ) -> Array:
        """Return the scores, with `finish` applied to the rows of each block."""
        bounds, size = self.layout(data)

        def rows_of(block: Sequences) -> Array:
            rows = np.empty((len(block), bounds[-1]))
            for index, model in enumerate(self.models):
                if not self.kinds:
                    rows[:, index] = model.log_likelihoods(block)[0]
                    continue
                statistics, start = model.statistics(block, pooled=False), bounds[index]
                rows[:, index] = statistics["log_likelihood"]
                for kind in self.kinds:
                    gradient = model.gradient(statistics, kind, self.natural)
                    rows[:, start : start + gradient.shape[1]] = gradient
                    start += gradient.shape[1]
            rows /= block.lengths[:, None]
            return finish(rows)

        def gather(parts: Iterator[Array]) -> Array:
            done = 0
            for part in parts:
                if not done:
                    result = _allocate(len(data), part.shape[1])
                result[done : done + len(part)] = part
                done += len(part)
            return result

        most = max(_BLOCK_STATISTICS // max(size, bounds[-1]), 1)
        return parallel_map(rows_of, data.blocks(self.models[0].width, most), gather)


def _allocate(n_rows: int, n_columns: int) -> Array:
    if n_rows * n_columns > _MAX_CELLS:
        raise ValueError(
            f"The scores would be {n_rows} x {n_columns}, or "
            f"{n_rows * n_columns * 8e-9:.0f} GB, over the limit of "
            f"{_MAX_CELLS * 8e-9:.0f} GB. Use smaller models, fewer kinds in wrt, or "
            "fewer sequences at a time."
        )
    return np.empty((n_rows, n_columns))
