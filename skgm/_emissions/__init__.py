"""One class for each distribution and for each covariance structure."""

from ._autoregression import Autoregressions, LagDesign
from ._categorical import Categorical
from ._covariance import Covariance
from ._custom import Custom, check_by_state
from ._cuts import GAUSSIAN_REMAINDER, best_cuts
from ._emission import Emission
from ._factor import Factor, LowRank
from ._gaussians import Gaussians
from ._mixture import Mixture
from ._pool import SharedPool
from ._rates import Bernoulli, Poisson, Rates
from ._registry import covariance_structure
from ._regression import Design, Regressions
from ._scoring import LOG_2PI
from ._streams import Part, Streams, column_constraints
from ._structures import Diagonal, Full, Spherical, Tied, check_variances

__all__ = [
    "GAUSSIAN_REMAINDER",
    "LOG_2PI",
    "Autoregressions",
    "Bernoulli",
    "Categorical",
    "Covariance",
    "Custom",
    "Design",
    "Diagonal",
    "Emission",
    "Factor",
    "Full",
    "Gaussians",
    "LagDesign",
    "LowRank",
    "Mixture",
    "Part",
    "Poisson",
    "Rates",
    "Regressions",
    "SharedPool",
    "Spherical",
    "Streams",
    "Tied",
    "best_cuts",
    "check_by_state",
    "check_variances",
    "column_constraints",
    "covariance_structure",
]
