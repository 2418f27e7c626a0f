"""What an HMM asks of an emission's settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from .._base import BasePart
from .._data import Array, Sequences
from .._emissions import Emission
from .._training import Constraints


class EmissionPart(BasePart):
    """Checks its arrays and its frames, and makes the engine's `Emission`.

    It sees only its own columns: the modelled ones, the same at each of `frame_lags`,
    and then its inputs. Where it has inputs, the arrays passed to it hold their
    "input_mean" and "input_scale".
    """

    n_features_in_: int
    n_inputs_: int = 0

    # Whether its column holds tokens, which it then gets as codes into `alphabet_`.
    takes_tokens: ClassVar[bool] = False
    # Whether it gives probabilities of values, and not densities.
    is_discrete: ClassVar[bool] = False

    @property
    def input_columns(self) -> Any:
        """Name the columns of X that it is given, and does not model."""
        return ()

    @property
    def has_variances(self) -> bool:
        """Whether the variance floor bears on it."""
        return False

    @property
    def n_gaussians(self) -> int:
        """The size of each state's mixture, once it has been split."""
        return 1

    def locating_names(self) -> tuple[str, ...]:
        """Name the arrays that, if given, say which state is which."""
        return self.array_names()

    def faults(self) -> list[tuple[Any, str]]:
        """List functions that mark entries it cannot score, each with the reason."""
        return []

    def build(self, arrays: Mapping[str, Any]) -> Emission:
        """Validate the arrays, and make the emission."""
        raise NotImplementedError

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Emission:
        """Return an emission whose every state roughly fits all the frames.

        A mixture has one component, unless `given` locates them all.
        """
        raise NotImplementedError

    def describe(self, subset: Sequences) -> list[tuple[Array, tuple[str, ...]]]:
        """Return features by which to cluster the frames, as `Search` takes them."""
        return [(np.sqrt(subset.frames) if self.is_discrete else subset.frames, ())]

    def complete(self, given: dict[str, Any]) -> dict[str, Any]:
        """Fill in what a user's starting arrays leave to be understood."""
        return given

    def finish(
        self,
        model: Any,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
    ) -> dict[str, Any]:
        """Return the starting arrays of a lone emission, from the model found."""
        return model.arrays()
