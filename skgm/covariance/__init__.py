"""Covariance structures with settings, and the sparse directed Gaussian."""

from .._base import publish

__all__: list[str] = []

publish(__name__)
