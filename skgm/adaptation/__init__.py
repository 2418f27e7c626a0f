"""Fitting a trained model to a new speaker, writer or sensor."""

from .._base import publish
from ._adapt import adapt

__all__ = ["adapt"]

publish(__name__)
