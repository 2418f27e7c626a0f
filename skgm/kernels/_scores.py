"""Log likelihoods and their derivatives, for each sequence under several models."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import get_tags

from .._base import Engine
from .._data import Array, Sequences, check_names
from .._training import parallel_map
from ._higher import HigherDerivatives, Parameters

_SYNONYMS = {"variances": "covariances", "transitions": "transmat"}

# The most numbers in the per-sequence statistics of one block.
_BLOCK_STATISTICS = 1_000_000
# The most numbers in a score matrix: 16 GB.
_MAX_CELLS = 2_000_000_000
# The most terms in the product rule: a derivative of order k has 2^k.
_MAX_TERMS = 20_000_000


def feature_names(estimator: Any, given: Any = None) -> list[str]:
    if given is not None and not get_tags(estimator).input_tags.two_d_array:
        # A ColumnTransformer names the column that holds the sequences, not theirs.
        named = hasattr(estimator, "feature_names_in_")
        lone = len(given) == 1 and (named or estimator.n_features_in_ > 1)
        given = None if lone or "frames" in list(given) else given
    return list(OneToOneFeatureMixin.get_feature_names_out(estimator, given))


class Scores:
    """Rows of [log likelihood under each model, derivatives under each model] / length.

    Parameters
    ----------
    estimators : list of fitted densities
    wrt : str or collection of str
        The kinds of parameter to differentiate by.
    natural : bool
        Whether to measure each parameter in its distribution's own units.
    order : int
    entries : str or list of tuples
        Which derivatives above the first order to take.
    likelihoods : bool
        Whether the rows start with the log likelihoods.
    """

    def __init__(
        self,
        estimators: list[Any],
        wrt: Any,
        natural: bool,
        order: int = 1,
        entries: Any = "diagonal",
        likelihoods: bool = True,
    ) -> None:
        self.estimator = estimators[0]
        self.models = [Engine(estimator).model() for estimator in estimators]
        if not hasattr(self.models[0], "gradient_labels"):
            name = type(self.estimator).__name__
            raise TypeError(f"estimator must offer derivatives, and {name} does not.")
        self.natural, self.n_likelihoods = natural, len(estimators) * likelihoods
        kinds = list(self.models[0].gradient_labels([]))
        kinds += [word for word, kind in _SYNONYMS.items() if kind in kinds]
        if isinstance(wrt, str) and wrt == "auto":
            wrt = kinds[0]
        names = check_names(wrt, "wrt", kinds)
        self.kinds = list(dict.fromkeys(_SYNONYMS.get(name, name) for name in names))
        self.entries = self._choose(entries, range(2, order + 1))

    @cached_property
    def parameters(self) -> list[Parameters]:
        return self._parameters(feature_names(self.estimator))

    def _parameters(self, features: list[str]) -> list[Parameters]:
        return [Parameters(model, self.kinds, features) for model in self.models]

    def _choose(self, entries: Any, orders: range) -> list[list[Array]]:
        """List each model's higher derivatives, order by order."""
        if not orders:
            return [[] for _ in self.models]
        counts = {k: sum(p.count(entries, k) for p in self.parameters) for k in orders}
        if sum(count * 2**k for k, count in counts.items()) > _MAX_TERMS:
            raise ValueError(
                f"order={orders[-1]} would add {sum(counts.values()):,} columns, over "
                f"the limit of {_MAX_TERMS // 2 ** orders[-1]:,}. Use fewer entries, "
                "smaller models or fewer kinds in wrt."
            )
        return [[p.choose(entries, k) for k in orders] for p in self.parameters]

    def labels(self, owners: list[str], features: list[str]) -> list[str]:
        """Name the columns, given a name for each model and each feature."""
        names = [f"{owner}_log_likelihood" for owner in owners[: self.n_likelihoods]]
        for k, parameters in enumerate(self._parameters(features)):
            own = parameters.names
            prefix = f"{owners[k]}_" if self.n_likelihoods else ""
            rows = [row for order in self.entries[k] for row in order.tolist()]
            higher = ["*".join(own[column] for column in row) for row in rows]
            names += [prefix + name for name in own + higher]
        return names

    def blocks(self) -> Array:
        """Number the derivatives alike that share a model, an order and a site."""
        numbers, start = [], 0
        for parameters, entries in zip(self.parameters, self.entries):
            for columns in _leading(parameters, entries):
                numbers.append(start + parameters.sites[columns])
                start += parameters.n_sites
        return np.concatenate(numbers)

    def occupancies(self) -> Array:
        """Return the mixture weight of the component of each derivative."""
        return np.concatenate(
            [
                parameters.occupancies[columns]
                for parameters, entries in zip(self.parameters, self.entries)
                for columns in _leading(parameters, entries)
            ]
        )

    def layout(self, data: Sequences) -> tuple[Array, int]:
        """Return where each model's derivatives start, and its statistics' size."""
        return data.parts.reduce(self._layout, itemgetter(0))

    def _layout(self, data: Sequences) -> tuple[Array, int]:
        frame = replace(
            data, values=data.values[:1], offsets=np.arange(2), weights=np.ones(1)
        )
        widths, size = [self.n_likelihoods], 1
        for model, entries in zip(self.models, self.entries):
            statistics = model.statistics(frame, pooled=False)
            size = max(size, sum(value.size for value in statistics.values()))
            with np.errstate(over="ignore", invalid="ignore"):  # Only sizes matter.
                first = [model.gradient(statistics, k, False).size for k in self.kinds]
            widths.append(sum(first) + sum(map(len, entries)))
        return np.cumsum(widths), size

    def compute(
        self, data: Sequences, finish: Callable[[Array], Array] = lambda rows: rows
    ) -> Array:
        """Return the scores, with `finish` applied to the rows of each block."""
        return data.parts.reduce(
            lambda part: self._compute(part, finish),
            lambda parts: stack_rows(iter(parts), sum(map(len, parts))),
        )

    def _compute(self, data: Sequences, finish: Callable[[Array], Array]) -> Array:
        bounds, size = self._layout(data)
        with np.errstate(over="ignore", invalid="ignore"):  # See `_check_size`.
            higher = {
                k: HigherDerivatives(self.parameters[k], entries, self.natural)
                for k, entries in enumerate(self.entries)
                if any(map(len, entries))
            }

        def rows_of(block: Sequences) -> Array:
            rows = np.empty((len(block), bounds[-1]))
            per_frame = 1 / block.lengths[:, None]
            for index, model in enumerate(self.models):
                if not self.kinds:
                    rows[:, index] = model.log_likelihoods(block)[0] / block.lengths
                    continue
                statistics, start = model.statistics(block, pooled=False), bounds[index]
                if self.n_likelihoods:
                    rows[:, index] = statistics["log_likelihood"] / block.lengths
                with np.errstate(over="ignore", invalid="ignore"):
                    parts = [
                        model.gradient(statistics, k, self.natural) for k in self.kinds
                    ] + ([higher[index](block)] if index in higher else [])
                for part in parts:
                    _check_size(part)
                    np.multiply(part, per_frame, rows[:, start : start + part.shape[1]])
                    start += part.shape[1]
            return finish(rows)

        most = max(_BLOCK_STATISTICS // max(size, bounds[-1]), 1)
        blocks = data.blocks(self.models[0].width, most)
        return parallel_map(rows_of, blocks, lambda p: stack_rows(p, len(data)))


def _check_size(derivatives: Array) -> None:
    """Refuse derivatives whose squares would overflow."""
    flat = derivatives.ravel()
    with np.errstate(over="ignore", invalid="ignore"):
        if flat @ flat < 1e250:
            return
    raise ValueError(
        "The derivatives are too large to represent. X lies too far from the training "
        "data, or its units are too small for metric='identity'."
    )


def _leading(parameters: Parameters, entries: list[Array]) -> list[Array]:
    """Return the first parameter of each derivative, order by order."""
    return [np.arange(len(parameters.sites)), *(rows[:, 0] for rows in entries)]


def stack_rows(parts: Iterator[Array], n_rows: int) -> Array:
    """Concatenate blocks of rows, never holding them twice."""
    done = 0
    for part in parts:
        if not done:
            result = allocate(n_rows, part.shape[1], part.dtype)
        result[done : done + len(part)] = part
        done += len(part)
    return result


def allocate(n_rows: int, n_columns: int, dtype: Any = float) -> Array:
    if n_rows * n_columns > _MAX_CELLS:
        raise ValueError(
            f"The scores would be {n_rows} x {n_columns}, or "
            f"{n_rows * n_columns * 8e-9:.0f} GB, over the limit of "
            f"{_MAX_CELLS * 8e-9:.0f} GB. Use smaller models, fewer kinds in wrt, or "
            "fewer sequences at a time."
        )
    return np.empty((n_rows, n_columns), dtype)
