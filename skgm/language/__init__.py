"""Language models and pronunciations."""

from .._base import publish
from ._class_model import ClassNGramModel
from ._interpolated import InterpolatedLanguageModel
from ._maxent import MaxEntLanguageModel
from ._ngram import NGramModel
from ._pronunciation import PronunciationModel

__all__ = [
    "ClassNGramModel",
    "InterpolatedLanguageModel",
    "MaxEntLanguageModel",
    "NGramModel",
    "PronunciationModel",
]

publish(__name__)
