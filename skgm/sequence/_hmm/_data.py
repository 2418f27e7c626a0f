"""How an `HMM` binds its parts to X, reads frames, and gives them back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ..._data import (
    Array,
    Sequences,
    as_array,
    as_sequence_list,
    check_alphabet,
    check_integer,
    column_labels,
    gathered,
    is_table,
    pack_mixed,
    pack_tokens,
    ragged,
    with_padding,
)
from ...emissions._part import EmissionPart
from .._base import MAX_STATES, BaseHMM
from .._frames import FrameFormat
from ._layout import Layout

LAYOUT_ATTRIBUTES = ("alphabet_", "alphabets_", "columns_", "input_columns_")


class BoundHMM(BaseHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Its `Layout` follows from its settings, its columns and its alphabets."""

    _kept: ClassVar[tuple[str, ...]] = LAYOUT_ATTRIBUTES
    # Whether a column that no part names is an error.
    _needs_every_column = False

    def _parts(self) -> tuple[Any, Any]:
        """Return the emission, or the dict of them, and the transitions."""
        raise NotImplementedError

    def _labels(self) -> list[Any]:
        names = vars(self).get("feature_names_in_")
        return list(range(self.n_features_in_) if names is None else names)

    def _alphabets(self) -> dict[Any, Array]:
        own = vars(self)
        return (
            {"": own["alphabet_"]} if "alphabet_" in own else own.get("alphabets_", {})
        )

    def _set_alphabets(self, alphabets: dict[Any, Array]) -> None:
        if "" in alphabets:
            self.alphabet_ = alphabets[""]
        elif "columns_" in vars(self):
            self.alphabets_ = alphabets

    def _layout(self, labels: list[Any] | None = None) -> Layout:
        layout = Layout(
            *self._parts(),
            self._labels() if labels is None else labels,
            self._alphabets(),
            check_integer(self.n_states, "n_states", maximum=MAX_STATES),
            **self._chain_settings(),
        )
        if self._needs_every_column and len(layout.ignored):
            left_out = [layout.labels[k] for k in layout.ignored]
            raise ValueError(
                f"streams leaves out the columns {left_out}. "
                "Each column of X must be in exactly one stream."
            )
        return layout

    def _lay_out(self, labels: list[Any]) -> Layout:
        """Set what follows from the columns of X, with the alphabets declared."""
        for name in LAYOUT_ATTRIBUTES:
            self.__dict__.pop(name, None)
        layout = self._layout(labels)
        if layout.members[0].name != "":
            self.columns_ = {member.name: member.outputs for member in layout.members}
        if layout.has_inputs:
            self.input_columns_ = layout.inputs
        declared = {m.name: m.part.alphabet for m in layout.tokens}
        for member in layout.tokens:
            if len(member.outputs) > 1:
                raise ValueError(
                    f"The categorical stream {member.name!r} has {len(member.outputs)} "
                    "columns. Give each a Stream of its own, or its name in a dict."
                )
        self._set_alphabets(
            {k: check_alphabet(v) for k, v in declared.items() if v is not None}
        )
        return layout

    def _takes_inputs(self) -> bool:
        return len(getattr(self, "input_columns_", ())) > 0

    def _is_lone(self) -> bool:
        """Tell whether one emission models every column."""
        emission, transitions = self._parts()
        return isinstance(emission, EmissionPart) and not (
            np.size(emission.input_columns) or getattr(transitions, "input_columns", 0)
        )

    def _pack_plain(
        self, X: Any, reset: bool, grow: bool = False
    ) -> tuple[Sequences, Layout]:
        """Pack X, with no lags yet. With `grow`, its new tokens join the alphabets."""
        if not reset:
            layout = self._layout()
        else:
            layout = self._lay_out(
                [0] if self._is_lone() else column_labels(as_sequence_list(X)[0])
            )
        known, places = self._alphabets(), {m.name: m.outputs[0] for m in layout.tokens}
        closed = [m.name for m in layout.tokens if m.part.alphabet is not None]
        if places and self._is_lone():
            data, alphabet = pack_tokens(
                X, known.get(""), closed=bool(closed), grow=grow
            )
            found = {"": alphabet}
            if reset:
                self.n_features_in_ = 1
                self.__dict__.pop("feature_names_in_", None)
        else:
            options = {
                "closed": closed,
                "grow": grow,
                "ignored": layout.ignored.tolist(),
            }
            data, found = pack_mixed(self, X, places, known, reset=reset, **options)  # type: ignore[arg-type]
        if reset or grow:
            self._set_alphabets(found)
            layout = self._layout()
        return data, layout

    def _n_hidden(self, layout: Layout) -> int:
        """Count the first frames that are taken as given."""
        return 0

    def _frame_format(self, layout: Layout | None = None) -> FrameFormat:
        layout = layout or self._layout()
        return FrameFormat(
            lambda X: self._pack_plain(X, False)[0],
            len(layout.labels),
            layout.inputs,
            [layout.labels[k] for k in layout.inputs],
            layout.lags,
            self._n_hidden(layout),
            layout.check_frames,
        )

    def _pack(self, X: Any, *, reset: bool) -> Sequences:
        data, layout = self._pack_plain(X, reset)
        return self._frame_format(layout).extend(data)

    def _observed_columns(self) -> Any:
        return self._layout().outputs

    def _column_names(self, kind: str, arguments: Mapping[str, Any]) -> Any:
        if kind != "forecast":
            return super()._column_names(kind, arguments)
        layout, named = self._layout(), hasattr(self, "feature_names_in_")
        columns: dict[int, list[Any]] = {}
        for member in layout.members:
            part = member.part
            for place in member.outputs:
                name = layout.labels[place] if named else f"x{place}"
                columns[place] = [name]
                if part.takes_tokens:
                    size = len(part.alphabet_) if part.n_inputs_ else part.n_symbols
                    tokens = [*part.alphabet_.tolist(), "<unk>"][:size]
                    columns[place] = (
                        tokens if member.name == "" else [f"{name}={t}" for t in tokens]
                    )
        if not (named or layout.tokens or len(layout.outputs) < len(layout.labels)):
            return None
        return [name for place in sorted(columns) for name in columns[place]]

    # Tokens

    def _recoded(self, frames: Array, old: Mapping[Any, Array]) -> Array:
        """Turn codes into the `old` alphabets to codes into the present ones."""
        frames = np.array(frames)
        for member in self._layout().tokens:
            new = member.part.alphabet_.tolist()
            places = {token: code for code, token in enumerate(new)}
            codes = [places.get(token, len(new)) for token in old[member.name].tolist()]
            column = np.fmin(frames[:, member.outputs[0]], len(codes)).astype(np.intp)
            frames[:, member.outputs[0]] = np.append(codes, np.nan)[column]
        return frames

    def _token_counts(self, data: Sequences, member: Any) -> Array:
        place, size = member.outputs[0], member.part.n_symbols

        def of_part(part: Sequences) -> Array:
            total = np.zeros(size + 1)
            for window in part.windows(part.n_features):
                codes = np.fmin(window.frames[:, place], size).astype(np.intp)
                total += np.bincount(codes, window.frame_weights, size + 1)
            return total[:-1]

        return data.parts.reduce(of_part, sum)

    def _without_unused_tokens(self, data: Sequences) -> Sequences:
        """Forget the tokens that only sequences of weight 0 hold."""
        old, new = self._alphabets(), {}
        for member in self._layout().tokens:
            if member.part.alphabet is None:
                used = self._token_counts(data, member)[:-1] > 0
                if not used.any():
                    raise ValueError(
                        "The sequences with weight hold only missing tokens."
                    )
                new[member.name] = old[member.name][used]
        if all(len(tokens) == len(old[name]) for name, tokens in new.items()):
            return data
        self._set_alphabets(old | new)
        return replace(data, values=self._recoded(data.values, old))

    def _next_batch(self, X: Any, sample_weight: Any) -> Sequences:
        before, arrays, old = self._layout(), self._arrays(), self._alphabets()
        if any(member.part.alphabet is None for member in before.tokens):
            self._pack_plain(gathered(X), False, grow=True)
            for member in before.tokens:
                if len(tokens := self._alphabets()[member.name]) > len(
                    old[member.name]
                ):
                    own = member.part.widen(
                        member.own(before.by_column(arrays)[0]), tokens
                    )
                    self._set_arrays(member.whole(own))
            if self.reservoir_ is not None:
                frames = self._recoded(self.reservoir_["frames"], old)
                self.reservoir_ = self.reservoir_ | {"frames": frames}
        return super()._next_batch(X, sample_weight)

    def _with_tokens(self, frames: Array, layout: Layout) -> Array:
        """Turn codes back into tokens. Those of missing or unseen ones become NaN."""
        alphabets = self._alphabets()
        if not alphabets:
            return frames
        if (
            layout.emissions.is_plain
            and not len(layout.inputs)
            and frames.max() < len(alphabets[""])
        ):
            return alphabets[""][frames[:, 0].astype(np.intp)]
        result = frames.astype(np.result_type(np.float64, *alphabets.values()))
        for member in layout.tokens:
            tokens, place = alphabets[member.name], member.outputs[0]
            codes = np.fmin(frames[:, place], len(tokens)).astype(np.intp)
            result[:, place] = np.append(tokens.astype(result.dtype), np.nan)[codes]
        return result

    def _filled(self, X: Any, imputed: Array) -> Array:
        """Return X's own entries, with those that it lacks taken from `imputed`."""
        plain, layout = self._pack_plain(X, False)
        if layout.emissions.is_plain and not (layout.lags or layout.tokens):
            return imputed
        plain, alphabets, results = with_padding(plain), self._alphabets(), []
        is_text = bool(layout.tokens) and plain.n_features == 1 and "" in alphabets
        for item, codes, full in zip(
            as_sequence_list(X), plain.split(plain.frames), imputed
        ):
            codes = np.where(np.isnan(codes), full[:, : codes.shape[1]], codes)
            frames = self._with_tokens(codes, layout).reshape(codes.shape)
            # Ignored columns, and tokens outside the alphabet, stay as they were.
            kept = np.zeros(codes.shape, bool)
            kept[:, layout.ignored] = True
            for member in layout.tokens:
                place = member.outputs[0]
                kept[:, place] = codes[:, place] == len(alphabets[member.name])
            if kept.any() or is_text:
                cells = _cells(item, is_text).reshape(codes.shape)
                frames = np.where(kept, cells, frames.astype(object))
            results.append(frames[:, 0] if is_text else frames)
        return ragged(results)


def _cells(sequence: Any, is_text: bool) -> Array:
    """Return a sequence's entries as they were given. A token may be a tuple."""
    if is_table(sequence):
        return as_array(sequence)
    if is_text and getattr(sequence, "ndim", 1) == 1:
        return ragged(list(sequence))
    return np.array(sequence, object)
