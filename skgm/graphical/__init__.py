"""Bayesian networks, Markov networks and dynamic networks."""

from .._base import publish

__all__: list[str] = []

publish(__name__)
