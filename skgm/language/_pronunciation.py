"""Probabilities of the ways in which words are said."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from itertools import chain, compress, islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import AnyKeysMixin, atomic, mean_score
from .._data import Array, check_integer, check_real, check_weights, make_rng, ragged
from .._training import deal_folds
from ._edit import token_lists
from ._pronunciation_edits import Edits, Pairs
from ._pronunciation_lexicon import (
    Phones,
    ShortReprMixin,
    as_phones,
    check_words,
    entry_of,
)
from ._pronunciation_search import WordChain

_MAX_PHONES = 500
_MAX_CONTEXT = 10
_ENOUGH_HELD_OUT = 5000


class PronunciationModel(ShortReprMixin, AnyKeysMixin, BaseEstimator):
    """The probability of a string of phones, given a word.

    A word picks one of its base forms in the lexicon, and each phone of that is then
    kept, replaced or deleted, perhaps after insertions. One decision tree for each
    phone predicts those edits from its neighbours, so they carry over to words that
    were never observed. A word's own observations are counted on top.

    Parameters
    ----------
    lexicon : dict, default=None
        Maps each word to a list of pronunciations, or to a dict from pronunciations
        to probabilities, as `skgm.io.read_lexicon` gives. A pronunciation is a list
        or tuple of phone names, or text with spaces. None takes each word's commonest
        observation as its base form.
    context : int or None, default=2
        The neighbours on each side that the trees may ask about, 10 at most. 0 learns
        edits without context. None learns none, so that only listed and observed
        variants are possible.
    phone_classes : dict of str to list of str, default=None
        Named sets of phones, such as vowels, to ask about beside single phones.
    min_gain : float, default=8.0
        The log likelihood that a split must gain.
    smoothing : float or "auto", default="auto"
        The imagined edits that pull each node towards its parent. "auto" chooses it
        by cross-validation over words.
    prior_count : float or "auto", default="auto"
        The observations of a word that weigh as much as its base forms and their
        edits. "auto" estimates it from how far words stray from those.

    Attributes
    ----------
    lexicon_ : dict of word to dict of tuple to float
        The base forms, with probabilities that sum to 1.
    counts_ : dict of word to dict of tuple to float
        The observations.
    context_, phone_classes_, smoothing_, prior_count_
        The settings in use.
    phones_ : ndarray of shape (n_phones,)
    edits_ : ndarray of shape (n_edits,)
        The names of the edits.
    edit_probabilities_ : ndarray of shape (n_phones + 1, 2, n_edits)
        Without context: for each phone and the word's end, before and after an
        insertion. It and `edits_` are None if no edits were learned.
    trees_ : dict of str to dict of ndarray
        For each phone whose context matters; "" is the word's end. Node 0 is the root.
        "questions" (n_nodes,) index `questions_`, and are negative at leaves.
        "children" (n_nodes, 2) follow a no and a yes. "counts" (n_nodes, n_seen) are
        of the "edits" (n_seen,), which index `edits_`.
    questions_ : ndarray of shape (n_questions,)
        What the trees may ask.

    See Also
    --------
    skgm.recognition.Recognizer : Takes a lexicon with variants.

    Notes
    -----
    Each phone of a base form b is kept, replaced or deleted. Any number of insertions
    may come before it, and before the word's end. T(s | b) sums over all chains of
    edits that give the surface form s. With c for observed counts and a for
    `prior_count`, P(s | word) is ``(c(word, s) + a sum_b P(b | word) T(s | b)) /
    (c(word) + a)``.

    Five rounds of EM align base forms with observations, without context. One tree for
    each phone is then grown on the expected edits. It predicts the first edit at that
    phone; an edit that follows an insertion depends on the phone alone. A node with
    counts n has the probabilities (n + `smoothing` x its parent's) / (sum n +
    `smoothing`), so every string of phones is possible. Three-fold cross-validation
    over words chooses `smoothing`, and the Dirichlet-multinomial evidence chooses a.
    `variants` is an A* search over prefixes. It is exact: it ranks strings, not
    alignments.

    Scoring a pair costs the product of their lengths. Fitting is about linear in the
    distinct observations, and listing a word's variants takes milliseconds. Edits are
    learned for up to 500 phones, in pronunciations of up to 200. A search for variants
    stops with an error after 20,000 prefixes. Context stops at the word's edge, and the
    trees see only the base form, not earlier edits. Probabilities sum to 1 over strings
    of known phones. An unknown phone is scored like one that was never seen in an edit.
    With no edits learned, a form neither listed nor observed scores `-inf`.

    References
    ----------
    .. [1] M. D. Riley, "A statistical model for generating pronunciation networks",
       ICASSP, 1991.

    Examples
    --------
    >>> from skgm.language import PronunciationModel
    >>> lexicon = {"city": ["s ih t iy"], "tea": ["t iy"], "pity": ["p ih t iy"]}
    >>> model = PronunciationModel(lexicon)
    >>> model = model.fit(["city", "tea"] * 20, ["s ih dx iy", "t iy"] * 20)
    >>> model.predict(["pity"])[0]
    ('p', 'ih', 'dx', 'iy')
    """

    def __init__(
        self,
        lexicon: Mapping[Any, Any] | None = None,
        *,
        context: int | None = 2,
        phone_classes: Mapping[str, Collection[str]] | None = None,
        min_gain: float = 8.0,
        smoothing: float | str = "auto",
        prior_count: float | str = "auto",
    ):
        self.lexicon = lexicon
        self.context = context
        self.phone_classes = phone_classes
        self.min_gain = min_gain
        self.smoothing = smoothing
        self.prior_count = prior_count

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags

    def keys(self) -> Collection[Any]:
        """Return the words, as a plain lexicon does."""
        return getattr(self, "lexicon_", self.lexicon or {}).keys()

    def __contains__(self, word: Any) -> bool:
        return word in self.keys()

    def __len__(self) -> int:
        return len(self.keys())

    @atomic
    def fit(
        self, X: Any = None, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from observed pronunciations or, with none, take the lexicon as it is.

        Parameters
        ----------
        X : n_samples words, default=None
        y : n_samples pronunciations, default=None
        sample_weight : array-like of shape (n_samples,), default=None
            How often each was observed.

        Returns
        -------
        self
        """
        self._check_parameters()
        tally: Counter[tuple[Hashable, Phones]] = Counter()
        if X is not None or y is not None or sample_weight is not None:
            observed = _observations(X, y)
            weights = check_weights(sample_weight, len(observed))
            for observation, weight in zip(observed, weights.tolist()):
                tally[observation] += weight
        # A fixed order makes rounding, and so ties in the trees, repeatable.
        observed = sorted(+tally, key=repr)
        weights = np.array([tally[observation] for observation in observed])
        self.counts_: dict[Any, dict[Phones, float]] = {}
        for word, form in observed:
            self.counts_.setdefault(word, {})[form] = tally[word, form]
        lexicon = self.lexicon
        if lexicon is None:
            lexicon = {w: [max(c, key=c.__getitem__)] for w, c in self.counts_.items()}
        if not lexicon:
            raise ValueError("There is no word: give a lexicon, or observations.")
        self.lexicon_ = {word: entry_of(lexicon, word) for word in lexicon}
        check_words(self.lexicon_, self.counts_)
        forms = chain(*self.lexicon_.values(), *self.counts_.values())
        self.phones_ = np.array(sorted(set(chain.from_iterable(forms))), object)
        self._fit_edits(observed, weights)
        self.prior_count_ = (
            self._estimate_prior_count(observed, weights)
            if isinstance(self.prior_count, str)
            else float(self.prior_count)
        )
        return self

    def score_samples(self, X: Any, y: Any) -> Array:
        """Compute the log probability of each pronunciation, given its word.

        Parameters
        ----------
        X : n_samples words
        y : n_samples pronunciations
            A phone outside `phones_` costs as much as one never seen in an edit.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        observed = _observations(X, y)
        check_words(self.lexicon_, (word for word, _ in observed))
        totals = {w: sum(self.counts_.get(w, {}).values()) for w, _ in set(observed)}
        counts = [self.counts_.get(word, {}).get(form, 0) for word, form in observed]
        prior = np.log(self.prior_count_) + self._score_by_rule(observed)
        sizes = np.array([totals[word] for word, _ in observed]) + self.prior_count_
        with np.errstate(divide="ignore"):
            return np.logaddexp(np.log(counts), prior) - np.log(sizes)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute the weighted mean of `score_samples`."""
        return mean_score(self.score_samples(X, y), sample_weight)

    def variants(self, word: Any, n_best: int = 5) -> list[tuple[Phones, float]]:
        """List a word's likeliest pronunciations.

        Parameters
        ----------
        word : str
        n_best : int, default=5

        Returns
        -------
        list of (tuple of str, float)
            At most `n_best` pronunciations with their probabilities, best first.
        """
        check_is_fitted(self)
        check_integer(n_best, "n_best")
        return list(self._candidates(word, n_best).items())[:n_best]

    def predict(self, X: Any) -> Array:
        """Return the likeliest pronunciation of each word, as an array of tuples."""
        words = _words(X)
        best = {word: self.variants(word, 1)[0][0] for word in dict.fromkeys(words)}
        return ragged([best[word] for word in words])

    def sample(self, X: Any, random_state: Any = None) -> Array:
        """Draw a pronunciation of each word, and return an array of tuples."""
        check_is_fitted(self)
        words, rng, edits = _words(X), make_rng(random_state), self._edits()
        check_words(self.lexicon_, words)
        draws = {}
        for word, size in Counter(words).items():
            entry, counts = self.lexicon_[word], self.counts_.get(word, {})
            weights = np.array([*counts.values(), self.prior_count_])
            picks = rng.choice(len(weights), size, p=weights / weights.sum())
            if edits:
                fresh = WordChain(edits, word, entry).sample(size, rng)
            else:
                bases, priors = list(entry), list(entry.values())
                fresh = [bases[i] for i in rng.choice(len(bases), size, p=priors)]
            seen = list(counts)
            draws[word] = [
                seen[i] if i < len(seen) else f for i, f in zip(picks, fresh)
            ]
        return ragged([draws[word].pop() for word in words])

    def to_lexicon(
        self, words: Any = None, *, n_best: int = 5, min_ratio: float = 0.05
    ) -> dict[Any, dict[Phones, float]]:
        """Make a finite lexicon, for a recogniser or `skgm.io.write_lexicon`.

        Parameters
        ----------
        words : list of words, default=None
            None takes them all.
        n_best : int, default=5
        min_ratio : float, default=0.05
            A word keeps its base forms, and those of its `n_best` variants that are
            not empty and at least `min_ratio` times as likely as the best.

        Returns
        -------
        dict of word to dict of tuple to float
            Each word's probabilities are scaled to sum to 1.
        """
        check_is_fitted(self)
        check_integer(n_best, "n_best")
        check_real(min_ratio, "min_ratio", maximum=1)
        result = {}
        for word in self.lexicon_ if words is None else _words(words):
            found = self._candidates(word, n_best)
            least = min_ratio * max(found.values())
            kept = {
                form: p
                for rank, (form, p) in enumerate(found.items())
                if form in self.lexicon_[word]
                or (form and rank < n_best and p >= least)
            }
            result[word] = entry_of({word: kept}, word)
        return result

    def _check_parameters(self) -> None:
        if not isinstance(self.lexicon, Mapping | None):
            raise TypeError(
                f"lexicon must be a dict, not a {type(self.lexicon).__name__}. "
                "skgm.io.read_lexicon reads one from a file."
            )
        if self.context is not None:
            check_integer(self.context, "context", 0, maximum=_MAX_CONTEXT)
        classes = self.phone_classes
        if classes is not None and not (
            isinstance(classes, Mapping)
            and all(
                isinstance(phones, Collection) and not isinstance(phones, str)
                for phones in classes.values()
            )
        ):
            raise TypeError("phone_classes must map names to lists of phones.")
        check_real(self.min_gain, "min_gain")
        for name in ("smoothing", "prior_count"):
            if (value := getattr(self, name)) != "auto":
                check_real(value, f'{name}, if not "auto",', positive=True)

    def _fit_edits(self, observed: list[tuple[Any, Phones]], weights: Array) -> None:
        self.edit_probabilities_: Array | None = None
        self.edits_: Array | None = None
        self.trees_: dict[str, Any] = {}
        self.questions_ = np.empty(0, object)
        self.context_ = self.context or 0
        classes = {
            name: list(each) for name, each in (self.phone_classes or {}).items()
        }
        self.phone_classes_ = classes
        self.smoothing_ = 16.0 if self.smoothing == "auto" else float(self.smoothing)
        if self.context is None or not observed:
            return
        if not 0 < len(self.phones_) <= _MAX_PHONES:
            raise ValueError(
                f"There are {len(self.phones_)} phones, but edits are learned for 1 to "
                f"{_MAX_PHONES}. Pass context=None to learn only the variants."
            )
        for name, phones in classes.items():
            if set(phones).isdisjoint(self.phones_):
                raise ValueError(
                    f"No phone of phone_classes[{name!r}] is in the lexicon or in y. "
                    "Case and stress marks must agree."
                )
        edits = self._learn(observed, weights)
        if edits.trees and self.smoothing == "auto":
            self.smoothing_ = self._choose_smoothing(observed, weights)
        self.edit_probabilities_, self.trees_ = edits.table, edits.trees
        self.edits_ = np.array(edits.edit_names(), object)
        self.questions_ = np.array(edits.question_names(), object)

    def _learn(self, observed: list[tuple[Any, Phones]], weights: Array) -> Edits:
        edits = Edits(self.phones_, self.phone_classes_, self.context_, self.smoothing_)
        edits.learn(Pairs.of(self.lexicon_, observed), weights, self.min_gain)
        return edits

    def _choose_smoothing(
        self, observed: list[tuple[Any, Phones]], weights: Array
    ) -> float:
        """Hold out runs of words in sorted order, which keeps inflections together."""
        ranks = np.repeat(
            range(len(self.counts_)), list(map(len, self.counts_.values()))
        )
        runs = ranks * min(len(self.counts_), 30) // len(self.counts_)
        folds = deal_folds(runs, np.zeros_like(runs), 3)
        sizes = 4.0 ** np.arange(6)
        # With too few words to tell, this weak prior decides.
        scores = -(np.log(sizes / self.smoothing_) ** 2) / 8
        for fold in np.unique(folds[folds >= 0]):
            held = folds == fold
            edits = self._learn(list(compress(observed, ~held)), weights[~held])
            pairs = Pairs.of(self.lexicon_, list(compress(observed, held)))
            for index, size in enumerate(sizes):
                edits.smoothing = size
                scores[index] += edits.score(pairs) @ weights[held]
            if held.sum() > _ENOUGH_HELD_OUT:
                break
        return float(sizes[scores.argmax()])

    def _edits(self) -> Edits | None:
        if self.edit_probabilities_ is None:
            return None
        return Edits(
            self.phones_,
            self.phone_classes_,
            self.context_,
            self.smoothing_,
            self.edit_probabilities_,
            self.trees_,
        )

    def _score_by_rule(self, observed: list[tuple[Any, Phones]]) -> Array:
        """Return log probabilities that leave out each word's own counts."""
        if edits := self._edits():
            return edits.score(Pairs.of(self.lexicon_, observed))
        with np.errstate(divide="ignore"):
            return np.log([self.lexicon_[word].get(form, 0) for word, form in observed])

    def _estimate_prior_count(
        self, observed: list[tuple[Any, Phones]], counts: Array
    ) -> float:
        """Maximise the Dirichlet-multinomial evidence, with a weak pull towards 1."""
        if not observed:
            return 1.0
        priors = np.exp(np.maximum(self._score_by_rule(observed), -200))
        totals = np.array([sum(each.values()) for each in self.counts_.values()])

        def evidence(size: float) -> float:
            forms = gammaln(counts + size * priors) - gammaln(size * priors)
            words = gammaln(totals + size) - gammaln(size)
            return forms.sum() - words.sum() - np.log(size) ** 2 / 8

        return float(max(2 ** np.arange(-5, 15, 0.5), key=evidence))

    def _candidates(self, word: Any, n_best: int) -> dict[Phones, float]:
        """Rank the base forms, the observed forms and the rules' `n_best`."""
        check_words(self.lexicon_, [word])
        entry = self.lexicon_[word]
        forms = [*entry, *self.counts_.get(word, ())]
        if edits := self._edits():
            found = WordChain(edits, word, entry).likeliest()
            forms += [form for form, _ in islice(found, n_best)]
        forms = list(dict.fromkeys(forms))
        chances = np.exp(self.score_samples([word] * len(forms), forms))
        order = np.argsort(-chances, kind="stable")
        return {forms[i]: float(chances[i]) for i in order if chances[i] > 0}


def _words(X: Any) -> list[Any]:
    if isinstance(X, str | bytes) or not isinstance(X, Iterable):
        raise TypeError(f"X must be a list of words, not {X!r}.")
    if len(shape := getattr(X, "shape", (0,))) != 1:
        raise ValueError(f"X must be a flat list of words, but has shape {shape}.")
    words = X.tolist() if hasattr(X, "tolist") else list(X)
    for index, word in enumerate(words):
        if not isinstance(word, Hashable) or word is None or word != word:
            raise TypeError(f"X[{index}] must be one word, not {word!r}.")
    if not words:
        raise ValueError("X is empty: it holds 0 words.")
    return words


def _observations(X: Any, y: Any) -> list[tuple[Any, Phones]]:
    words, forms = _words(X), token_lists(y, "y", "phone")
    if len(words) != len(forms):
        raise ValueError(f"X has {len(words)} words, but y has {len(forms)} entries.")
    return [(word, as_phones(form, word)) for word, form in zip(words, forms)]


def variants_of(lexicon: Any, word: Any) -> list[tuple[Phones, float]]:
    """Return a word's pronunciations, with positive probabilities that sum to 1."""
    if hasattr(lexicon, "to_lexicon"):
        check_is_fitted(
            lexicon,
            msg="The lexicon is a %(name)s that is not fitted. Fit it and, since "
            "cloning forgets a fit, put it in a sklearn.frozen.FrozenEstimator.",
        )
        lexicon = lexicon.to_lexicon([word])
    elif not isinstance(lexicon, Mapping):
        raise TypeError(
            "lexicon must be a dict or a PronunciationModel, not a "
            f"{type(lexicon).__name__}. To read a file, use skgm.io.read_lexicon."
        )
    return [item for item in entry_of(lexicon, word).items() if item[1] > 0]
