"""Bayesian networks, Markov networks and dynamic networks."""

from .._base import publish
from ._bayesian._estimator import BayesianNetwork
from ._dynamic._estimator import DynamicBayesianNetwork
from ._dynamic._inference import NodeStream
from ._markov._estimator import MarkovNetwork
from ._nodes import Node

__all__ = [
    "BayesianNetwork",
    "DynamicBayesianNetwork",
    "MarkovNetwork",
    "Node",
    "NodeStream",
]

publish(__name__)
