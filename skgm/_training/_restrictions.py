"""Single entries that training holds, and arrays that all states share."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._data import Array
from ._parameters import Parameter


@dataclass(frozen=True, eq=False)
class Restrictions:
    """What no M-step can respect. Each leaves these arrays alone, as if frozen.

    Attributes
    ----------
    masks : dict of boolean ndarrays
        The entries of each array that are held.
    shared : collection of str
        The arrays that are the same along their first axis.
    """

    masks: Mapping[str, Array] = field(default_factory=dict)
    shared: Collection[str] = ()

    @property
    def names(self) -> frozenset[str]:
        return frozenset({*self.masks, *self.shared})

    def parameters(self, model: Any, frozen: frozenset[str]) -> list[Parameter]:
        """Describe a model under these restrictions."""
        return [self._apply(parameter) for parameter in model.parameters(frozen)]

    def count(self, model: Any, frozen: frozenset[str]) -> int:
        """Count what is left free. `frozen` may hold the restricted names too."""
        frozen -= self.names
        whole = model.parameters(frozen) if self.names else []
        lost = sum(p.count(frozen) - self._apply(p).count(frozen) for p in whole)
        return model.n_parameters(frozen) - lost

    def _apply(self, parameter: Parameter) -> Parameter:
        name, shape = parameter.name, parameter.value.shape
        if name in self.shared:
            parameter = replace(parameter, is_shared=True)
        if name not in self.masks:
            return parameter
        try:
            mask = np.broadcast_to(self.masks[name], shape)
        except ValueError:
            raise ValueError(
                f"The mask of {name!r} in frozen must have shape {shape}, not "
                f"{self.masks[name].shape}."
            ) from None
        is_matrix = parameter.domain == "covariance"
        mask = mask | mask.mT if is_matrix else mask
        return replace(
            parameter,
            domain="symmetric" if is_matrix else parameter.domain,
            fixed=mask if parameter.fixed is None else mask | parameter.fixed,
            n_redundant=max(parameter.n_redundant - int(mask.sum()), 0),
        )


def split_masks(frozen: Any) -> tuple[Any, dict[Any, Array]]:
    """Part the setting `frozen` into the names that it holds whole, and its masks."""
    if not isinstance(frozen, Mapping):
        return frozen, {}
    masks = {name: np.asarray(mask) for name, mask in frozen.items()}
    for name, mask in masks.items():
        if mask.dtype != bool:
            raise TypeError(
                f"frozen[{name!r}] must be True, or a mask of booleans, not of "
                f"{mask.dtype}. The values to hold go in init."
            )
    whole = [name for name, mask in masks.items() if not mask.ndim and mask]
    return whole, {name: mask for name, mask in masks.items() if mask.ndim}
