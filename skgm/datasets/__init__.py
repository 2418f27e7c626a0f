"""Data sets of sequences."""

from .._base import publish
from ._connected import join_sequences
from ._fsdd import load_fsdd
from ._loaders import load_japanese_vowels, load_sequences
from ._nile import load_nile

__all__ = [
    "join_sequences",
    "load_fsdd",
    "load_japanese_vowels",
    "load_nile",
    "load_sequences",
]

publish(__name__)
