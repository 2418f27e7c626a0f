"""What a summary reports: the free entries of a model, and what follows from them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base import Engine
from .._data import Array, Sequences, check_parameter, column_names, get_column
from .._training import Parameter, ParameterMap


class Group(NamedTuple):
    """One array, with the entries of it that are reported."""

    name: str
    value: Array
    chosen: Any = True
    low: Any = 0.0
    high: Any = 1.0
    period: float = 0.0
    is_derived: bool = True


class Quantities:
    """Reads the same quantities from any model that is shaped as the fitted one.

    Attributes
    ----------
    names, columns : list of str
        Each one's attribute with its index, and the columns of X that it concerns.
    low, high, period, is_derived : ndarray of shape (n_quantities,)
    """

    def __init__(self, estimator: Any, parameters: ParameterMap, inputs: Any) -> None:
        self._map = parameters
        self._at = None if inputs is None else moves_at(estimator, inputs)
        self._groups = groups = list(self._each(parameters.origin))
        self._places = [
            np.flatnonzero(np.broadcast_to(group.chosen, group.value.shape))
            for group in groups
        ]
        self.low, self.high, self.period, self.is_derived = (
            self._join(getattr(group, field) for group in groups)
            for field in ("low", "high", "period", "is_derived")
        )
        self.names, self.columns = [], []
        for group, places in zip(groups, self._places):
            own = next((p for p in parameters.parameters if p.name == group.name), None)
            columns = {} if own is None else _columns(estimator, own)
            for place in places:
                index = [int(k) for k in np.unravel_index(place, group.value.shape)]
                self.names.append(f"{group.name}{index or ''}")
                self.columns.append(columns.get(place, ""))

    def _join(self, arrays: Any) -> Array:
        each = zip(arrays, self._groups, self._places)
        pieces = (np.broadcast_to(a, g.value.shape).flat[at] for a, g, at in each)
        return np.concatenate([[], *pieces])

    def __call__(self, model: Any) -> Array:
        with np.errstate(all="ignore"):
            found = {group.name: group.value for group in self._each(model)}
        return self._join(found.get(group.name, np.nan) for group in self._groups)

    def _each(self, model: Any) -> Iterator[Group]:
        frozen = self._map.frozen
        for p in self._map.describe(model):
            chosen, value = p.free(frozen), p.value
            if p.domain == "simplex":
                rest = p.free_rest(frozen) > 0
                chosen = chosen & (chosen.sum(axis=-1) + rest > 1)[..., None]
            if p.is_shared:
                chosen = chosen & (chosen.cumsum(axis=0) == 1)
            value = value if p.baseline is None else value - p.baseline
            yield Group(p.name, value, chosen, *p.limits(), p.period, False)
            if p.rest is not None:
                yield Group(*p.rest, rest & chosen.any(axis=-1), is_derived=False)
        chain = getattr(model, "chain", None)
        if chain is not None and model.report(chain.startprob[None]).shape == (
            1,
            chain.n_states,
        ):
            yield Group("stationary_distribution", chain.long_run())
            # Time that is counted in frames lasts for one at least.
            least = float(not hasattr(chain, "timing"))
            yield Group(
                "expected_durations", chain.mean_durations(), True, least, np.inf
            )
        if self._at is not None:
            yield Group(
                "transmat_at", np.exp(model.chain.log_moves(self._at)).T[1::2].mT
            )


def _columns(estimator: Any, parameter: Parameter) -> dict[Any, str]:
    """Find the names of X's columns, or its token, in the label of each entry."""
    names = getattr(estimator, "feature_names_in_", ())
    if not len(names):
        return {}
    # Users' names may hold anything, so labels are made of markers in their place.
    labels = parameter.column_labels([f"\0{k}\0" for k in range(len(names))])
    places = parameter.entries
    places = np.arange(parameter.value.size) if places is None else places
    if len(labels) != len(places):
        return {}
    return {
        place: ", ".join(str(names[int(k)]) for k in label.split("\0")[1::2])
        for place, label in zip(places, labels)
    }


def moves_at(estimator: Any, inputs: Any) -> Sequences:
    """Return a sequence for each row of inputs, whose second frame has them."""
    if not hasattr(getattr(Engine(estimator).model(), "chain", None), "log_moves"):
        raise ValueError(
            "inputs needs a model whose transitions are InputDriven or ContinuousTime."
        )
    form = Engine(estimator).frame_format()._replace(n_hidden=0)
    if not isinstance(inputs, Mapping):
        inputs = {name: get_column(inputs, name) for name in column_names(inputs)}
    if not inputs or (unknown := [k for k in inputs if k not in form.names]):
        raise ValueError(
            f"inputs must name some of the model's inputs, {list(form.names)}, not "
            f"{unknown if inputs else 'none'}."
        )
    columns = (
        check_parameter(inputs.get(name, mean), f"inputs[{name!r}]").ravel()
        for name, mean in zip(form.names, estimator.input_mean_)
    )
    rows = np.column_stack(np.broadcast_arrays(*columns))
    # The first frame is at time 0, so that a time is the length of the interval.
    frames = form.blank(np.hstack([0 * rows, rows]).reshape(-1, rows.shape[1]))
    offsets = 2 * np.arange(len(rows) + 1)
    return form.extend(Sequences(frames, offsets, np.ones(len(rows)), True))
