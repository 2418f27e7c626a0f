"""Which columns of X each part of an HMM reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._data import Array, Sequences, check_parameter, find_places, refuse_frames
from ...emissions._layout import Member, Members
from ...emissions._part import EmissionPart
from ...transitions._part import TransitionsPart
from ._stream_spec import Stream

_NO_COLUMNS = np.empty(0, int)
_TAKEN = {
    "history",
    "n_iter",
    "converged",
    "state_occupancy",
    "emission",
    "transitions",
}


def as_streams(emission: Any) -> dict[Any, tuple[Any, EmissionPart, float]]:
    """Return each emission's columns, part and weight. A lone one has the name ""."""
    if isinstance(emission, EmissionPart):
        return {"": (None, emission, 1.0)}
    kinds = EmissionPart | Stream
    if not (
        isinstance(emission, Mapping)
        and emission
        and all(isinstance(value, kinds) for value in emission.values())
    ):
        raise TypeError(
            "emission must be one from skgm.emissions, an instance of a subclass of "
            f"BaseEmission, or a dict of these or of Streams, not {emission!r}."
        )
    return {
        name: (v.columns, v.part(), v.weight)
        if isinstance(v, Stream)
        else (name, v, 1.0)
        for name, v in emission.items()
    }


class Layout:
    """An HMM's parts, bound to the columns of X.

    Packed frames have the columns of X, and then the same at each of `lags`.

    Attributes
    ----------
    emissions : Members
    transitions : TransitionsPart
    inputs, outputs, ignored : ndarray
        The positions of the columns that are given, modelled, and neither.
    """

    def __init__(
        self,
        emission: Any,
        transitions: Any,
        labels: list[Any],
        alphabets: Mapping[Any, Array],
        n_states: int,
        **chain: Any,
    ) -> None:
        if not isinstance(transitions, TransitionsPart):
            raise TypeError(
                f"transitions must be one from skgm.transitions, not {transitions!r}."
            )
        streams, size = as_streams(emission), len(labels)
        self.labels = labels
        parts = [part for _, part, _ in streams.values()]
        self.lags = tuple(
            dict.fromkeys(k for p in (*parts, transitions) for k in p.frame_lags)
        )
        self._places = {lag: place for place, lag in enumerate(self.lags, 1)}
        roles = {k: self._find(k, v) for k, v in transitions.input_columns.items()}
        given = [self._find("inputs", part.input_columns) for part in parts]
        named = {int(k) for own in (*roles.values(), *given) for k in own}
        self.inputs = np.array(sorted(named), int)
        members = []
        for (name, (columns, part, weight)), inputs in zip(streams.items(), given):
            if columns is None:
                outputs = (
                    np.delete(np.arange(size), self.inputs)
                    if named
                    else np.arange(size)
                )
            else:
                outputs = find_places(
                    f"Stream {name!r}" if name != "" else "outputs", columns, labels
                )
            seen = outputs
            if part.frame_lags or len(inputs):
                past = (self._at_lag(outputs, lag) for lag in part.frame_lags)
                seen = np.concatenate([outputs, *past, inputs])
            sizes = {"n_features_in_": len(outputs), "n_inputs_": len(inputs)}
            tokens = {"alphabet_": alphabets[name]} if name in alphabets else {}
            part = part.bound(n_states_=n_states, **sizes, **tokens)
            members.append(Member(name, part, seen, outputs, inputs, weight))
        self.members = members
        self.emissions = Members(members, size * (1 + len(self.lags)))
        self.outputs, self.ignored = members[0].outputs, _NO_COLUMNS
        if named or "" not in streams or streams[""][0] is not None:
            self._check_uses()
        roles["outputs"] = self.outputs
        if 1 in transitions.frame_lags:
            roles["previous"] = self._at_lag(np.arange(size), 1)
        self.transitions = transitions.bound(
            n_states_=n_states, columns_=roles, **chain
        )

    def _find(self, setting: str, columns: Any) -> Array:
        if columns is None or (np.ndim(columns) == 1 and not len(columns)):
            return _NO_COLUMNS
        return find_places(setting, columns, self.labels)

    def _at_lag(self, columns: Array, lag: int) -> Array:
        return columns + len(self.labels) * self._places[lag]

    def _check_uses(self) -> None:
        modelled = np.concatenate([member.outputs for member in self.members])
        uses = np.bincount(modelled, minlength=len(self.labels))
        self.outputs = np.flatnonzero(uses)
        if not len(modelled):
            raise ValueError("Every column of X is an input, so none is left to model.")
        uses[self.inputs] += 1
        if repeated := [self.labels[k] for k in np.flatnonzero(uses > 1)]:
            raise ValueError(
                f"The model repeats the columns {repeated}. Each can be modelled by "
                "exactly one stream, or else be an input."
            )
        self.ignored = np.flatnonzero(uses == 0)

    @property
    def tokens(self) -> list[Member]:
        return [member for member in self.members if member.part.takes_tokens]

    def array_names(self) -> tuple[str, ...]:
        moments = ("input_mean", "input_scale") if self.has_inputs else ()
        names = *self.transitions.array_names(), *self.emissions.array_names(), *moments
        if len(unique := set(names)) < len(names) or unique & _TAKEN:
            clashing = sorted(k for k in unique if names.count(k) > 1 or k in _TAKEN)
            raise ValueError(
                f"Names in streams or parameter_names make arrays clash: {clashing}."
            )
        return names

    @property
    def has_inputs(self) -> bool:
        return len(self.inputs) > 0 or bool(self.transitions.input_columns)

    def by_column(self, arrays: Mapping[str, Any]) -> tuple[Mapping[str, Any], Any]:
        """Return the arrays as parts take them, and the inputs' checked moments."""
        if not self.has_inputs:
            return arrays, {}
        names, spread = ("input_mean", "input_scale"), np.ones((2, len(self.labels)))
        moments = {k: check_parameter(arrays[k], k, self.inputs.shape) for k in names}
        if (moments["input_scale"] <= 0).any():
            raise ValueError("input_scale must be positive.")
        spread[:, self.inputs] = list(moments.values())
        return {**arrays, **dict(zip(names, spread))}, moments

    def check_frames(self, data: Sequences) -> None:
        """Refuse values that a part cannot use."""
        if data.has_missing and len(self.inputs):
            reason = "inputs have no distribution, so they cannot be NaN. Impute them"
            refuse_frames(data, self.inputs, np.isnan, reason, self.labels)
        self.emissions.check_frames(data, self.labels)
        self.transitions.check_frames(data, self.labels)
