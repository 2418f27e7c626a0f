"""The graphical models of speech recognition as scikit-learn estimators."""

__version__ = "0.1.0"
