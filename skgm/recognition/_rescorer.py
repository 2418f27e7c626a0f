"""A second pass that settles a recogniser's commonest confusions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import SequenceInputMixin, atomic
from .._data import (
    Array,
    check_integer,
    check_real,
    group_rows,
    ragged,
    side_names,
)
from .._training import quiet
from ..kernels import AugmentedClassifier
from ._confusion import ConfusionNetwork
from ._inputs import check_fillers, check_transcripts, without
from ._pairs import (
    Pair,
    Segment,
    best_scale,
    commonest_pairs,
    log_ratios,
    rivals,
    segments_of,
)
from ._recognizer import word_accuracy
from ._search_settings import check_beam
from ._word_network import WordNetwork

# The first of equally good values wins, so the classifiers must earn their say.
_BETAS = (np.inf, 3.0, 1.0, 0.3, 0.1, 0.03, 0.0)
_COLUMN = "log_ratio"


class ConfusionPairRescorer(SequenceInputMixin, MetaEstimatorMixin, BaseEstimator):
    """Settle a recogniser's commonest confusions with two-class augmented models.

    It decodes to confusion networks. Where a slot's two likeliest words are one of
    `pairs_`, that pair's classifier chooses, from the slot's frames and posteriors.

    Parameters
    ----------
    recognizer : Recognizer
        It is cloned and fitted. One in a `FrozenEstimator` is used as it is, and then
        the data given to `fit` should be new to it.
    classifier : AugmentedClassifier, default=None
        Cloned for each pair. None is
        `AugmentedClassifier(multi_class="pairwise", deltas=0)`.
    n_pairs : int, default=10
        The most pairs. With 0 this is consensus decoding.
    beta : float, "cv" or "learn", default="cv"
        The weight with which the log ratio of the two posteriors is added to the
        classifier's margin. "cv" chooses one for all pairs, on the folds. "learn"
        makes the ratio a column of each score space, which needs pandas.
    acoustic_scale : float or "cv", default="cv"
        As in `Lattice.posteriors`. "cv" takes the power of 2, from 1 to 1/256, under
        which the folds' confusion networks make the transcripts likeliest.
    lattice_beam : float, default=200.0
        As in `Recognizer.predict_lattices`.
    min_examples : int, default=20
        The fewest examples that each word of a pair needs.
    cv : int or splitter, default=5
        The folds in which the training data is decoded. A number means `GroupKFold`
        if there are several speakers, with at most one fold each, or else `KFold`.

    Attributes
    ----------
    recognizer_ : Recognizer
        Fitted to all the data.
    pairs_ : list of (word, word)
        Commonest first. It is empty if the folds show no confusion.
    pair_errors_ : ndarray of shape (n_pairs,)
        How often the folds put the wrong word of each pair just above the right one.
    classifiers_ : list of AugmentedClassifier
        Their classes are 0 and 1, for a pair's first and second word.
    beta_ : ndarray of shape (n_pairs,)
        Infinite if the folds were best left alone. Then no word is changed.
    acoustic_scale_ : float
    n_features_in_ : int

    See Also
    --------
    ConfusionNetwork : Shows which words are rivals.
    skgm.kernels.AugmentedClassifier : Decides between them.

    Notes
    -----
    The transcripts are aligned with the slots of each fold's confusion networks, and
    pairs are ranked by how often a slot's second word was the right one. A pair's
    classifier learns from every slot in which either word was said, since a small
    corpus has too few contested ones. Both posteriors are raised by 0.0001 to keep
    their log ratio finite.

    Only substitutions are corrected. A slot in which a word competes with no word is
    left alone. The classifier sees the slot's span, which is a mean over its arcs, and
    not the word's own. Under a word network, a fold that would lack a word trains on
    one utterance of it, which it then does not decode. `fit` takes no sample weights.

    References
    ----------
    .. [1] M. Gales and M. Layton, "Augmented statistical models for speech
       recognition", Trajectory Models for Speech Processing Workshop, 2005.
    .. [2] L. Mangu, E. Brill and A. Stolcke, "Finding consensus in speech recognition:
       Word error minimization and other applications of confusion networks", Computer
       Speech and Language 14(4), 2000.

    Examples
    --------
    One state cannot tell a rise from a fall, but the pair's classifier can:

    >>> import numpy as np
    >>> from skgm.recognition import ConfusionPairRescorer, Recognizer
    >>> rng = np.random.default_rng(0)
    >>> tunes = {"up": [0, 2], "down": [2, 0], "high": [9, 9]}
    >>> y = [["high", word, "high"] for word in ["up", "down"] * 30]
    >>> X = [rng.normal(np.repeat([tunes[w] for w in s], 6), 0.3) for s in y]
    >>> model = ConfusionPairRescorer(Recognizer(1, silence=False), cv=3)
    >>> model.fit(X[:48], y[:48]).pairs_
    [('down', 'up')]
    >>> model.recognizer_.score(X[48:], y[48:]) < model.score(X[48:], y[48:]) == 1
    True
    """

    def __init__(
        self,
        recognizer: Any,
        classifier: Any = None,
        *,
        n_pairs: int = 10,
        beta: float | str = "cv",
        acoustic_scale: float | str = "cv",
        lattice_beam: float = 200.0,
        min_examples: int = 20,
        cv: Any = 5,
    ) -> None:
        self.recognizer = recognizer
        self.classifier = classifier
        self.n_pairs = n_pairs
        self.beta = beta
        self.acoustic_scale = acoustic_scale
        self.lattice_beam = lattice_beam
        self.min_examples = min_examples
        self.cv = cv

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @atomic
    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Decode the data in folds, and train a classifier for each common confusion.

        Parameters
        ----------
        X : n_samples sequences
            Or a DataFrame with them in a column "frames", and perhaps one "speaker".
        y : n_samples lists of words
        groups : array-like of shape (n_samples,), default=None
            The speakers, in place of that column.

        Returns
        -------
        self
        """
        self._check_parameters()
        return self._fit_pairs(self._first_pass(X, y, groups))

    def _check_parameters(self) -> None:
        if not hasattr(self.recognizer, "predict_lattices"):
            raise TypeError(
                f"recognizer must be a Recognizer, not a "
                f"{type(self.recognizer).__name__}. In a "
                "Pipeline, put the rescorer where the recogniser was."
            )
        if not isinstance(self.classifier, AugmentedClassifier | None):
            raise TypeError(
                f"classifier must be an AugmentedClassifier, not {self.classifier!r}."
            )
        check_integer(self.n_pairs, "n_pairs", 0)
        check_integer(self.min_examples, "min_examples", 2)
        check_beam(self.lattice_beam, "lattice_beam")
        if self.beta not in ("cv", "learn"):
            check_real(self.beta, "beta, unless 'cv' or 'learn',")
        if self.acoustic_scale != "cv":
            name = "acoustic_scale, unless 'cv',"
            check_real(self.acoustic_scale, name, positive=True)
        if not hasattr(self.cv, "get_n_splits"):
            check_integer(self.cv, "cv, unless a splitter,", 2)

    def _utterances(self, X: Any, *, reset: bool) -> Array:
        data = self._pack(X, reset=reset)
        return ragged(np.split(data.values, data.offsets[1:-1]))

    def _splits(self, X: Any, n_samples: int, groups: Any) -> list[tuple[Array, Array]]:
        if groups is None and "speaker" in side_names(X):
            groups = np.empty(n_samples, int)
            for code, rows in enumerate(group_rows(X, "speaker").values()):
                groups[rows] = code
        if groups is not None and np.shape(groups) != (n_samples,):
            raise ValueError(
                f"groups has the shape {np.shape(groups)}, for {n_samples} samples."
            )
        if hasattr(self.cv, "get_n_splits"):
            splitter = self.cv
        elif groups is not None and (n_groups := len(np.unique(groups))) > 1:
            splitter = GroupKFold(min(self.cv, n_groups))
        else:
            splitter, groups = KFold(self.cv, shuffle=True, random_state=0), None
        return list(splitter.split(np.arange(n_samples), groups=groups))

    def _first_pass(self, X: Any, y: Any, groups: Any) -> list[Segment]:
        """Fit the recogniser, and return the slots of utterances decoded unseen."""
        utterances = self._utterances(X, reset=True)
        transcripts = ragged(list(map(list, check_transcripts(y, len(utterances)))))
        splits = self._splits(X, len(utterances), groups)
        self.recognizer_ = clone(self.recognizer).fit(utterances, transcripts)
        if isinstance(self.recognizer_.language_model_, WordNetwork):
            splits = _train_every_word(splits, transcripts)
        said = without(list(transcripts), check_fillers(self.recognizer_.fillers))
        lattices: list[Any] = []
        for train, test in splits:
            # The fit above has warned of the same things, by the caller's indices.
            with quiet(UserWarning):
                trial = clone(self.recognizer).fit(
                    utterances[train], transcripts[train]
                )
                lattices.extend(self._lattices(trial, utterances[test]))
        rows = [(row, fold) for fold, (_, test) in enumerate(splits) for row in test]
        self.acoustic_scale_ = (
            best_scale(lattices, [said[row] for row, _ in rows])
            if self.acoustic_scale == "cv"
            else float(self.acoustic_scale)
        )
        segments = []
        for lattice, (row, fold) in zip(lattices, rows):
            network = ConfusionNetwork.from_lattice(lattice, self.acoustic_scale_)
            segments += segments_of(network, utterances[row], said[row], fold)
        return segments

    def _lattices(self, recognizer: Any, utterances: Array) -> Array:
        return recognizer.predict_lattices(utterances, lattice_beam=self.lattice_beam)

    def _fit_pairs(self, segments: Sequence[Segment]) -> Self:
        errors = commonest_pairs(segments, self.min_examples)
        self.pairs_ = list(errors)[: self.n_pairs]
        self.pair_errors_ = np.array([errors[pair] for pair in self.pairs_], int)
        self.classifiers_ = [self._train(segments, pair) for pair in self.pairs_]
        if self.beta == "learn":
            self.beta_ = np.array([model.beta_[0, 1] for model in self.classifiers_])
        else:
            beta = self._best_beta(segments) if self.beta == "cv" else self.beta
            self.beta_ = np.full(len(self.pairs_), float(beta))
        return self

    def _train(self, segments: Sequence[Segment], pair: Pair) -> AugmentedClassifier:
        """Learn from every slot in which either word was said, contested or not."""
        model = AugmentedClassifier(multi_class="pairwise", deltas=0)
        model = model if self.classifier is None else clone(self.classifier)
        column = _COLUMN if self.beta == "learn" else None
        model.set_params(log_posteriors=column, beta="learn")
        examples = [segment for segment in segments if segment.word in pair]
        labels = [pair.index(segment.word) for segment in examples]
        return model.fit(_samples(model, examples, pair), labels)

    def _best_beta(self, segments: Sequence[Segment]) -> float:
        """Count errors in each fold's contested slots, after training on the rest."""
        errors = np.zeros(len(_BETAS))
        for pair in self.pairs_:
            examples = [segment for segment in segments if segment.word in pair]
            contested = [s for s in examples if rivals(s.slot) == set(pair)]
            for fold in {segment.fold for segment in contested}:
                train = [segment for segment in examples if segment.fold != fold]
                if len({segment.word for segment in train}) < 2:
                    continue
                test = [segment for segment in contested if segment.fold == fold]
                with quiet(UserWarning):
                    model = self._train(train, pair)
                truth = [pair.index(segment.word) for segment in test]
                errors += (_choose(model, test, pair, _BETAS) != truth).sum(axis=1)
        return _BETAS[errors.argmin()]

    def predict_networks(self, X: Any) -> Array:
        """Decode to confusion networks, as they are before rescoring.

        Parameters
        ----------
        X : n_samples sequences

        Returns
        -------
        object ndarray of shape (n_samples,)
            A `ConfusionNetwork` for each utterance.
        """
        check_is_fitted(self)
        lattices = self._lattices(self.recognizer_, self._utterances(X, reset=False))
        scale = self.acoustic_scale_
        return ragged([ConfusionNetwork.from_lattice(each, scale) for each in lattices])

    def predict(self, X: Any) -> Array:
        """Find the consensus words, and let the classifiers settle their pairs.

        Parameters
        ----------
        X : n_samples sequences

        Returns
        -------
        object ndarray of shape (n_samples,)
            A list of words for each utterance.
        """
        networks = self.predict_networks(X)
        rows = list(map(segments_of, networks, self._utterances(X, reset=False)))
        words = iter(self._settle([segment for row in rows for segment in row]))
        chosen = ([next(words) for _ in row] for row in rows)
        return ragged([[word for word in row if word is not None] for row in chosen])

    def _settle(self, segments: Sequence[Segment]) -> list[Any]:
        """Choose each slot's word."""
        words = [next(iter(segment.slot)) for segment in segments]
        contests: dict[frozenset[Any], list[int]] = {}
        for place, segment in enumerate(segments):
            contests.setdefault(rivals(segment.slot), []).append(place)
        for pair, model, beta in zip(self.pairs_, self.classifiers_, self.beta_):
            if places := contests.get(frozenset(pair)):
                # A learned weight is already in the classifier's margin.
                weight = 0.0 if model.log_posteriors else beta
                [choices] = _choose(
                    model, [segments[k] for k in places], pair, [weight]
                )
                for place, choice in zip(places, choices):
                    words[place] = pair[choice]
        return words

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute word accuracy, which is 1 less the word error rate.

        Parameters
        ----------
        X : n_samples sequences
        y : n_samples lists of words
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        return word_accuracy(predicted, y, sample_weight, self.recognizer_.fillers)


def _train_every_word(
    splits: list[tuple[Array, Array]], transcripts: Array
) -> list[tuple[Array, Array]]:
    """Move an utterance of each word that a fold lacks from its test to its training.

    A network cannot be searched unless all of its words have models.
    """
    examples = {word: row for row, words in enumerate(transcripts) for word in words}
    mended = []
    for train, test in splits:
        lacking = examples.keys() - set().union(*transcripts[train])
        moved = np.array([examples[word] for word in lacking], int)
        mended.append((np.union1d(train, moved), np.setdiff1d(test, moved)))
    return [(train, test) for train, test in mended if len(test)]


def _samples(model: Any, segments: Sequence[Segment], pair: Pair) -> Any:
    frames = ragged([segment.frames for segment in segments])
    if not model.log_posteriors:
        return frames
    import pandas as pd

    return pd.DataFrame({"frames": frames, _COLUMN: log_ratios(segments, pair)})


def _choose(
    model: Any, segments: Sequence[Segment], pair: Pair, betas: Sequence[float]
) -> Array:
    """Choose word 0 or 1 of the pair, for each beta and segment."""
    margins = model.decision_function(_samples(model, segments, pair))
    ratios = log_ratios(segments, pair)
    leaders = [next(iter(segment.slot)) == pair[1] for segment in segments]
    choices = [leaders if b == np.inf else margins + b * ratios > 0 for b in betas]
    return np.array(choices, dtype=int)
