"""One class for each distribution and for each covariance structure."""

from ._categorical import Categorical
from ._covariance import Covariance
from ._cuts import GAUSSIAN_REMAINDER, best_cuts
from ._emission import Emission
from ._factor import Factor, LowRank
from ._gaussians import Gaussians
from ._mixture import Mixture
from ._registry import covariance_structure
from ._scoring import LOG_2PI
from ._structures import Diagonal

__all__ = [
    "GAUSSIAN_REMAINDER",
    "LOG_2PI",
    "Categorical",
    "Covariance",
    "Diagonal",
    "Emission",
    "Factor",
    "Gaussians",
    "LowRank",
    "Mixture",
    "best_cuts",
    "covariance_structure",
]
