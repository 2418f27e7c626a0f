"""A language model or a lexicon that is set after `fit`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from . import _inputs as inputs
from ._units import Units
from ._word_network import WordNetwork

_WATCHED = ("language_model", "lexicon", "vocabulary")


class ChangesMixin:
    """Decode with the words and the language model that were set last.

    Setting one only notes it in `changed_`. Any refusal waits until it is used, since
    a new `fit` may come first.
    """

    changed_: tuple[str, ...] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _WATCHED and "lexicon_" in vars(self):
            if value is not getattr(self, name):
                self._note(name)
            elif name == "lexicon" and value is not None:
                self._note("entries")  # The same dict may have been edited.
        super().__setattr__(name, value)

    def _note(self, name: str) -> None:
        self.changed_ = tuple(sorted({*self.changed_, name}))

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A new language model or lexicon needs no new `fit`.

        Parameters
        ----------
        **params

        Returns
        -------
        self
        """
        before = self.get_params()  # type: ignore[attr-defined]
        super().set_params(**params)  # type: ignore[misc]
        for key, value in params.items():
            name, _, inner = key.partition("__")
            watched = inner and name in _WATCHED and "lexicon_" in vars(self)
            if watched and value is not before.get(key):
                self._note(name)
        return self


def current_language(recognizer: Any) -> Any:
    if "language_model" not in recognizer.changed_:
        return recognizer.language_model_
    model = recognizer.language_model
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    if hasattr(model, "fit"):
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise NotFittedError(
                "language_model has changed since fit, and is not fitted. Fit it "
                "to text before setting it, or fit the Recognizer again."
            ) from None
    return model


def _current_lexicon(recognizer: Any) -> dict[Any, Any]:
    changed = set(recognizer.changed_)
    if not isinstance(recognizer.language_model, WordNetwork):
        changed.discard("language_model")
    if not changed:
        return recognizer.lexicon_
    everything = (
        isinstance(recognizer.vocabulary, str) and recognizer.vocabulary == "lexicon"
    )
    if "vocabulary" in changed and not everything:
        raise ValueError(
            'vocabulary has changed since fit, and only "lexicon" can take effect '
            "now. Set a lexicon of the words that you want, or fit again."
        )
    known = (
        recognizer.lexicon_
        if recognizer.lexicon is None
        else inputs.listed_words(recognizer.lexicon)
    )
    needed = list(recognizer.lexicon_)
    if isinstance(recognizer.language_model, WordNetwork):
        needed += list(recognizer.language_model.words)
    words = inputs.choose_vocabulary(
        recognizer.vocabulary,
        recognizer.lexicon,
        [word for word in needed if word in known],
    )
    if not words:
        raise ValueError("The new lexicon leaves no word to recognise.")
    entries = inputs.pronounce(recognizer.lexicon, words)
    for word, variants in entries.items():
        # A plain list of the same variants says nothing against what fit learned.
        learnt = recognizer.lexicon_.get(word, {})
        if learnt.keys() == variants.keys() and len(set(variants.values())) == 1:
            entries[word] = learnt
    if "lexicon" in changed:
        inputs.check_trained(entries, recognizer.states_)
    return inputs.keep_trained(entries, recognizer.states_)


def units_of(recognizer: Any) -> Units:
    """Return the fitted units, with the words that were set last."""
    check_is_fitted(recognizer)
    units = Units(*(getattr(recognizer, f"{name}_") for name in Units.__match_args__))
    return replace(units, lexicon=_current_lexicon(recognizer))
