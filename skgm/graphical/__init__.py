"""Bayesian networks, Markov networks and dynamic networks."""

from .._base import publish
from ._nodes import Node

__all__ = [
    "Node",
]

publish(__name__)
