"""How an `InputOutputHMM` reads its data, builds its model and starts training."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import BaseDensity, SequenceInputMixin
from .._chains import allowed_transitions, is_left_right, uninformed_chain
from .._data import (
    Array,
    Sequences,
    as_sequence_list,
    check_alphabet,
    check_choice,
    check_distribution,
    check_integer,
    check_parameter,
    check_real,
    column_labels,
    pack_mixed,
    pack_own_tokens,
    pack_sequences,
    unpadded,
    with_padding,
)
from .._emissions import Design, Regressions, covariance_structure
from .._emissions._softmaxes import Softmaxes
from .._models._driven_model import DrivenConstraints, DrivenModel
from .._models._driven_start import search_driven, start_by_labels
from .._training import Constraints, Fit, summarize
from .._training._gate import Gate, Inputs
from ._clustered import refuse_frames
from ._stream_spec import find_places

# Each frame has a transition matrix of its own.
_MAX_STATES = 200
# The most numbers in the curvatures of the softmaxes: 800 MB.
_MAX_CELLS = 100_000_000
# Of alpha. Enough to settle collinear inputs, and too little to inflate the noise.
_REGRESSION_SHARE = 1e-5
_TRANSITIONS = "transition_intercepts", "transition_coefs"
_LAYOUT = "input_columns_", "output_columns_", "alphabet_"


class BaseInputOutput(SequenceInputMixin, BaseDensity[DrivenModel]):
    """Packed frames are those of X, followed by y's columns if y comes apart."""

    _init_methods = ("auto", "segments", "random")

    n_states: int
    outputs: Any
    emission: str
    covariance_type: Any
    alphabet: Any
    topology: Any
    alpha: float
    variance_floor: float
    alphabet_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        tags.target_tags.required = self.outputs is None
        return tags

    @property
    def _is_discrete(self) -> bool:
        kinds = "gaussian", "categorical"
        return check_choice(self.emission, "emission", kinds) == "categorical"

    # Data

    def _load(self, X: Any, *, reset: bool) -> Sequences:
        return self._pack(X, reset=reset)

    def _pack(self, X: Any, *, reset: bool) -> Sequences:
        return self._pair(X, None, reset=reset, needs_outputs=True)

    def _pair(
        self, X: Any, y: Any, *, reset: bool = False, needs_outputs: bool = False
    ) -> Sequences:
        if not reset:
            check_is_fitted(self)
        if self.outputs is not None:
            data = self._pack_together(X, reset)
        elif y is None and needs_outputs:
            raise ValueError(
                "InputOutputHMM requires y to be passed, but the target y is None. "
                "Pass the output sequences as y. For a classifier or a score space, "
                "keep them in X and name their columns in outputs."
            )
        else:
            data = self._pack_apart(X, y, reset)
        if reset:
            everything = np.arange(data.n_features)
            self.input_columns_ = np.setdiff1d(everything, self.output_columns_)
        return self._with_inputs(data)

    def _column_names(self, kind: str, arguments: Mapping[str, Any]) -> Any:
        if self._is_discrete and kind in ("token", "forecast"):
            return [*self.alphabet_.tolist(), "<unk>"][: self._output_width()]
        if kind in ("output", "forecast"):
            if self.outputs is not None and hasattr(self, "feature_names_in_"):
                return self.feature_names_in_[self.output_columns_]
            return [f"y{k}" for k in range(len(self.output_columns_))]
        return super()._column_names(kind, arguments)

    def _takes_inputs(self) -> bool:
        return len(self.input_columns_) > 0

    def _with_inputs(self, data: Sequences) -> Sequences:
        if data.has_missing:
            reason = "inputs have no distribution, so they cannot be NaN. Impute them"
            refuse_frames(data, self.input_columns_, np.isnan, reason)
        return data

    def _pack_together(self, X: Any, reset: bool) -> Sequences:
        if reset:
            if self._is_discrete:
                labels = column_labels(as_sequence_list(X)[0])
            else:
                data = pack_sequences(self, X, reset=True)
                labels = list(
                    getattr(self, "feature_names_in_", range(data.n_features))
                )
            places = find_places("outputs", self.outputs, labels)
            if len(set(places)) < len(places) or (
                self._is_discrete and len(places) > 1
            ):
                raise ValueError(
                    "outputs must name each column once, and only one if "
                    f"emission='categorical', not {self.outputs!r}."
                )
            self.output_columns_ = places
        if not self._is_discrete:
            return data if reset else pack_sequences(self, X, reset=False)
        places, known = {"outputs": self.output_columns_[0]}, {}
        closed = () if self.alphabet is None else places
        if closed or not reset:
            known["outputs"] = (
                check_alphabet(self.alphabet) if reset else self.alphabet_
            )
        data, alphabets = pack_mixed(self, X, places, known, closed=closed, reset=reset)
        if reset:
            self.alphabet_ = alphabets["outputs"]
        return data

    def _pack_apart(self, X: Any, y: Any, reset: bool) -> Sequences:
        data = pack_sequences(self, X, reset=reset)
        if y is None:
            outputs = np.full((data.n_frames, len(self.output_columns_)), np.nan)
        else:
            if not hasattr(y, "__len__") or len(y) != len(data):
                raise ValueError(
                    f"y needs a sequence of outputs for each of the {len(data)} in X."
                )
            # X has settled what a sample is, so rows and flat lists are sequences.
            items = list(y.to_numpy() if hasattr(y, "columns") else y)
            try:
                if self._is_discrete:
                    packed = pack_own_tokens(self, items, reset=reset)
                else:
                    items = [
                        np.array(v) if isinstance(v, list | tuple) else v for v in items
                    ]
                    packed = pack_sequences(BaseEstimator(), items, reset=True)
            except (TypeError, ValueError) as error:
                message = (
                    str(error).replace("of X", "of y").replace("X holds", "y holds")
                )
                raise ValueError(message) from error
            outputs = _beside(data, packed)
        if reset:
            self.output_columns_ = data.n_features + np.arange(outputs.shape[1])
        elif outputs.shape[1] != len(self.output_columns_):
            raise ValueError(
                f"y has {outputs.shape[1]} columns, but the model has "
                f"{len(self.output_columns_)} outputs."
            )
        holed = data.has_missing or bool(np.isnan(outputs).any())
        return replace(
            data, values=np.hstack([data.frames, outputs]), has_missing=holed
        )

    # The model

    def _output_width(self) -> int:
        if self._is_discrete:
            return len(self.alphabet_) + (self.alphabet is None)
        return len(self.output_columns_)

    def _parameter_names(self) -> tuple[str, ...]:
        n_states, n_inputs = (
            check_integer(self.n_states, "n_states"),
            len(self.input_columns_),
        )
        n_outcomes = max(n_states, self._output_width() * self._is_discrete)
        size = n_states * n_outcomes * (n_inputs + 1) ** 2
        if n_states > _MAX_STATES or size > _MAX_CELLS:
            raise ValueError(
                f"n_states={n_states}, with {n_outcomes} outcomes and {n_inputs} "
                f"inputs, needs {n_states**2:,} transitions a frame and {size:,} "
                f"curvatures. The limits are {_MAX_STATES**2:,} and {_MAX_CELLS:,}. "
                "Use fewer states or inputs, or fixed transitions, as in GaussianHMM."
            )
        check_real(self.alpha, "alpha")
        names = "startprob", *_TRANSITIONS, "input_mean", "input_scale"
        if self._is_discrete:
            if self.covariance_type != "diag":
                raise ValueError("emission='categorical' takes no covariance_type.")
            return (*names, "intercepts", "coefs")
        if self.alphabet is not None:
            raise ValueError("emission='gaussian' takes no alphabet.")
        structure = covariance_structure(self.covariance_type)[0]
        return (*names, "intercepts", "coefs", *structure.names)

    def _name_groups(self) -> dict[str, tuple[str, ...]]:
        groups: dict[str, tuple[str, ...]] = {"transmat": _TRANSITIONS}
        if not self._is_discrete:
            groups["covariances"] = covariance_structure(self.covariance_type)[0].names
        return groups

    def _frozen(self) -> frozenset[str]:
        frozen = super()._frozen()
        for prefix in ["transition_", ""][: 1 + self._is_discrete]:
            if f"{prefix}intercepts" in frozen and f"{prefix}coefs" not in frozen:
                raise ValueError(
                    f"frozen can hold '{prefix}intercepts' only with '{prefix}coefs'."
                )
        return frozen

    def _build(self, arrays: Mapping[str, Any]) -> DrivenModel:
        n_states, columns = self.n_states, self.input_columns_
        targets, width = self.output_columns_, self._output_width()

        def take(name: str, *shape: int) -> Array:
            return check_parameter(arrays[name], name, shape)

        def lines(prefix: str, size: int) -> tuple[Array, Array]:
            coefs = take(f"{prefix}coefs", n_states, size, len(columns))
            return take(f"{prefix}intercepts", n_states, size), coefs

        mean, scale = (
            take("input_mean", len(columns)),
            take("input_scale", len(columns)),
        )
        if (scale <= 0).any():
            raise ValueError("input_scale must be positive.")
        inputs, mask = Inputs(columns, mean, scale), self._mask()
        moves = lines("transition_", n_states)
        gate = Gate.from_arrays("transition_", inputs, moves, mask, self.alpha)
        emission: Any
        if self._is_discrete:
            every = np.ones((n_states, width), bool)
            own = Gate.from_arrays("", inputs, lines("", width), every, self.alpha)
            emission = Softmaxes(own, targets[0], len(self.alphabet_))
        else:
            structure, settings = covariance_structure(self.covariance_type)
            covariance = structure.from_arrays(arrays, (n_states, width), settings)
            design = Design(
                targets, columns, mean, scale**2, _REGRESSION_SHARE * self.alpha
            )
            emission = Regressions.from_intercepts(
                design, *lines("", width), covariance
            )
        startprob = check_distribution(arrays["startprob"], "startprob", (n_states,))
        return DrivenModel(startprob, gate, emission, targets)

    def _mask(self) -> Array:
        mask = allowed_transitions(self.topology, self.n_states)
        for state in np.flatnonzero(~mask.any(axis=1))[:1]:
            raise ValueError(f"topology allows no transition from state {state}.")
        return mask

    def _store(self, fit: Fit[DrivenModel]) -> None:
        kept = {name: getattr(self, name) for name in _LAYOUT[: 2 + self._is_discrete]}
        super()._store(fit)
        for name, value in kept.items():
            setattr(self, name, value)

    # Training

    def _constraints(
        self, data: Sequences, constraints: Constraints
    ) -> DrivenConstraints:
        constraints = constraints.with_floor(self.variance_floor, summarize(data))
        return DrivenConstraints(**vars(constraints), data=data)

    def _flat(self, data: Sequences, constraints: Constraints) -> dict[str, Any]:
        """Return arrays under which the states are alike and the inputs do nothing."""
        summary, mask, n_states = constraints.summary, self._mask(), self.n_states
        assert summary is not None
        inputs, targets, width = (
            self.input_columns_,
            self.output_columns_,
            self._output_width(),
        )
        chain = uninformed_chain(mask, False, data.total_weight / data.weights.sum())
        transmat = chain.transmat
        if not is_left_right(mask):
            transmat = chain.blend(chain.sticky().transmat, 0.5).transmat
        arrays = {
            "startprob": chain.startprob,
            "transition_intercepts": np.log(np.where(mask, transmat, 1.0)),
            "transition_coefs": np.zeros((n_states, n_states, len(inputs))),
            "input_mean": summary.mean[inputs],
            "input_scale": summary.std[inputs],
            "intercepts": np.zeros((n_states, width)),
            "coefs": np.zeros((n_states, width, len(inputs))),
        }
        if self._is_discrete:
            return arrays
        structure, settings = covariance_structure(self.covariance_type)
        variances = np.maximum(summary.std**2 * summary.varies, constraints.floor)[
            targets
        ]
        covariance = structure.from_variances(
            np.tile(variances, (n_states, 1)), settings
        )
        arrays["intercepts"] += summary.mean[targets]
        return arrays | covariance.arrays((n_states, width))

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        assert isinstance(constraints, DrivenConstraints)
        flat = self._build(self._flat(data, constraints) | dict(given))
        if "intercepts" in given:
            return flat.arrays()
        # Frozen outputs still need a start that parts the states.
        held = given.keys() | constraints.frozen & {*_TRANSITIONS, "coefs"}
        constraints = replace(constraints, frozen=frozenset(held))
        method = self.init if isinstance(self.init, str) else "auto"
        n_states, ordered = self.n_states, is_left_right(self._mask())
        if data.states is not None:
            return start_by_labels(flat, data, constraints).arrays()
        if method == "segments" or (method == "auto" and ordered):
            parts = rng.gamma(4.0, size=n_states) if restart else np.ones(n_states)
            progress = (data.times + 0.5) / np.repeat(data.lengths, data.lengths)
            labels = np.searchsorted(np.cumsum(parts)[:-1] / parts.sum(), progress)
            return start_by_labels(
                flat, replace(data, states=labels), constraints
            ).arrays()
        at_random = method == "random" or restart > 0
        return search_driven(flat, data, at_random, constraints, rng).arrays()


def _beside(inputs: Sequences, outputs: Sequences) -> Array:
    """Return the outputs of each frame of inputs; their last ones may be missing."""
    given = with_padding(outputs)
    items = unpadded(inputs, given.split(given.frames))
    for k, (item, length) in enumerate(zip(items, inputs.lengths)):
        if len(item) != length:
            raise ValueError(
                f"Sequence {k} has {length} frames in X, but {len(item)} in y."
            )
        if outputs.lengths[k] > length:
            raise ValueError(
                f"Sequence {k} has outputs in y where X ends in NaN, but inputs have "
                "no distribution, so they cannot be NaN. Impute them, or pad y with "
                "NaN."
            )
    return np.concatenate(items)
