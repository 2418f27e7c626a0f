"""Classifiers and transforms built from class-conditional densities."""

from .._base import publish
from ._generative import GenerativeClassifier

__all__ = ["GenerativeClassifier"]

publish(__name__)
