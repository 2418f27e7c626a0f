"""Transformers from sequences to sequences."""

from .._base import publish
from ._deltas import DeltaFeatures
from ._framewise import Framewise
from ._normalizer import MeanVarianceNormalizer
from ._splice import SpliceFrames
from ._split import split_sequences

__all__ = [
    "DeltaFeatures",
    "Framewise",
    "MeanVarianceNormalizer",
    "SpliceFrames",
    "split_sequences",
]

publish(__name__)
