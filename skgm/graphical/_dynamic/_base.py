"""What joins a template to the data and to the EM driver."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from ..._base import AnyKeysMixin, BaseDensity, SequenceInputMixin
from ..._data import (
    Array,
    Sequences,
    as_array,
    as_sequence_list,
    check_alphabet,
    check_choice,
    check_real,
    code_tokens,
    column_labels,
    column_names,
    is_column,
    is_pandas,
    is_table,
    pack_mixed,
    refuse_frames,
    unpadded,
)
from ..._training import Constraints, Fit, ParameterMap, parallel_map, summarize
from ...sequence._base import rarely_visited, warn_unvisited
from .._columns import Column
from .._nodes import Nodes
from ._model import DynamicModel
from ._start import find_start, flat_model
from ._template import Template, check_template, find_columns


class BaseDynamic(AnyKeysMixin, SequenceInputMixin, BaseDensity[DynamicModel]):
    """Packs X, and builds the model from the fitted attributes."""

    structure: Any
    end: Any
    prior: float
    variance_floor: float
    columns_: dict[Any, Array]
    alphabets_: dict[Any, Array]

    # The nodes that the joint states must hold, in a copy made to answer for them.
    _keep: tuple[Any, ...] = ()

    def _template(self, nodes: Nodes | None = None) -> Template:
        return Template(
            nodes or check_template(self.structure),
            self.columns_,
            self.alphabets_,
            self.end,
            check_real(self.prior, "prior"),
        )

    # The data

    def _pack(self, X: Any, *, reset: bool) -> Sequences:
        return self._coded(X, reset)[0]

    def _coded(self, X: Any, reset: bool) -> tuple[Sequences, Array]:
        """Pack X, and count each sequence's tokens that training lacked."""
        nodes, items = check_template(self.structure), as_sequence_list(X)
        if all(node.emission is None for node in nodes.values()):
            X = items = list(map(_as_columns, items))
        if reset:
            self.columns_ = find_columns(nodes, column_labels(items[0]))
            self.alphabets_ = {}
        places = {n: c[0] for n, c in self.columns_.items() if not nodes[n].emission}
        if places and not reset:
            X = [self._with_gaps(item, [*places.values()]) for item in items]
        declared = {
            n: check_alphabet(nodes[n].states) for n in places if nodes[n].states
        }
        data, alphabets = pack_mixed(
            self, X, places, self.alphabets_ | declared, closed=declared, reset=reset
        )
        if reset:
            for name in places.keys() - declared:
                _refuse_fractions(name, alphabets[name])
            self.alphabets_ = alphabets
        n_unseen = np.zeros(len(data))
        for name, place in places.items():
            if (unseen := data.values[:, place] == len(alphabets[name])).any():
                data.values[unseen, place] = np.nan
                data = replace(data, has_missing=True)
                if not nodes[name].conditional:
                    n_unseen += np.add.reduceat(unseen, data.offsets[:-1], dtype=float)
        labels = getattr(self, "feature_names_in_", None)
        for name, emitter in self._template(nodes).emitters.items():
            for is_bad, reason in emitter.faults():
                refuse_frames(data, self.columns_[name], is_bad, reason, labels)
        return data, n_unseen

    def _with_gaps(self, item: Any, places: list[int]) -> Any:
        """Give a DataFrame the discrete columns that only the training data had."""
        names = getattr(self, "feature_names_in_", None)
        if names is None or not is_table(item):
            return item
        present = column_names(item)
        lacking = set(names[places]) - set(present)
        if not lacking or present != [n for n in names if n not in lacking]:
            return item
        gaps = [nw.lit(np.nan).alias(name) for name in lacking]
        return nw.from_native(item).with_columns(gaps).select(*names).to_native()

    def _with_labels(self, data: Sequences, states: Any) -> Sequences:
        """Make the labelled hidden nodes further columns."""
        if not isinstance(states, Mapping):
            raise TypeError("states must be a dict from hidden nodes to their labels.")
        template, columns = self._template(), [data.frames]
        for name, items in states.items():
            alphabet = check_alphabet(template.discrete(name, "states"))
            if name in self.columns_:
                raise ValueError(f"states names {name!r}, which is a column of X.")
            if not hasattr(items, "__len__") or len(items) != len(data):
                raise ValueError(
                    f"states needs one array of {name!r}, or None, for each of "
                    f"{len(data)} sequences."
                )
            labels = []
            for index, (item, length) in enumerate(
                zip(unpadded(data, items), data.lengths)
            ):
                own = np.array(item, object)
                if own.shape not in ((), (length,)):
                    raise ValueError(
                        f"states of {name!r} has shape {own.shape} for sequence "
                        f"{index}, which has {length} frames."
                    )
                if -1 not in alphabet.tolist():
                    own[own == -1] = None
                labels.append(np.broadcast_to(own, length))
            place = data.n_features + len(columns) - 1
            self.columns_ = self.columns_ | {name: np.array([place])}
            columns.append(_codes(name, labels, alphabet, True)[0][:, None])
        return replace(data, values=np.hstack(columns), has_missing=True)

    def _with_tokens(self, frames: Array) -> Array:
        """Turn codes back into states."""
        numeric = all(own.dtype.kind in "iuf" for own in self.alphabets_.values())
        result = frames.astype(np.float64 if numeric else object)
        for name, tokens in self.alphabets_.items():
            place = self.columns_[name][0]
            result[:, place] = tokens[frames[:, place].astype(np.intp)]
        return result

    # The model

    def _parameter_names(self) -> tuple[str, ...]:
        return "tables", "initial_tables", "emissions"

    def _frozen(self) -> frozenset[str]:
        return self._template().frozen()

    def _given(self, names: tuple[str, ...]) -> dict[str, Any]:
        check_choice(self.init, "init", ("auto", "random"))
        return {}

    def _constraints(self, data: Sequences, constraints: Constraints) -> Constraints:
        return constraints.with_floor(self.variance_floor, summarize(data))

    def _build(self, arrays: Mapping[str, Any]) -> DynamicModel:
        template = self._template()
        tables = {(name, False): t for name, t in arrays["tables"].items()}
        tables |= {(name, True): t for name, t in arrays["initial_tables"].items()}
        own = arrays["emissions"]
        emissions = {n: template.emission(n, own.get(n, {})) for n in template.emitters}
        return DynamicModel(
            template, template.locals(tables=tables), emissions, self._keep
        )

    def _counted_columns(self) -> list[int]:
        nodes, own = check_template(self.structure), self.columns_.items()
        return [k for name, c in own if not nodes[name].conditional for k in c]

    def _parameter_map(self) -> ParameterMap:
        model = self._model()
        return ParameterMap(model, model.with_parameters, self._frozen())

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        if given:
            check_possible(self._build(given), data)
            return {}
        flat = flat_model(self._template(), data, constraints, rng)
        check_possible(flat, data)
        at_random = restart > 0 or self.init == "random"
        return find_start(flat, data, constraints, at_random, rng).arrays()

    def _report(
        self, fit: Fit[DynamicModel], data: Sequences, constraints: Constraints
    ) -> None:
        super()._report(fit, data, constraints)
        if fit.statistics is None:
            return
        emission, occupancy = fit.model.emission, fit.model.occupancy(fit.statistics)
        unvisited = [
            (part.name, row)
            for part, rows, own in zip(
                emission.parts, emission.digits, emission.members
            )
            if part.name in fit.model.emissions
            for row in rarely_visited(own @ occupancy)
            if row in rows
        ]
        if unvisited:
            warn_unvisited(self, unvisited)

    def _store(self, fit: Fit[DynamicModel]) -> None:
        layout = self.columns_, self.alphabets_
        super()._store(fit)
        self.columns_, self.alphabets_ = layout
        self.states_ = {n: list(own) for n, own in fit.model.template.states.items()}


def check_possible(model: DynamicModel, data: Sequences) -> None:
    """Refuse discrete values that the template's zeros rule out."""
    template = model.template
    observed = [name for name in template.columns if name in template.states]
    if not observed or all(local.table.all() for local in model.tables.values()):
        return

    def of_part(part: Sequences) -> Array:
        blocks = part.blocks(model.width)
        return np.concatenate(
            parallel_map(lambda b: model.log_likelihoods(b)[0], blocks)
        )

    if (impossible := data.parts.reduce(of_part, np.concatenate) == -np.inf).any():
        raise ValueError(
            f"Sequence {np.argmax(impossible)} is impossible: the template's zeros and "
            f"functions rule out its values of {observed}."
        )


def _as_columns(item: Any) -> Any:
    """Make a string, or a flat run of tokens, one column."""
    if isinstance(item, str):
        item = list(item)
    elif is_column(item) and not is_pandas(item):
        item = as_array(item)
    if is_table(item) or np.asarray(item).dtype.kind in "fiub":
        return np.asarray(item) if isinstance(item, list | tuple) else item
    tokens = np.array(item, object)
    return tokens[:, None] if tokens.ndim == 1 else tokens


def _codes(
    name: Any, column: list[Any], alphabet: Array | None, closed: bool
) -> tuple[Array, Array]:
    """Return a node's codes and alphabet, as `code_tokens` does."""
    try:
        coded, alphabet = code_tokens(column, alphabet, closed=closed)
    except ValueError as error:
        known = "" if alphabet is None else f" Its states are {alphabet.tolist()}."
        raise ValueError(f"In node {name!r}: {error}{known}") from None
    return coded.values[:, 0], alphabet


def _refuse_fractions(name: Any, alphabet: Array) -> None:
    """Measurements as states would fit perfectly, and say nothing of new data."""
    if not Column(name, alphabet).is_whole:
        raise ValueError(
            f"Node {name!r} is discrete, but its column holds fractions. Give it "
            "emission='gaussian', or list its states."
        )
