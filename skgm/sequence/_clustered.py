"""The start that suits an HMM of any emission."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._chains import MarkovChain, is_left_right
from .._data import Array, Sequences
from .._emissions import Emission
from .._models import ChainModel, emission_by_segments, search_labels
from .._training import Constraints, summarize
from ._hmm import BaseHMM


class ClusteredHMM(BaseHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Starts from states that are all alike, and parts them by labelling the frames."""

    _init_methods = ("auto", "segments", "random")

    @abstractmethod
    def _flat(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Emission:
        """Return an emission whose every state roughly fits all the frames."""

    def _check_frames(self, data: Sequences, columns: Array) -> None:
        """Refuse values in these columns that the emission cannot score."""

    def _pack(self, X: Any, *, reset: bool) -> Sequences:
        data = super()._pack(X, reset=reset)
        self._check_frames(data, np.arange(data.n_features))
        return data

    def _embed(self, frames: Array) -> Array:
        """Return the features by which to cluster frames."""
        return frames

    def _search(
        self,
        chain: MarkovChain,
        flat: Emission,
        data: Sequences,
        at_random: bool,
        constraints: Constraints,
        rng: np.random.Generator,
    ) -> ChainModel:
        """Part the states of a chain that can move back."""
        return search_labels(
            chain, flat, data, self._embed, at_random, constraints, rng
        )

    def _grow(
        self, model: ChainModel, data: Sequences, constraints: Constraints
    ) -> ChainModel:
        """Bring a model that started from `_flat` to its full size."""
        return model

    def _constraints(self, data: Sequences, constraints: Constraints) -> Constraints:
        return replace(
            constraints, floor=np.zeros(data.n_features), summary=summarize(data)
        )

    def _start_states(
        self,
        chain: MarkovChain,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        names = self._emission_names()
        own = {name: given[name] for name in names if name in given}
        if len(own) == len(names):
            return {}
        flat = self._flat(data, constraints, given, rng)
        if own:
            grown = self._grow(ChainModel(chain, flat), data, constraints).emission
            flat = self._build_emission(grown.arrays() | own)
            if parts_states(flat, constraints) and self._state_axes().keys() & own:
                return flat.arrays()
            constraints = replace(constraints, frozen=constraints.frozen | own.keys())
        method = self.init if isinstance(self.init, str) else "auto"
        if method == "auto" and is_left_right(chain.transmat > 0):
            method = "segments"
        if method == "segments":
            size = self.n_states
            parts = rng.gamma(4.0, size=size) if restart else np.ones(size)
            cuts = np.cumsum(parts)[:-1] / parts.sum()
            model = ChainModel(
                chain, emission_by_segments(flat, data, cuts, constraints)
            )
        else:
            at_random = method == "random" or restart > 0
            model = self._search(chain, flat, data, at_random, constraints, rng)
        return (
            model.chain.arrays()
            | self._grow(model, data, constraints).emission.arrays()
        )


def parts_states(emission: Emission, constraints: Constraints) -> bool:
    assert constraints.summary is not None
    table = emission.score(Sequences.from_rows(constraints.summary.sample, True))[0]
    return not np.allclose(table, table[0])


def refuse_frames(data: Sequences, columns: Array, is_bad: Any, reason: str) -> None:
    """Name the first entry of the given columns that is_bad(frames) marks."""
    done = 0
    for window in data.windows(data.n_features):
        frames = window.frames.take(columns, axis=1)
        if (bad := is_bad(frames)).any():
            row, column = np.argwhere(bad)[0]
            index = np.searchsorted(data.offsets, done + row, "right") - 1
            raise ValueError(
                f"Sequence {index} of X contains {frames[row, column]:g} in feature "
                f"{columns[column]}, but {reason}."
            )
        done += window.n_frames
