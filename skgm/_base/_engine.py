"""How the rest of skgm reaches the engine behind a density estimator.

An estimator shows its users no engine object, so its hooks are private methods. Only
its own class and this file call them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from .._data import Array, Sequences
from .._training import Constraints, Fit, ParameterMap

E = TypeVar("E")


class Engine(Generic[E]):
    """A handle on one estimator, which works with packed data and engine models.

    It holds nothing but the estimator, so make one where it is needed.
    """

    def __init__(self, estimator: E) -> None:
        self._estimator: Any = estimator

    # What the estimator has

    @property
    def has_model(self) -> bool:
        return hasattr(self._estimator, "_model")

    @property
    def has_parameter_map(self) -> bool:
        return hasattr(self._estimator, "_parameter_map")

    @property
    def has_constraints(self) -> bool:
        return hasattr(self._estimator, "_constraints_for")

    @property
    def has_frame_format(self) -> bool:
        return hasattr(self._estimator, "_frame_format")

    @property
    def takes_states(self) -> bool:
        return hasattr(self._estimator, "_known_states")

    @property
    def takes_inputs(self) -> bool:
        """Whether frames have inputs, on which the density is conditional."""
        return self._estimator._takes_inputs()

    # Data

    def pack(self, X: Any, *, reset: bool = False) -> Sequences:
        """Check and pack X. With `reset`, first learn its columns and its tokens."""
        return self._estimator._pack(X, reset=reset)

    def load(self, X: Any, *, reset: bool = False) -> Sequences:
        """As `pack`, but X may be a Dask bag, so the caller reads only `parts`."""
        return self._estimator._load(X, reset=reset)

    def frame_format(self) -> Any:
        """Return a sequence model's `FrameFormat`: its inputs and its lags."""
        return self._estimator._frame_format()

    def modelled_columns(self) -> Any:
        """Index the columns of the packed frames that the model is a density of."""
        return getattr(self._estimator, "_observed_columns", lambda: slice(None))()

    def known_states(self, states: Any, data: Sequences) -> Array | None:
        """Check the labels of frames, and return them as the model reads them."""
        return self._estimator._known_states(states, data)

    # The fitted model

    def model(self) -> Any:
        """Return the `Model` that the fitted attributes describe. Do not change it."""
        return self._estimator._model()

    def arrays(self) -> dict[str, Any]:
        return self._estimator._arrays()

    def set_arrays(self, arrays: Mapping[str, Any]) -> None:
        """Assign fitted attributes, named as `Model.arrays` names them."""
        self._estimator._set_arrays(arrays)

    def parameter_map(self) -> ParameterMap:
        return self._estimator._parameter_map()

    # Training

    def constraints(self, data: Sequences) -> Constraints:
        """Return what an M-step on these data must respect."""
        return self._estimator._constraints_for(data)

    def fit(self, data: Sequences) -> E:
        """Fit the estimator to data that it or a copy has packed, and return it."""
        return self._estimator._fit(data)

    def train(self, data: Sequences) -> Fit[Any]:
        """As `fit`, but return the result of EM, and neither store nor warn."""
        return self._estimator._train(data)[0]

    @property
    def settles_classes(self) -> bool:
        """Whether the models of a classifier's classes must share something."""
        return hasattr(self._estimator, "_for_classes")

    def for_classes(self, X: Any, weights: Array) -> E:
        """Return a clone that has taken that from all of X, such as a vocabulary."""
        return self._estimator._for_classes(X, weights)

    # What only an `HMM` does

    @property
    def simulates(self) -> bool:
        return hasattr(self._estimator, "_simulate")

    def simulate(self, blanks: list[Array], rng: np.random.Generator) -> Sequences:
        """Draw the rest of sequences whose frames hold only inputs."""
        return self._estimator._simulate(self.model(), blanks, None, rng)[0]

    @property
    def has_unnamed_states(self) -> bool:
        """Whether no setting tells the states apart, so that any order is as good."""
        return getattr(self._estimator, "_has_unnamed_states", lambda: False)()

    def reorder_states(self, order: Array) -> None:
        self._estimator._reorder(order)
