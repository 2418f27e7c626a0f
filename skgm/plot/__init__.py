"""Figures of fitted models. They need matplotlib, which is imported on use."""

from .._base import publish
from ._bands import CovariateDisplay, ForecastDisplay
from ._bayes import NetworkDisplay
from ._contributions import ContributionDisplay
from ._ellipses import EllipseDisplay
from ._fit import DensityDisplay, ResidualDisplay
from ._graphs import DependencyDisplay, TransitionDisplay
from ._series import PosteriorDisplay, StateDisplay
from ._training import TrainingCurveDisplay

__all__ = [
    "ContributionDisplay",
    "CovariateDisplay",
    "DensityDisplay",
    "DependencyDisplay",
    "EllipseDisplay",
    "ForecastDisplay",
    "NetworkDisplay",
    "PosteriorDisplay",
    "ResidualDisplay",
    "StateDisplay",
    "TrainingCurveDisplay",
    "TransitionDisplay",
]

publish(__name__)
