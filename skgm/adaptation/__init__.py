"""Fitting a trained model to a new speaker, writer or sensor."""

from .._base import publish
from ._adapt import adapt
from ._vtln import VTLN

__all__ = ["VTLN", "adapt"]

publish(__name__)
