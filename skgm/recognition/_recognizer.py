"""The recogniser of connected words."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import AnyKeysMixin, GaussianFamily, SequenceInputMixin
from .._data import Array, check_real, check_weights, gathered, ragged
from .._emissions import Mixture
from .._training import warn_user
from ..language._edit import align
from ..language._pronunciation_lexicon import ShortReprMixin
from . import _inputs as inputs
from ._alignment import GARBAGE, Aligner, with_garbage
from ._changes import ChangesMixin, units_of
from ._decoding import DecodingMixin
from ._embedded import KnownStates, for_each, with_graphs
from ._fitting import FittingMixin
from ._given import pool_states, split_states
from ._search_settings import check_search
from ._units import Units


class Recognizer(
    AnyKeysMixin,
    ShortReprMixin,
    ChangesMixin,
    FittingMixin,
    DecodingMixin,
    SequenceInputMixin,
    GaussianFamily,
    BaseEstimator,
):
    """Recognise strings of words, trained from transcripts with no time marks.

    A word is a chain of units, and a unit is a left-right HMM that all words share.

    Parameters
    ----------
    n_states : int or dict, default=None
        States in each unit, or a number for each unit by name. None gives a phone 3
        and a whole word 8. Silence has 3, unless the dict names it.
    n_mix : int or "auto", default="auto"
        The most Gaussians in a state, grown by splitting. "auto" takes one for each 50
        frames, or fewer if covariances are full, up to 32 and the average state's.
    lexicon : dict or PronunciationModel, default=None
        Maps a word to a list of pronunciations, each a list of phones, or to a dict
        from tuples of phones to probabilities. With None, units are whole words. A
        model must be fitted, and stays so under `clone` only in a `FrozenEstimator`.
    vocabulary : {"auto", "lexicon", "transcripts"} or list, default="auto"
        The words to recognise besides those of the transcripts and of a `WordNetwork`.
        "auto" takes all of a lexicon of up to 5,000 words, and none of a larger one.
    silence : bool, default=True
        Whether a unit "sil" may come before, between and after the words.
    fillers : list of words, default=None
        Marks of noises in the transcripts, such as "[cough]". Each is a unit that may
        come in any pause. The language model, `predict` and `score` leave them out.
    pronunciation_prior : float or None, default=5.0
        The lexicon's probabilities count as this many uses of a word, beside those in
        training. None keeps them as they are.
    triphones : bool or "auto", default="auto"
        Whether a state depends on its phone's neighbours. A decision tree ties the
        contexts, and gives states to unseen ones. "auto" is True given a lexicon.
    cross_word : bool, default=False
        Whether the trees may also ask about the phones of the neighbouring words.
    questions : list or dict of sets of phones, default=None
        What the trees may ask of a neighbour, besides whether it is the word's edge.
        None finds the sets by clustering the phones.
    max_tied_states : int, default=None
        The trees stop growing at this many states in all. With None, they stop when
        no split shortens the description length.
    min_occupancy : float, default=100
        The fewest frames that a split may leave on either side.
    covariance_type : str or structure object, default="diag"
        As in `GMMHMM`.
    variance_floor : float, default=1e-3
        The least variance, as a share of each feature's variance.
    language_model : language model or WordNetwork, default=None
        A language model is cloned and fitted to the transcripts, unless it is in a
        `FrozenEstimator`. With None, any word may follow any. After `fit`, a fitted
        language model or a lexicon of trained phones may be set, and takes effect.
    lm_scale : float, default=10.0
        Multiplies the language model's log probabilities.
    insertion_penalty : float, default=20.0
        Taken from a hypothesis's score for each of its words.
    beam : float or None, default=300.0
        Paths this far below a frame's best score, plus the size of the penalty, are
        dropped. None keeps all, as does a task of up to 2,000 HMM states. The beam
        narrows while a frame has more live states than both 1,000 and 4 times `beam`.
        If no path reaches the end, the search runs again with a wider one.
    criterion : {"ml", "mmi"} or MMI, default="ml"
        "mmi" goes on to train the Gaussians against all strings of the training words.
        Its "auto" acoustic scale is 1 / `lm_scale`.
    init : Recognizer, default=None
        Its alignments replace the flat start. If it is not fitted, a clone is fitted
        first; in a `FrozenEstimator` it stays fitted under `clone`.
    warm_start : bool, default=False
        Whether `fit` goes on from the last fit, with the same states and Gaussians.
    max_iter : int, default=100
        The most EM iterations in each stage.
    tol : float, default=0.2
        The last stage ends when the log likelihood gains less than this a frame, since
        more iterations overfit. The flat start goes on to a tenth of it. 0 runs exactly
        `max_iter` iterations.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    lexicon_ : dict
        For each word that can be recognised, a dict from tuples of units to their
        probabilities.
    transitions_ : dict of ndarray of shape (n_states + 2, n_states + 2)
        For each unit. The first row is its entry, and the last column its exit.
    states_ : dict of ndarray of shape (n_states,)
        Each unit's tied states. A negative entry e stands for row -e - 1 of `tree_`.
    tree_ : ndarray of shape (n_splits, 4)
        The neighbour, an index into `questions_`, and the entries for yes and for no.
        0 and 1 are left and right within the word, and 2 and 3 in any word.
    questions_ : tuple of tuples of phones
        None is the word's edge or, across words, a pause.
    weights_, means_, covariances_ : ndarray
        As in `GMMHMM`, with one row for each tied state. A state with few frames
        leaves some weights at 0.
    silence_ : str or None
        The unit of optional silence.
    silence_prob_ : float
        The probability of silence where it may come.
    fillers_ : dict
        For each filler, the share of pauses that hold it.
    language_model_ : language model, WordNetwork or None
    changed_ : tuple of str
        What has been set since `fit`, and so overrides `lexicon_` or `language_model_`.
    state_occupancy_ : ndarray of shape (n_tied_states,)
        The expected number of training frames in each.
    skipped_ : ndarray
        The indices of utterances too short for their transcripts. `fit` warns of them.
    history_ : ndarray of shape (n_iter_,)
        The total log likelihood as each iteration of the last stage began.
    mmi_history_ : ndarray
        With MMI, its objective a frame at the start and after each step.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int

    See Also
    --------
    ConfusionPairRescorer : Corrects its commonest confusions.
    skgm.discriminant.GenerativeClassifier : For one label an utterance.

    References
    ----------
    .. [1] S. Young, "A review of large-vocabulary continuous-speech recognition", IEEE
       Signal Processing Magazine 13(5), 1996.
    .. [2] S. J. Young, J. J. Odell and P. C. Woodland, "Tree-based state tying for high
       accuracy acoustic modelling", ARPA Workshop on Human Language Technology, 1994.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.recognition import Recognizer
    >>> rng = np.random.default_rng(0)
    >>> tunes = {"up": [0, 4], "down": [12, 8]}
    >>> def say(text):
    ...     levels = [tunes[word] for word in text.split()]
    ...     return rng.normal(np.repeat(levels, 6), 0.3)
    >>> y = ["up down", "down down up", "up up", "down up down"]
    >>> model = Recognizer(2, silence=False).fit([say(text) for text in y], y)
    >>> model.predict([say("down up up")])[0]
    ['down', 'up', 'up']
    """

    # What models that were stored before these existed go by.
    cross_word = warm_start = False
    fillers = init = pronunciation_prior = None
    criterion: Any = "ml"
    fillers_: Mapping[Any, float] = MappingProxyType({})

    def __init__(
        self,
        n_states: int | Mapping[Any, int] | None = None,
        n_mix: int | str = "auto",
        *,
        lexicon: Any = None,
        vocabulary: Any = "auto",
        silence: bool = True,
        fillers: Any = None,
        pronunciation_prior: float | None = 5.0,
        triphones: bool | str = "auto",
        cross_word: bool = False,
        questions: Any = None,
        max_tied_states: int | None = None,
        min_occupancy: float = 100,
        covariance_type: Any = "diag",
        variance_floor: float = 1e-3,
        language_model: Any = None,
        lm_scale: float = 10.0,
        insertion_penalty: float = 20.0,
        beam: float | None = 300.0,
        criterion: Any = "ml",
        init: Any = None,
        warm_start: bool = False,
        max_iter: int = 100,
        tol: float = 0.2,
        verbose: int = 0,
    ) -> None:
        self.n_states = n_states
        self.n_mix = n_mix
        self.lexicon = lexicon
        self.vocabulary = vocabulary
        self.silence = silence
        self.fillers = fillers
        self.pronunciation_prior = pronunciation_prior
        self.triphones = triphones
        self.cross_word = cross_word
        self.questions = questions
        self.max_tied_states = max_tied_states
        self.min_occupancy = min_occupancy
        self.covariance_type = covariance_type
        self.variance_floor = variance_floor
        self.language_model = language_model
        self.lm_scale = lm_scale
        self.insertion_penalty = insertion_penalty
        self.beam = beam
        self.criterion = criterion
        self.init = init
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @classmethod
    def from_hmms(
        cls,
        models: Mapping[Any, Any],
        lexicon: Any = None,
        *,
        silence: str | None = None,
        silence_prob: float = 0.5,
        **params: Any,
    ) -> Self:
        """Make a ready recogniser from HMMs, such as `io.read_htk_models` gives.

        Parameters
        ----------
        models : dict of GaussianHMM or GMMHMM
            The units by name, fitted with end="last". One that has a `skipprob_` is
            passed over with that probability, but a word takes at least one frame.
        lexicon : dict or PronunciationModel, default=None
            With None, each model but that of silence is a word.
        silence : str, default=None
            The model that may come before, between and after the words.
        silence_prob : float, default=0.5
        **params
            `language_model`, which is used as it is, `lm_scale`, `insertion_penalty`
            and `beam`.

        Returns
        -------
        Recognizer
        """
        transitions, states, arrays = pool_states(models)
        words = [name for name in models if name != silence]
        entries = inputs.pronounce(
            lexicon, words if lexicon is None else inputs.listed_words(lexicon)
        )
        if not entries:
            raise ValueError("There is no word to recognise.")
        needed = {u: f"of {w!r}" for w, e in entries.items() for v in e for u in v}
        needed |= {} if silence is None else {silence: "silence"}
        if lacking := [
            f"{u!r} ({use})" for u, use in needed.items() if u not in models
        ]:
            raise ValueError(f"There is no model for {inputs.listed(lacking)}.")
        _, n_mix, n_features = arrays["means"].shape
        kind = "diag" if arrays["covariances"].ndim == 3 else "full"
        params.setdefault("vocabulary", "lexicon")
        self = cls(
            None,
            n_mix,
            lexicon=lexicon,
            silence=silence is not None,
            covariance_type=kind,
            **params,
        )
        check_search(self)
        chance = check_real(silence_prob, "silence_prob", maximum=1)
        self._adopt(Units(entries, transitions, states, silence, chance), arrays)
        self.n_features_in_, self.language_model_ = n_features, self.language_model
        return self

    def to_hmms(self) -> tuple[dict[str, Any], dict[Any, Any]]:
        """Give the units as HMMs, for `io.write_htk_models` or `from_hmms`.

        Returns
        -------
        models : dict of str to GMMHMM
            One for each unit. A unit whose states depend on its neighbours has one for
            each context in the lexicon, named like "a-b+c".
        lexicon : dict
            `lexicon_`, spelled with those names.
        """
        return split_states(units_of(self), self._emission())

    def _adopt(self, units: Units, arrays: Mapping[str, Array]) -> None:
        self.__dict__.pop("changed_", None)
        parts = {name: getattr(units, name) for name in Units.__match_args__}
        self._set_arrays(parts | dict(arrays))

    def _gaussian_shape(self) -> tuple[int, ...]:
        return np.shape(self.weights_)

    def _emission(self) -> Mixture:
        check_is_fitted(self)
        arrays = {name: getattr(self, f"{name}_") for name in self._emission_names()}
        return cast(Mixture, self._build_emission(arrays))

    def _model(self) -> KnownStates:
        return KnownStates(self._emission())

    def _set_arrays(self, arrays: Mapping[str, Array]) -> None:
        for name, value in arrays.items():
            setattr(self, f"{name}_", value)

    def align(self, X: Any, y: Any) -> Array:
        """Find when each word, phone and state of the transcripts was spoken.

        Parameters
        ----------
        X : n_samples sequences
        y : n_samples lists of words
            A word that the lexicon lacks, or a phone that training never saw, is
            matched by a broad model of all speech. A warning names such words.

        Returns
        -------
        object ndarray of shape (n_samples,)
            An `Alignment` for each utterance. One that its transcript cannot fit gets
            empty lists and a score of -inf, and a warning names it.
        """
        trained, emission = units_of(self), self._emission()
        data = self._pack(X, reset=False)
        transcripts = inputs.check_transcripts(y, len(data))
        words = inputs.words_of(transcripts)
        units = with_garbage(trained, self.lexicon, words, len(emission.weights))
        if unknown := [repr(w) for w in words if (GARBAGE,) in units.lexicon[w]]:
            warn_user(
                f"{len(unknown)} word(s) are not in the lexicon, and are aligned as "
                f"{GARBAGE!r}: {inputs.listed(unknown)}.",
            )
        aligner = Aligner(units, emission, transcripts)
        found = for_each(aligner, with_graphs(data, aligner.compiled.graphs))
        failed = [
            f"{index} ({data.lengths[index]} frames, needs {graph.least_frames})"
            for index, (graph, each) in enumerate(zip(aligner.compiled.graphs, found))
            if each.score == -np.inf
        ]
        if failed:
            warn_user(
                f"{len(failed)} of {len(data)} utterances do not fit their "
                f"transcripts, and get empty alignments: {inputs.listed(failed)}.",
            )
        return ragged(found)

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
            At most 1. Insertions can take it below 0.
        """
        return word_accuracy(self.predict(X), y, sample_weight, self.fillers)


def word_accuracy(predicted: Any, y: Any, sample_weight: Any, fillers: Any) -> float:
    """Return 1 less the word error rate. Fillers in the transcripts do not count."""
    guesses = gathered(predicted)
    truths = inputs.check_transcripts(y, len(guesses))
    truths = inputs.without(truths, inputs.check_fillers(fillers))
    weights = check_weights(gathered(sample_weight), len(truths))
    if not (n_words := weights @ list(map(len, truths))):
        raise ValueError("y has no word.")
    errors = [
        sum(i < 0 or j < 0 or truth[i] != guess[j] for i, j in align(truth, guess))
        for truth, guess in zip(truths, guesses)
    ]
    return float(1 - weights @ errors / n_words)
