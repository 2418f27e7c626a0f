"""Language models and pronunciations."""

from .._base import publish
from ._ngram import NGramModel

__all__ = ["NGramModel"]

publish(__name__)
