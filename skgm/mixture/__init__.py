"""Mixture models of tables."""

from .._base import publish
from ._gaussian_mixture import GaussianMixture

__all__ = ["GaussianMixture"]

publish(__name__)
