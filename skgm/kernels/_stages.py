"""How the augmented classifier drives its score space, one stage at a time.

A score space shows its users only `fit` and `transform`. Only its own class and this
file call the private methods that make those up.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._data import Array, Labels, Sequences
from ._scores import Scores


class Stages:
    """A handle on a `GenerativeScoreSpace`: frames, models, scores, metric, vectors."""

    def __init__(self, space: Any) -> None:
        self._space = space

    def fit_models(self, X: Any, y: Any, weights: Any) -> tuple[Sequences, Labels]:
        """Check the settings, fit the class models, and return what they saw."""
        self._space._check_steps()
        return self._space._fit_models(X, y, weights)

    def fit_metric(self, data: Sequences, labels: Labels) -> Array:
        """Fit all that follows the class models, and return the vectors of `data`."""
        return self._space._fit_metric(data, labels)

    def read(self, X: Any) -> Sequences:
        """Pack X as it is, before any stride or deltas."""
        space = self._space
        return space._read(X) if space._reads_frames else space._pack(X)

    def for_models(self, data: Sequences) -> Sequences:
        """Turn what `read` gave into the frames that the class models see."""
        return self._space._pack(data) if self._space._reads_frames else data

    def pack(self, X: Any) -> Sequences:
        """Pack X as the class models see it."""
        return self._space._pack(X)

    def estimators(self) -> list[Any]:
        """Return the class models that give columns."""
        return self._space._base_models()

    def scores(self) -> Scores:
        return self._space._scores()

    def apply_metric(self, scores: Array) -> Array:
        """Turn rows of scores into vectors, but for centring and normalising."""
        space = self._space
        rows = space._relative(scores).compress(space.support_, axis=1)
        space._apply_metric(rows, space.scale_)
        return rows

    def map(self, data: Sequences, use: Callable[[Array], Array]) -> Array:
        """Stack use(the class models' vectors) over blocks of the frames they see."""
        return self._space._map_packed(data, use)

    def project(self, X: Any, weights: Any) -> Array:
        """Return `transform(X) @ weights.T`, never holding all the vectors."""
        return self._space._project(X, weights)
