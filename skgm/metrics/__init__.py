"""Measures of state paths and of recognised words, and scorers made from them."""

from .._base import publish
from ._frames import (
    frame_accuracy,
    frame_accuracy_scorer,
    matched_frame_accuracy,
    matched_frame_accuracy_scorer,
)
from ._information import conditional_mutual_information, explaining_away_residual
from ._words import WordErrors, word_error_rate, word_error_scorer, word_errors

__all__ = [
    "WordErrors",
    "conditional_mutual_information",
    "explaining_away_residual",
    "frame_accuracy",
    "frame_accuracy_scorer",
    "matched_frame_accuracy",
    "matched_frame_accuracy_scorer",
    "word_error_rate",
    "word_error_scorer",
    "word_errors",
]

publish(__name__)
