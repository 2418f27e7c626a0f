"""Data sets of sequences."""

from .._base import publish
from ._loaders import load_japanese_vowels, load_sequences

__all__ = ["load_japanese_vowels", "load_sequences"]

publish(__name__)
