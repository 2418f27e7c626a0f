"""How a model describes its parameters, and what follows from that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .._data import Array
from ._statistics import Statistics


def index_labels(shape: tuple[int, ...]) -> list[str]:
    return ["_".join(map(str, index)) for index in np.ndindex(shape)]


@dataclass(frozen=True, eq=False)
class Parameter:
    """One public array of a model, with the derivatives of the log likelihood by it.

    Attributes
    ----------
    name : str
    value : ndarray
    gradient : callable
        From (statistics, natural) to a row of derivatives for each segment. `natural`
        measures each in the distribution's own units.
    domain : {"entries", "simplex", "covariance", "symmetric"}
        Entries that each lie within `bounds`; distributions on the last axis, which
        are differentiated by their logits; or positive definite matrices, which are
        differentiated by their upper triangles. A "symmetric" one has entries held.
    bounds : (float, float)
    linked : bool
        Whether derivatives are by the log, or logit, that frees entries of `bounds`.
    entries : ndarray or None
        The flat index of each column of `gradient`. None is all, in order.
    fixed : boolean ndarray or None
        Entries that have a derivative, but that training does not choose.
    rest : (str, ndarray) or None
        The array that completes the rows of a simplex, and its name.
    kind : str or None
        The name under which score spaces offer it: None is `name`, and "" none.
    labels : callable or None
        From the names of the features to those of the columns. By default they are
        indices, with the feature last.
    n_redundant : int
        The directions in which it can move with no change to the model.
    is_transition : bool
        Whether only a sequence of several frames can show it.
    pools : bool
        Whether pooled statistics give the gradient.
    baseline : ndarray or None
        What to subtract from `value`, where only differences have a meaning.
    period : float
        Of an angle, and otherwise 0.
    is_shared : bool
        Whether it is the same along its first axis.
    """

    name: str
    value: Array
    gradient: Callable[[Statistics, bool], Array]
    domain: Literal["entries", "simplex", "covariance", "symmetric"] = "entries"
    bounds: tuple[float, float] = (-np.inf, np.inf)
    linked: bool = False
    entries: Array | None = None
    fixed: Array | None = None
    rest: tuple[str, Array] | None = None
    kind: str | None = None
    labels: Callable[[list[str]], list[str]] | None = None
    n_redundant: int = 0
    is_transition: bool = False
    pools: bool = True
    baseline: Array | None = None
    period: float = 0.0
    is_shared: bool = False

    @property
    def offered_as(self) -> str:
        return self.name if self.kind is None else self.kind

    def derivatives(self, statistics: Statistics, natural: bool = False) -> Array:
        found = self.gradient(statistics, natural)
        return found.reshape(len(found), -1)

    def column_labels(self, features: list[str]) -> list[str]:
        if self.labels is not None:
            return self.labels(features)
        owners = index_labels(self.value.shape[:-1])
        return [f"{owner}_{feature}" for owner in owners for feature in features]

    def reading(self, select: Callable[[Statistics], Statistics]) -> Parameter:
        """Return it for a whole, from whose statistics `select` takes this part's."""
        return replace(self, gradient=lambda s, n: self.gradient(select(s), n))

    def limits(self) -> tuple[Array, Array]:
        """Return the lower and upper bound of each entry."""
        low: Any
        low, high = (0.0, 1.0) if self.domain == "simplex" else self.bounds
        if self.domain in ("covariance", "symmetric"):
            low = np.where(np.eye(self.value.shape[-1]), 0.0, -np.inf)
        return np.full(self.value.shape, low), np.full(self.value.shape, high)

    def free(self, frozen: frozenset[str] = frozenset()) -> Array:
        """Mark the entries that training chooses."""
        marks = np.full(self.value.shape, self.name not in frozen)
        if self.entries is not None:
            listed = np.zeros(self.value.size, bool)
            listed[self.entries] = True
            marks &= listed.reshape(marks.shape)
        if self.fixed is not None:
            marks &= ~self.fixed
        return marks & (self.value > 0) if self.domain == "simplex" else marks

    def free_rest(self, frozen: frozenset[str]) -> Array:
        """Return what `rest` holds of each row, or zeros where training leaves it."""
        if self.rest is None or frozen & {self.name, self.rest[0]}:
            return np.zeros(self.value.shape[:-1])
        return self.rest[1]

    def count(self, frozen: frozenset[str]) -> int:
        """Count the degrees of freedom."""
        free, n_redundant = self.free(frozen), self.n_redundant
        if self.domain == "simplex":
            choices = free.sum(axis=-1) + (self.free_rest(frozen) > 0)
            free = np.maximum(choices - 1, 0)
        if self.is_shared:
            free, n_redundant = free.max(axis=0), n_redundant // len(free)
        return max(int(free.sum()) - n_redundant, 0)


class Parametric:
    """Criteria and score spaces, from a list of parameters."""

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        """Describe every array that training can change, frozen or not.

        `frozen` bears only on which directions are redundant.
        """
        raise NotImplementedError

    def n_parameters(self, frozen: frozenset[str]) -> int:
        """Count the free parameters."""
        return sum(parameter.count(frozen) for parameter in self.parameters(frozen))

    def gradient(self, statistics: Statistics, name: str, natural: bool) -> Array:
        """Return the derivatives (n_segments, n_labels) by one kind of parameter."""
        chosen = [p for p in self.parameters() if p.offered_as == name]
        parts = [parameter.derivatives(statistics, natural) for parameter in chosen]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def gradient_labels(self, features: list[str]) -> dict[str, list[str]]:
        """Label the derivatives of each kind. With no features, only the keys count."""
        labels: dict[str, list[str]] = {}
        for parameter in self.parameters():
            if kind := parameter.offered_as:
                labels.setdefault(kind, []).extend(parameter.column_labels(features))
        return labels
