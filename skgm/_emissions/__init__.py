"""One class for each distribution and for each covariance structure."""

from ._covariance import Covariance
from ._emission import Emission
from ._gaussians import Gaussians
from ._mixture import Mixture
from ._structures import Diagonal, covariance_structure

__all__ = [
    "Covariance",
    "Diagonal",
    "Emission",
    "Gaussians",
    "Mixture",
    "covariance_structure",
]
