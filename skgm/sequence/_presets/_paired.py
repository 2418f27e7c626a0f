"""Reading inputs and outputs that come apart, as X and y."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from ..._data import (
    Array,
    Sequences,
    as_array,
    as_sequence_list,
    check_alphabet,
    column_labels,
    find_places,
    is_table,
    pack_sequences,
    pack_tokens,
    ragged,
    unpadded,
    with_padding,
)
from .._hmm._data import LAYOUT_ATTRIBUTES
from .._hmm._estimator import HMM
from .._hmm._layout import Layout
from .._stream import StateStream

_NEEDS_Y = (
    "InputOutputHMM requires y to be passed, but the target y is None. Pass the output "
    "sequences as y. For a classifier or a score space, keep them in X and name their "
    "columns in outputs."
)


@dataclass(frozen=True)
class _Pair:
    X: Any
    y: Any


class PairedHMM(HMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Packed frames are those of X, followed by y's columns if y comes apart."""

    outputs: Any
    output_columns_: Array

    _kept = (*LAYOUT_ATTRIBUTES, "output_columns_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        tags.target_tags.required = self.outputs is None
        return tags

    def _pair(self, X: Any, y: Any, needs_outputs: bool = True) -> Any:
        """Return what stands for X and y in the methods of an `HMM`."""
        if self.outputs is not None or isinstance(X, _Pair):
            return X
        if y is None and needs_outputs:
            raise ValueError(_NEEDS_Y)
        return _Pair(X, y)

    @property
    def _width(self) -> int:
        return max(self.n_features_in_, int(self.output_columns_.max()) + 1)

    def _labels(self) -> list[Any]:
        labels = super()._labels()
        return labels + [f"y{k}" for k in range(self._width - len(labels))]

    def _column_names(self, kind: str, arguments: Mapping[str, Any]) -> Any:
        if self.emission == "categorical" and kind in ("token", "forecast"):
            return self.alphabet_.tolist()
        if kind not in ("output", "forecast"):
            return super()._column_names(kind, arguments)
        if self.outputs is not None and hasattr(self, "feature_names_in_"):
            return self.feature_names_in_[self.output_columns_]
        return [f"y{k}" for k in range(len(self.output_columns_))]

    def _pack_plain(
        self, X: Any, reset: bool, grow: bool = False
    ) -> tuple[Sequences, Layout]:
        if self.outputs is None:
            if reset and not isinstance(X, _Pair):
                raise ValueError(_NEEDS_Y)
            return self._pack_apart(
                self._pair(X, None, False), reset, grow
            ), self._layout()
        if reset and self.emission != "categorical":
            pack_sequences(self, X, reset=True)
        if reset:
            labels = column_labels(as_sequence_list(X)[0])
            self.n_features_in_ = len(labels)
            self.output_columns_ = places = find_places("outputs", self.outputs, labels)
            if len(set(places)) < len(places) or (
                self.emission == "categorical" and len(places) > 1
            ):
                raise ValueError(
                    "outputs must name each column once, and only one if "
                    f"emission='categorical', not {self.outputs!r}."
                )
        return super()._pack_plain(X, reset, grow)

    def _pack_apart(self, pair: _Pair, reset: bool, grow: bool) -> Sequences:
        data, y, alphabets = pack_sequences(self, pair.X, reset=reset), pair.y, {}
        if y is None:
            outputs = np.full((data.n_frames, len(self.output_columns_)), np.nan)
        elif not hasattr(y, "__len__") or len(y) != len(data):
            raise ValueError(
                f"y needs a sequence of outputs for each of the {len(data)} in X."
            )
        else:
            # X has settled what a sample is, so rows and flat lists are sequences.
            items = list(as_array(y) if is_table(y) else y)
            try:
                if self.emission == "categorical":
                    declared = (
                        None if self.alphabet is None else check_alphabet(self.alphabet)
                    )  # type: ignore[attr-defined]
                    known = declared if reset else self.alphabet_
                    packed, alphabets[""] = pack_tokens(
                        items, known, closed=declared is not None, grow=grow
                    )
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
            self._lay_out(self._labels())
        elif outputs.shape[1] != len(self.output_columns_):
            raise ValueError(
                f"y has {outputs.shape[1]} columns, but the model has "
                f"{len(self.output_columns_)} outputs."
            )
        if reset or grow:
            self._set_alphabets(alphabets)
        holed = data.has_missing or bool(np.isnan(outputs).any())
        return replace(
            data, values=np.hstack([data.frames, outputs]), has_missing=holed
        )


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


class InputOutputStream(StateStream):
    """The `StateStream` of an `InputOutputHMM`, which takes inputs and outputs apart.

    Attributes
    ----------
    log_filter_ : ndarray of shape (n_states,), or None before the first frame

    See Also
    --------
    StateStream : The stream of a model with no inputs.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import InputOutputHMM
    >>> x = np.arange(10.0)
    >>> stream = InputOutputHMM(1).fit([x], [2 * x + np.cos(x) / 1000]).stream()
    >>> stream.update([[1.0]], [2.0]).tolist()
    [[1.0]]
    >>> stream.forecast([[4.0]]).round(2).tolist()
    [[8.0]]
    """

    @property
    def log_filter_(self) -> Array | None:
        return self._filter.state()["log_filtered"]

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = {"log_filter_": "log_filtered"}
        super().__setstate__({names.get(k, k): value for k, value in state.items()})

    def update(self, X: Any, y: Any = None) -> Array:
        """Take the next frames. If they are refused, nothing changes.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
        y : array-like of shape (n_frames, n_outputs) or (n_frames,), default=None
            Unless X holds the outputs. None means that they are unknown.

        Returns
        -------
        ndarray of shape (n_due, n_states)
        """
        if self.estimator.outputs is not None:
            return super().update(X)
        return self._advance(_Pair(ragged([X]), None if y is None else [y]))

    def forecast(self, inputs: Any, **options: Any) -> Any:  # type: ignore[override]
        """Predict the outputs after the latest, for inputs (n_steps, n_inputs)."""
        return super().forecast(max(len(inputs), 1), inputs=inputs, **options)
