"""Measures of state paths, and scorers made from them."""

from .._base import publish
from ._frames import (
    frame_accuracy,
    frame_accuracy_scorer,
    matched_frame_accuracy,
    matched_frame_accuracy_scorer,
)
from ._information import conditional_mutual_information, explaining_away_residual

__all__ = [
    "conditional_mutual_information",
    "explaining_away_residual",
    "frame_accuracy",
    "frame_accuracy_scorer",
    "matched_frame_accuracy",
    "matched_frame_accuracy_scorer",
]

publish(__name__)
