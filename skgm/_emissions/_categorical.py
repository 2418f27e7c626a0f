"""A distribution over symbols in each state."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._jit import aligned
from .._jit import symbols as kernels
from .._training import (
    Constraints,
    Parameter,
    Statistics,
    Table,
    draw_rows,
    segment_sums,
)
from ._emission import Emission, token_cdf

# As a share of the uniform probability. Rarer symbols would swamp a score space.
_RAREST_UNIT = 0.1
_CELLS = 500_000


class Categorical(Emission):
    """Frames hold a column of `emissionprob` (n_states, n_symbols), or NaN.

    `smoothing` is a count that the M-step adds to every cell. `tokens` name the first
    columns; a further one stands for all unseen tokens.
    """

    closed_form = True
    doubt = 0.1

    def __init__(
        self, emissionprob: Array, smoothing: float = 0.0, tokens: Any = None
    ) -> None:
        self.emissionprob, self.smoothing = emissionprob, smoothing
        self.n_states, self.n_symbols = emissionprob.shape
        self._table = Table("emissionprob", emissionprob, "symbols", smoothing)
        self.tokens: Sequence[Any] = range(self.n_symbols) if tokens is None else tokens

    @cached_property
    def by_symbol(self) -> Array:
        """`emissionprob.T` in padded rows. A last one scores missing frames."""
        rows = aligned(self.n_symbols + 1, self.n_states)
        rows[:-1, : self.n_states], rows[-1, : self.n_states] = self.emissionprob.T, 1.0
        return rows

    @cached_property
    def _logs(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.by_symbol[:, : self.n_states])

    @property
    def width(self) -> int:
        return self.n_states

    def arrays(self) -> dict[str, Array]:
        return {"emissionprob": self.emissionprob}

    def codes(self, block: Sequences) -> Array:
        """Return each frame's symbol, or n_symbols if it is missing."""
        return np.fmin(block.values[:, 0], self.n_symbols).astype(np.intp)

    def score(self, block: Sequences) -> tuple[Array, Any]:
        return kernels.look_up(self._logs, self.codes(block)), None

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        """Add "symbols" (n_segments, n_states, n_symbols), less missing frames."""
        segments = block.segments(pooled)
        sums = np.zeros((len(segments) - 1, *self._logs.shape))
        kernels.tally(posteriors, self.codes(block), segments, sums)
        return {
            "counts": segment_sums(posteriors, segments),
            "symbols": sums[:, :-1].transpose(0, 2, 1),
        }

    def update(self, statistics: Statistics, constraints: Constraints) -> Categorical:
        probabilities = self._table.update(statistics, constraints)
        return Categorical(probabilities, self.smoothing, self.tokens)

    def discriminate(self, *step: Any) -> Categorical:
        return Categorical(self._table.discriminate(*step), self.smoothing, self.tokens)

    def scattered(self, rng: np.random.Generator) -> Categorical:
        probabilities = (
            self.emissionprob * rng.exponential(size=self.emissionprob.shape) ** 2
        )
        probabilities = (
            0.9 * probabilities / probabilities.sum(axis=1, keepdims=True)
            + 0.1 * self.emissionprob
        )
        return Categorical(probabilities, self.smoothing, self.tokens)

    def own_statistics(self, statistics: Statistics) -> Statistics:
        counts = statistics["counts"]
        return {"counts": counts, "symbols": counts[..., None] * self.emissionprob}

    def moments(self) -> tuple[Array, Array]:
        """Return those of each symbol's indicator."""
        probabilities = self.emissionprob
        return probabilities, probabilities * np.maximum(1 - probabilities, 0)

    def cdf(self, block: Sequences) -> Array:
        return token_cdf(self.emissionprob[:, None], block.frames[:, 0])

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        """Fill each gap with the code of its likeliest known token."""
        frames, known = block.frames.copy(), self.emissionprob[:, : len(self.tokens)]
        gaps = np.flatnonzero(np.isnan(frames))
        for own in np.array_split(gaps, 1 + len(gaps) * self.n_symbols // _CELLS):
            frames[own, 0] = (posteriors.T[own] @ known).argmax(axis=1)
        return frames

    def log_prior(self, constraints: Constraints) -> float:
        return self._table.log_prior(constraints)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        def labels(_: list[str]) -> list[str]:
            own = self.symbol_labels()
            return [f"{k}_{label}" for k in range(self.n_states) for label in own]

        unseen = np.arange(self.n_symbols) >= len(self.tokens)
        return [self._table.parameter(lambda: self.units, fixed=unseen, labels=labels)]

    @property
    def units(self) -> Array:
        """What a natural derivative is divided by: about a count's deviation."""
        return np.sqrt(np.maximum(self.emissionprob, _RAREST_UNIT / self.n_symbols))

    def symbol_labels(self) -> list[str]:
        return [*map(str, self.tokens), "<unseen>"][: self.n_symbols]

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        """Draw codes of shape (n_frames, 1), never that of unseen tokens."""
        return draw_rows(self.emissionprob[:, : len(self.tokens)], states, rng)[:, None]
