"""Figures of fitted models. They need matplotlib, which is imported on use."""

from .._base import publish
from ._bayes import NetworkDisplay
from ._contributions import ContributionDisplay
from ._ellipses import EllipseDisplay
from ._graphs import DependencyDisplay, TransitionDisplay
from ._series import PosteriorDisplay, StateDisplay
from ._training import TrainingCurveDisplay

__all__ = [
    "ContributionDisplay",
    "DependencyDisplay",
    "EllipseDisplay",
    "NetworkDisplay",
    "PosteriorDisplay",
    "StateDisplay",
    "TrainingCurveDisplay",
    "TransitionDisplay",
]

publish(__name__)
