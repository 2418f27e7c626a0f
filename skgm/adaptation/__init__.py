"""Fitting a trained model to a new speaker, writer or sensor."""

from .._base import publish
from ._adapt import adapt
from ._speaker_adaptive import SpeakerAdaptiveClassifier
from ._vtln import VTLN

__all__ = ["VTLN", "SpeakerAdaptiveClassifier", "adapt"]

publish(__name__)
