"""From a `covariance_type` to the structure that it stands for."""

from __future__ import annotations

from typing import Any

from .._data import check_choice
from ._covariance import Covariance, CovarianceSettings
from ._directed import Directed
from ._factor import Factor
from ._semi_tied import SemiTied
from ._structures import Diagonal, Full, Spherical, Tied

_NAMED: dict[str, type[Covariance] | CovarianceSettings] = {
    "spherical": Spherical,
    "diag": Diagonal,
    "full": Full,
    "tied": Tied,
    "semi-tied": SemiTied(),
    "factor": Factor(),
    "directed": Directed(),
}


def covariance_structure(covariance_type: Any) -> tuple[type[Covariance], Any]:
    """Return the structure's class, and its settings if it has any."""
    if not isinstance(covariance_type, CovarianceSettings):
        name = "covariance_type, unless it is a structure object,"
        covariance_type = _NAMED[check_choice(covariance_type, name, _NAMED)]
    if isinstance(covariance_type, CovarianceSettings):
        return covariance_type._structure(), covariance_type  # noqa: SLF001
    return covariance_type, None
