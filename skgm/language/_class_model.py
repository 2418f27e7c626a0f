"""An n-gram model of word classes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import AnyKeysMixin, warn_not_converged
from .._data import Array, check_integer, check_real, ragged
from ._automaton import Automaton
from ._base import MAX_ARCS, BaseLanguageModel, tabulate
from ._class_exchange import find_classes
from ._ngram import NGramModel, backoff_table, fit_ngrams
from ._vocabulary import END, Corpus, code_words


class ClassNGramModel(AnyKeysMixin, BaseLanguageModel):
    """A language model in which classes form an n-gram chain, and each emits a word.

    A word that has a class scores p(class | earlier classes) p(word | class). Words
    never seen, such as "<unk>", may come from any class that has words seen only once.

    Parameters
    ----------
    order : int, default=3
        The order of the n-gram model of classes.
    n_classes : int, default=100
        How many classes exchange clustering finds: at most 4000, and no more than
        there are words. It has no say if `classes` is given.
    classes : dict, default=None
        The class label of each word. A training word that it lacks is a class of its
        own. A word of `vocabulary` that it lists and training lacks counts as half an
        occurrence in its class.
    smoothing : str, default="kneser-ney"
        That of the classes' model, as in `NGramModel`.
    vocabulary : collection of tokens, default=None
        None takes the words of the training data, and "<unk>", which stands for every
        other word. In a vocabulary without "<unk>", any other word is an error.
    singleton_share : float, default=0.5
        The share, between 0 and 1, of their probability in their class that words seen
        once give up to the words never seen.
    max_iter : int, default=50
        The most passes of exchange clustering over the words.
    tol : float, default=1e-3
        Clustering stops once a pass gains less than this for each token.

    Attributes
    ----------
    vocabulary_ : object ndarray of shape (n_tokens,)
    word_classes_ : ndarray of shape (n_tokens,)
        The class of each token; the end of a sentence has the last one to itself. A
        word with no class has here the one that stands for it in histories.
    emissionprob_ : ndarray of shape (n_tokens,)
        p(word | its class), and 0 for a word with no class.
    unseenprob_ : ndarray of shape (n_classes + 1,)
        What each class leaves to the words with no class, which share it equally.
    class_model_ : NGramModel
        Its words are the numbers of the classes.
    history_ : ndarray of shape (n_iter_,)
        The log likelihood of the unsmoothed class bigram after each pass.
    n_iter_ : int
        0 if the classes were given.
    converged_ : bool

    See Also
    --------
    InterpolatedLanguageModel : Averages this with an `NGramModel` of words.

    Notes
    -----
    In exchange clustering, the commonest words start alone and the rest together. Each
    word in turn then moves to the class that most raises the likelihood of a class
    bigram. No step is random, and the result is a local optimum. A pass costs at most
    `n_classes` logarithms for each side of each distinct bigram.

    An unknown word is likeliest where a class of rare words is expected. In later
    histories it takes the class that emits the most unknown words, which keeps
    histories finite. If no word is a singleton, the unseen words share half a count. If
    `<unk>` occurs in training, it is an ordinary word.

    References
    ----------
    .. [1] P. F. Brown and others, "Class-based n-gram models of natural language",
       Computational Linguistics, 18(4), 1992.

    Examples
    --------
    >>> from skgm.language import ClassNGramModel
    >>> text = ["the cat sat", "a dog ran", "the dog sat", "a cat ran"]
    >>> model = ClassNGramModel(2, n_classes=3).fit([line.split() for line in text])
    >>> found = dict(zip(model.vocabulary_, model.word_classes_.tolist()))
    >>> found["cat"] == found["dog"] != found["sat"]
    True
    """

    def __init__(
        self,
        order: int = 3,
        *,
        n_classes: int = 100,
        classes: Mapping[Any, Any] | None = None,
        smoothing: str = "kneser-ney",
        vocabulary: Any = None,
        singleton_share: float = 0.5,
        max_iter: int = 50,
        tol: float = 1e-3,
    ) -> None:
        self.order = order
        self.n_classes = n_classes
        self.classes = classes
        self.smoothing = smoothing
        self.vocabulary = vocabulary
        self.singleton_share = singleton_share
        self.max_iter = max_iter
        self.tol = tol

    def _fit(self, corpus: Corpus) -> None:
        n_classes = check_integer(self.n_classes, "n_classes")
        max_iter = check_integer(self.max_iter, "max_iter")
        tol = check_real(self.tol, "tol")
        fraction = check_real(self.singleton_share, "singleton_share", positive=True)
        if fraction >= 1:
            raise ValueError(f"singleton_share must be below 1, not {fraction}.")
        counts = np.bincount(corpus.words, corpus.weights, len(self.vocabulary_))[:-1]
        history: list[float] = []
        if self.classes is None:
            classes, history, converged = find_classes(corpus, n_classes, max_iter, tol)
        else:
            classes, converged = self._given_classes(counts), True
        self.history_, self.n_iter_ = np.array(history), len(history)
        self.converged_ = converged
        if (classes < 0).all():  # Every sentence is empty.
            classes[:] = 0
        emissions, unseen = _emissions(classes, counts, fraction)
        size = len(unseen)
        self.emissionprob_ = np.append(emissions, 1.0)
        self.unseenprob_ = np.append(unseen, 0.0)
        # A word with no class is read as the class that most often emits such words.
        totals = np.bincount(classes + 1, counts, size + 1)[1:]
        likeliest = np.argmax(np.append((unseen * totals).round(9), 0))
        self.word_classes_ = np.append(np.where(classes < 0, likeliest, classes), size)

        coded = corpus._replace(
            words=self.word_classes_[corpus.words],
            vocabulary=ragged([*range(size), END]),
        )
        model = NGramModel(self.order, smoothing=self.smoothing)
        self.class_model_ = fit_ngrams(model, coded)
        if not converged and tol > 0:
            warn_not_converged(self, "token")

    def _given_classes(self, counts: Array) -> Array:
        """Number the classes in the vocabulary's order; -1 is no class."""
        if not isinstance(self.classes, Mapping):
            raise TypeError(
                "classes must be None or a dict from words to labels, not "
                f"{type(self.classes).__name__}."
            )
        words = self.vocabulary_[:-1]
        if self.classes and not any(word in self.classes for word in words):
            raise ValueError(
                "No key of classes is in the vocabulary. It must map words to labels."
            )
        numbers: dict[Any, int] = {}
        classes = np.full(len(words), -1)
        for code, word in enumerate(words):
            if word in self.classes or counts[code]:
                label = self.classes.get(word, object())
                try:
                    classes[code] = numbers.setdefault(label, len(numbers))
                except TypeError:
                    raise TypeError(
                        f"classes must give {word!r} one label, not {label!r}."
                    ) from None
        return classes

    def _history_length(self) -> int:
        return backoff_table(self.class_model_).history_length

    def _log_probabilities(self, histories: Array, words: Array) -> Array:
        classes = np.append(self.word_classes_, len(self.unseenprob_))  # With START.
        histories, emissions = classes[histories], self.emissionprob_[words]
        of_classes = backoff_table(self.class_model_).log_probabilities
        scores = of_classes(histories, classes[words])
        unseen = emissions == 0
        scores[~unseen] += np.log(emissions[~unseen])
        if unseen.any():
            sources = np.flatnonzero(self.unseenprob_)
            each = self.unseenprob_[sources] / np.sum(self.emissionprob_ == 0)
            rows, inverse = np.unique(histories[unseen], axis=0, return_inverse=True)
            step = max(2**20 // len(sources), 1)
            sums = [
                np.exp(tabulate(of_classes, part, sources)) @ each
                for part in np.split(rows, range(step, len(rows), step))
            ]
            scores[unseen] = np.log(np.concatenate(sums))[inverse.ravel()]
        return scores

    def _block_masses(self, blocks: Array, n_draws: int) -> Callable[[Array], Array]:
        n_classes, unseen = len(self.unseenprob_), self.emissionprob_ == 0
        emitted = np.zeros((n_classes, blocks.max() + 1))
        np.add.at(emitted, (self.word_classes_, blocks), self.emissionprob_)
        spread = np.bincount(blocks, unseen) / max(unseen.sum(), 1)
        emitted += np.outer(self.unseenprob_, spread)
        classes = np.append(self.word_classes_, n_classes)
        chain = backoff_table(self.class_model_)
        by_class = chain.block_masses(np.arange(n_classes), n_draws)
        return lambda rows: by_class(classes[rows]) @ emitted

    def _automaton(self, words: Sequence[Any]) -> Automaton:
        """Expand the histories of one word a class, and copy its arcs to the others."""
        check_is_fitted(self)
        codes = code_words(self.vocabulary_, words)
        emissions = self.emissionprob_[codes]
        groups = np.where(emissions > 0, self.word_classes_[codes], -1)
        _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
        n_states = sum(len(firsts) ** k for k in range(self._history_length() + 1))
        if n_states * len(codes) > MAX_ARCS:
            raise ValueError(
                f"A search over {len(codes)} words in {len(firsts)} classes needs "
                f"{n_states * len(codes):,} arcs, and the limit is {MAX_ARCS:,}. "
                "Lower the order or n_classes of the ClassNGramModel."
            )
        small = super()._automaton(self.vocabulary_[codes[firsts]].tolist())
        logs = np.log(np.where(emissions > 0, emissions, 1))
        scores = small.arc_scores.reshape(n_states, -1)[:, groups]
        return small._replace(
            offsets=np.arange(n_states + 1) * len(codes),
            arc_words=np.tile(np.arange(len(codes)), n_states),
            arc_targets=small.arc_targets.reshape(n_states, -1)[:, groups].ravel(),
            arc_scores=(scores + logs - logs[firsts][groups]).ravel(),
        )


def _emissions(classes: Array, counts: Array, fraction: float) -> tuple[Array, Array]:
    """Give p(word | its class) and p(a word of no class | class).

    This is equation 3.3 of Bilmes, within each class.
    """
    member = classes >= 0
    own, masses = classes[member], np.where(counts > 0, counts, 0.5)[member]
    reserves = np.zeros(classes.max(initial=-1) + 1)
    if not member.all():
        taken = fraction * (counts * np.clip(2 - counts, 0, 1))[member]
        masses, reserves = masses - taken, np.bincount(own, taken)
        if not reserves.any():  # With no singletons, the classes share half a count.
            reserves = 0.5 * np.bincount(own, masses) / masses.sum()
    totals = np.bincount(own, masses) + reserves
    emissions = np.zeros(len(classes))
    emissions[member] = masses / totals[own]
    return emissions, reserves / totals
