"""What the parts of an HMM share: settings, and copies that know their place."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from sklearn.base import BaseEstimator

from .._data import Array


class BasePart(BaseEstimator):
    """Holds only settings. An HMM works with a copy, which `bound` gives its sizes."""

    n_states_: int
    # How many frames back the part looks.
    frame_lags: tuple[int, ...] = ()

    def bound(self, **attributes: Any) -> Self:
        part = object.__new__(type(self))
        part.__dict__.update(self.__dict__, **attributes)
        return part

    def array_names(self) -> tuple[str, ...]:
        """Check the settings, and name the part's arrays."""
        raise NotImplementedError

    def name_groups(self) -> dict[str, tuple[str, ...]]:
        """Return further names for `frozen`, each with the arrays it stands for."""
        return {}

    def check_frozen(self, frozen: frozenset[str]) -> None:
        """Refuse to hold arrays that the M-step cannot hold alone."""

    def state_axes(self) -> dict[str, tuple[int, ...]]:
        """Return the axes of each array that run over the states."""
        return dict.fromkeys(self.array_names(), (0,))

    def fitted_in(self, owner: Any, prefix: str) -> Self:
        """Return a copy with the owner's arrays, to which assignments pass."""
        names = {f"{name}_": f"{prefix}{name}_" for name in self.array_names()}
        arrays: Mapping[str, Array] = {k: getattr(owner, v) for k, v in names.items()}
        return self.bound(**arrays, _owner=(owner, names))

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        owner, names = vars(self).get("_owner", (None, ()))
        if name in names:
            setattr(owner, names[name], value)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_owner"}
