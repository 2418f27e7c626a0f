"""Covariance structures with settings, and the sparse directed Gaussian."""

from .._base import publish
from .._emissions import Factor
from .._emissions._directed import Directed
from .._emissions._semi_tied import SemiTied
from ._sparse_directed import SparseDirectedGaussian

__all__ = ["Directed", "Factor", "SemiTied", "SparseDirectedGaussian"]

publish(__name__)
