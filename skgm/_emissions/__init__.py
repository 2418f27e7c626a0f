"""One class for each distribution and for each covariance structure."""

from ._autoregression import Autoregressions, LagDesign, LaggedRegressions, side_by_side
from ._categorical import Categorical
from ._covariance import Covariance
from ._custom import Custom, check_by_state
from ._cuts import GAUSSIAN_REMAINDER, best_cuts
from ._emission import Collapse, Emission
from ._factor import Factor, LowRank
from ._gaussians import Gaussians, checked_gaussians, flat_gaussians
from ._mixture import Mixture
from ._pool import SharedPool
from ._random_mean import RandomMeans
from ._rates import Bernoulli, Poisson, Rates, segment_products
from ._registry import covariance_structure
from ._regression import Design, Regressions
from ._scoring import LOG_2PI
from ._segments import Regions, SegmentEmission, Trends
from ._softmaxes import Softmaxes
from ._streams import Part, Streams, column_constraints, prefixed, unprefixed
from ._structures import Diagonal, Full, Spherical, Tied, check_variances

__all__ = [
    "GAUSSIAN_REMAINDER",
    "LOG_2PI",
    "Autoregressions",
    "Bernoulli",
    "Categorical",
    "Collapse",
    "Covariance",
    "Custom",
    "Design",
    "Diagonal",
    "Emission",
    "Factor",
    "Full",
    "Gaussians",
    "LagDesign",
    "LaggedRegressions",
    "LowRank",
    "Mixture",
    "Part",
    "Poisson",
    "RandomMeans",
    "Rates",
    "Regions",
    "Regressions",
    "SegmentEmission",
    "SharedPool",
    "Softmaxes",
    "Spherical",
    "Streams",
    "Tied",
    "Trends",
    "best_cuts",
    "check_by_state",
    "check_variances",
    "checked_gaussians",
    "column_constraints",
    "covariance_structure",
    "flat_gaussians",
    "prefixed",
    "segment_products",
    "side_by_side",
    "unprefixed",
]
