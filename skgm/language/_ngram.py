"""The n-gram language model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data import Array, check_choice, check_integer, check_real
from ._automaton import Automaton
from ._base import BaseLanguageModel
from ._ngram_smoothing import deleted_interpolation, katz, kneser_ney
from ._ngram_table import MAX_ORDER, BackoffTable, index_ngrams
from ._vocabulary import Corpus, code_words

_SMOOTHERS = {
    "kneser-ney": kneser_ney,
    "katz": katz,
    "deleted-interpolation": deleted_interpolation,
}
# What ARPA files write for log 0.
LOG_ZERO = -99 * np.log(10)


class NGramModel(BaseLanguageModel):
    """A language model in which each word depends on the `order - 1` before it.

    Parameters
    ----------
    order : int, default=3
        From 1 to 32.
    smoothing : {"kneser-ney", "katz", "deleted-interpolation"}, default="kneser-ney"
        Interpolated, modified Kneser-Ney; back-off with Good-Turing discounts; or a
        mixture of all orders, whose weights depend on the history and are found by EM.
    vocabulary : collection of tokens, default=None
        None takes the words of the training data, and "<unk>", which stands for every
        other word. In a vocabulary without "<unk>", any other word is an error.
    singleton_share : float, default=0.5
        The share, below 1, of their unigram probability that words seen once give up to
        the words never seen, such as "<unk>".

    Attributes
    ----------
    vocabulary_ : object ndarray of shape (n_tokens,)
        The words, then "<unk>" if there is one, then the end of a sentence, "</s>".
    ngram_keys_ : list of `order` sorted integer ndarrays
        An n-gram's key is `suffix * (n_tokens + 1) + word`. `word` is the place of its
        first word in `vocabulary_`, or n_tokens for the start of a sentence, and
        `suffix` is the place of the rest among the keys of the order below.
    counts_, log_probabilities_ : lists of `order` ndarrays
        One value a key. A model read from a file has no counts.
    log_backoffs_ : list of `order - 1` ndarrays
    discounts_ : ndarray of shape (order, 3) for Kneser-Ney, or (order, 6) for Katz
        What is taken from counts of 1, 2, ...; the last is for all larger ones.
    interpolation_weights_ : ndarray of shape (order - 1, 16, 12)
        For deleted interpolation: the weight of each order from 2 up against all those
        below, by log2 of a history's count and 3 log2 of its count for each follower.
    history_ : ndarray
        For deleted interpolation: EM's objective for a token, at each iteration.

    See Also
    --------
    ClassNGramModel : N-grams of word classes.
    skgm.io.read_arpa, skgm.io.write_arpa : Read and write ARPA files.

    Notes
    -----
    Kneser-Ney is the modified form of Chen and Goodman (1998). Each order has three
    discounts, for counts of 1, 2 and more. Lower orders count the distinct words that
    precede an n-gram, and the lowest is mixed with the uniform distribution. Where an
    order's counts of counts give no valid discounts, as is usual for DNA and tiny
    corpora, they are 0.5, 1 and 1.5.

    Katz takes Good-Turing discounts from counts up to 5. That limit falls until all are
    valid; if none will do, the discount is 0.5 for every count. A history that frees no
    mass gets one count more.

    Deleted interpolation has a hidden switch that picks the order of each word (Bilmes,
    figure 13). Histories share a weight if they have about the same count and the same
    mean count for each distinct follower. EM fits the weights to predict each training
    token with that token deleted from the counts, so no data are set aside. Repeated
    passages therefore make it trust long histories too much: remove duplicates first.

    Words seen once give their share in equal parts to the entries of the vocabulary
    that were never seen. So if the text holds `"<unk>"` itself, that is counted like
    any word and the rule does nothing. With no singletons, Katz and deleted
    interpolation give the unseen entries half a count.

    `None` or NaN is a missing token. It is not counted or scored, and the words after
    it see a gap: they back off to the words since, unless training had such gaps to
    learn from. This is cheaper than summing over its values, and not the same. ARPA
    files show a gap as `"</s>"`.

    Fitting sorts the tokens once for each order. A model keeps up to 32 bytes for each
    distinct n-gram, and scoring a token takes up to two binary searches an order. The
    corpus must fit in memory, and there is no pruning.

    References
    ----------
    .. [1] S. F. Chen and J. Goodman, "An empirical study of smoothing techniques for
       language modeling", ACL, 1996.

    Examples
    --------
    >>> from skgm.language import NGramModel
    >>> text = ["the cat sat", "the cat ran", "a dog sat"]
    >>> model = NGramModel(2).fit([line.split() for line in text])
    >>> model.vocabulary_[model.next_word_proba([["the"]]).argmax()]
    'cat'
    >>> model.perplexity([["the", "emu", "sat"]]) < 10
    True
    """

    counts_: list[Array]
    ngram_keys_: list[Array]
    log_probabilities_: list[Array]
    log_backoffs_: list[Array]

    def __init__(
        self,
        order: int = 3,
        *,
        smoothing: str = "kneser-ney",
        vocabulary: Any = None,
        singleton_share: float = 0.5,
    ) -> None:
        self.order = order
        self.smoothing = smoothing
        self.vocabulary = vocabulary
        self.singleton_share = singleton_share

    def _fit(self, corpus: Corpus) -> None:
        fit_ngrams(self, corpus)

    def _history_length(self) -> int:
        return backoff_table(self).history_length

    def _log_probabilities(self, histories: Array, words: Array) -> Array:
        return backoff_table(self).log_probabilities(histories, words)

    def _block_masses(self, blocks: Array, n_draws: int) -> Callable[[Array], Array]:
        return backoff_table(self).block_masses(blocks, n_draws)

    def _automaton(self, words: Sequence[Any]) -> Automaton:
        return backoff_table(self).automaton(code_words(self.vocabulary_, words))


def fit_ngrams(model: NGramModel, corpus: Corpus) -> NGramModel:
    """Fit a model to sentences that are already coded."""
    smooth = _SMOOTHERS[check_choice(model.smoothing, "smoothing", _SMOOTHERS)]
    fraction = check_real(model.singleton_share, "singleton_share")
    if fraction >= 1:
        raise ValueError(f"singleton_share must be below 1, not {fraction}.")
    keys, model.counts_ = count_ngrams(corpus, model.order)
    probabilities, backoffs, attributes = smooth(keys, model.counts_, fraction)
    for name in ("discounts_", "interpolation_weights_", "history_"):
        model.__dict__.pop(name, None)
    model.__dict__.update(attributes)
    table = BackoffTable(keys, _logs(probabilities), _logs(backoffs))
    return _with_table(model, corpus.vocabulary, table)


def model_of_table(vocabulary: Array, table: BackoffTable) -> NGramModel:
    return _with_table(NGramModel(len(table.keys)), vocabulary, table)


def _with_table(model: NGramModel, words: Array, table: BackoffTable) -> NGramModel:
    model.vocabulary_ = words
    model.ngram_keys_, model.log_probabilities_, model.log_backoffs_ = table
    return model


def backoff_table(model: NGramModel) -> BackoffTable:
    if not hasattr(model, "ngram_keys_"):
        check_is_fitted(model)
    return BackoffTable(
        model.ngram_keys_, model.log_probabilities_, model.log_backoffs_
    )


def count_ngrams(corpus: Corpus, order: int) -> tuple[list[Array], list[Array]]:
    """Check `order`, and give the keys and the weighted counts of each level."""
    check_integer(order, "order", maximum=MAX_ORDER)
    start, firsts = len(corpus.vocabulary), corpus.offsets[:-1]
    used = np.repeat(
        corpus.weights[corpus.offsets[1:] - 1] > 0, np.diff(corpus.offsets) + 1
    )
    words = np.insert(corpus.words, firsts, start)[used]
    positions = np.insert(corpus.positions + 1, firsts, 0)[used]
    weights = np.insert(corpus.weights, firsts, 0)[used]
    all_keys, counts = [], []
    for keys, ends, places in index_ngrams(words, positions, order, start + 1):
        all_keys.append(keys)
        counts.append(np.bincount(places, weights[ends], len(keys)).astype(np.float64))
    return all_keys, counts


def _logs(levels: list[Array]) -> list[Array]:
    return [np.log(p, np.full(len(p), LOG_ZERO), where=p > 0) for p in levels]
