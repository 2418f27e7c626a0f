"""What the public estimators share."""

from ._density import BaseDensity
from ._em import BaseEM
from ._estimator import (
    SequenceInputMixin,
    atomic,
    by_partition,
    publish,
    warn_not_converged,
)
from ._gaussian import GaussianFamily, shape_of_means
from ._likelihood import LikelihoodMixin
from ._storing import AnyKeysMixin

__all__ = [
    "AnyKeysMixin",
    "BaseDensity",
    "BaseEM",
    "GaussianFamily",
    "LikelihoodMixin",
    "SequenceInputMixin",
    "atomic",
    "by_partition",
    "publish",
    "shape_of_means",
    "warn_not_converged",
]
