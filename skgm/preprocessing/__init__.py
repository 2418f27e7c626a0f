"""Transformers from sequences to sequences, and ways in from other layouts."""

from .._base import publish
from ._channels import from_channels_first, to_channels_first
from ._deltas import DeltaFeatures
from ._framewise import Framewise
from ._long import LongTable, to_long
from ._mfcc import MFCC
from ._normalizer import MeanVarianceNormalizer
from ._splice import SpliceFrames
from ._split import split_sequences

__all__ = [
    "MFCC",
    "DeltaFeatures",
    "Framewise",
    "LongTable",
    "MeanVarianceNormalizer",
    "SpliceFrames",
    "from_channels_first",
    "split_sequences",
    "to_channels_first",
    "to_long",
]

publish(__name__)
