"""The recogniser of connected words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import (
    AnyKeysMixin,
    GaussianFamily,
    SequenceInputMixin,
    atomic,
    warn_not_converged,
)
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_flag,
    check_integer,
    check_real,
    check_verbose,
    check_weights,
    ragged,
)
from .._emissions import Emission, covariance_structure
from .._models import mix_up
from .._training import Constraints, Fit, parallel_map, run_em, threads, warn
from ..language._edit import align
from ..language._pronunciation_lexicon import ShortReprMixin
from . import _inputs as inputs
from ._alignment import align_one
from ._changes import ChangesMixin
from ._decoding import DecodingMixin, check_search
from ._embedded import state_table
from ._given import pool_states
from ._stages import MOST_GAUSSIANS, Plan, affordable_gaussians, restructure
from ._transcripts import Library, too_short
from ._units import Units
from ._word_models import WordModels
from ._word_network import WordNetwork


class Recognizer(
    AnyKeysMixin,
    ShortReprMixin,
    ChangesMixin,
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
        Gaussians in each state, grown by splitting. "auto" takes from 1 to 4: one for
        each 50 frames of the average state, or fewer if covariances are full.
    lexicon : dict or PronunciationModel, default=None
        Maps a word to a list of pronunciations, each a list of phones, or to a dict
        from tuples of phones to probabilities. With None, units are whole words. A
        model must be fitted, and stays so under `clone` only in a `FrozenEstimator`.
    vocabulary : {"auto", "lexicon", "transcripts"} or list, default="auto"
        The words to recognise besides those of the transcripts and of a `WordNetwork`.
        "auto" takes all of a lexicon of up to 5,000 words, and none of a larger one.
    silence : bool, default=True
        Whether a unit "sil" may come before, between and after the words.
    triphones : bool, default=False
        Whether a state depends on its phone's neighbours within the word. A decision
        tree ties the contexts, and gives states to unseen ones.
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
        narrows while a frame has more live states than both 2,000 and 20 times `beam`.
        If no path reaches the end, the search runs again with a wider one.
    max_iter : int, default=100
        The most EM iterations in each stage.
    tol : float, default=1e-3
        A stage ends when the log likelihood gains less than this for each frame. 0
        runs exactly `max_iter` iterations.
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
        The neighbour (0 left, 1 right), an index into `questions_`, and the entries
        for yes and for no.
    questions_ : tuple of tuples of phones
        None is the word's edge.
    weights_, means_, covariances_ : ndarray
        As in `GMMHMM`, with one row for each tied state.
    silence_ : str or None
        The unit of optional silence.
    silence_prob_ : float
        The probability of silence where it may come.
    language_model_ : language model, WordNetwork or None
    changed_ : tuple of str
        What has been set since `fit`, and so overrides `lexicon_` or `language_model_`.
    state_occupancy_ : ndarray of shape (n_tied_states,)
        The expected number of training frames in each.
    skipped_ : ndarray
        The indices of utterances too short for their transcripts. `fit` warns of them.
    history_ : ndarray of shape (n_iter_,)
        The total log likelihood as each iteration of the last stage began.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int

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

    def __init__(
        self,
        n_states: int | Mapping[Any, int] | None = None,
        n_mix: int | str = "auto",
        *,
        lexicon: Any = None,
        vocabulary: Any = "auto",
        silence: bool = True,
        triphones: bool = False,
        questions: Any = None,
        max_tied_states: int | None = None,
        min_occupancy: float = 100,
        covariance_type: Any = "diag",
        variance_floor: float = 1e-3,
        language_model: Any = None,
        lm_scale: float = 10.0,
        insertion_penalty: float = 20.0,
        beam: float | None = 300.0,
        max_iter: int = 100,
        tol: float = 1e-3,
        verbose: int = 0,
    ) -> None:
        self.n_states = n_states
        self.n_mix = n_mix
        self.lexicon = lexicon
        self.vocabulary = vocabulary
        self.silence = silence
        self.triphones = triphones
        self.questions = questions
        self.max_tied_states = max_tied_states
        self.min_occupancy = min_occupancy
        self.covariance_type = covariance_type
        self.variance_floor = variance_floor
        self.language_model = language_model
        self.lm_scale = lm_scale
        self.insertion_penalty = insertion_penalty
        self.beam = beam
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

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Train by embedded Baum-Welch from a flat start.

        Parameters
        ----------
        X : n_samples sequences
            NaN marks a missing entry.
        y : n_samples lists of words
            A string in place of a list is split at white space. A number is one word.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        self._check_parameters()
        data = self._pack(X, reset=True)
        transcripts = inputs.check_transcripts(y, len(data))
        weights = check_weights(sample_weight, len(data))
        if self.lexicon is not None:
            inputs.check_known(
                transcripts, inputs.listed_words(self.lexicon), "the lexicon"
            )
        self.language_model_ = self._fit_language(transcripts, weights)
        plan, codes = self._plan(transcripts)
        short = too_short(plan.library, codes, data.lengths)
        self.skipped_ = np.array([i for i in short if weights[i] > 0], int)
        used = weights > 0
        used[self.skipped_] = False
        if len(self.skipped_):
            message = (
                f"{len(self.skipped_)} of {len(data)} utterances are too short for "
                f"their transcripts: {inputs.listed(short[i] for i in self.skipped_)}."
            )
            if not used.any():
                raise ValueError(f"{message} Lower n_states.")
            warn(f"{message} They are skipped; see skipped_.", stacklevel=3)
        spoken = inputs.words_of(t for t, w in zip(transcripts, weights) if w > 0)
        if isinstance(self.language_model_, WordNetwork):
            known = inputs.listed_words(self.lexicon)
            spoken += [word for word in self.language_model_.words if word in known]
        words = inputs.choose_vocabulary(self.vocabulary, self.lexicon, spoken)
        plan, codes = self._plan([transcripts[i] for i in np.flatnonzero(used)])
        entries = inputs.keep_trained(inputs.pronounce(self.lexicon, words), plan.own)
        if self.language_model_ is not None:
            # Words that do not match are reported now, and not after the training.
            self.language_model_._automaton(ragged(list(entries)))
        data = replace(data, weights=weights).take(used)
        data = replace(data, states=np.repeat(np.arange(len(data)), data.lengths))
        fit, units = self._train(plan, codes, data)
        self._adopt(replace(units, lexicon=entries), fit.model.emission.arrays())
        assert fit.statistics is not None
        counts = fit.statistics["counts"].reshape(self.weights_.shape)
        self.state_occupancy_ = counts.sum(axis=1)
        self.history_, self.n_iter_ = np.array(fit.history), len(fit.history)
        self.converged_ = fit.converged
        if self.tol > 0 and not fit.converged:
            warn_not_converged(self, "frame", 3)
        return self

    def _check_parameters(self) -> None:
        check_search(self)
        check_flag(self.silence, "silence")
        check_verbose(self.verbose)
        inputs.check_questions(self.questions)
        covariance_structure(self.covariance_type)
        if isinstance(self.n_mix, str):
            check_choice(self.n_mix, "n_mix", ("auto",))
        else:
            check_integer(self.n_mix, "n_mix")
        check_integer(self.max_iter, "max_iter")
        for name in ("tol", "min_occupancy", "variance_floor"):
            check_real(getattr(self, name), name)
        if self.max_tied_states is not None:
            check_integer(self.max_tied_states, "max_tied_states")
        if check_flag(self.triphones, "triphones") and self.lexicon is None:
            raise ValueError("triphones=True needs a lexicon.")

    def _fit_language(self, transcripts: inputs.Transcripts, weights: Array) -> Any:
        model = self.language_model
        if isinstance(model, FrozenEstimator):
            return model.estimator
        if not hasattr(model, "fit"):
            return model
        return clone(model).fit(list(map(list, transcripts)), sample_weight=weights)

    def _plan(self, transcripts: inputs.Transcripts) -> tuple[Plan, list[Array]]:
        if not (words := inputs.words_of(transcripts)):
            raise ValueError("The transcripts that can be used have no word.")
        entries = inputs.pronounce(self.lexicon, words)
        whole, silence = self.lexicon is None, "sil" if self.silence else None
        sizes = inputs.unit_sizes(self.n_states, entries, silence, whole)
        plan = Plan(entries, sizes, silence, ragged(words))
        return plan, inputs.encode(transcripts, words)

    @threads()
    def _train(
        self, plan: Plan, codes: list[Array], data: Sequences
    ) -> tuple[Fit[Any], Units]:
        def train(model: Any, stage: str) -> Fit[Any]:
            bar = stage if self.verbose else None
            limits = {"max_iter": self.max_iter, "tol": self.tol}
            return run_em(model, data, constraints, progress=bar, **limits)  # type: ignore[arg-type]

        n_mix = MOST_GAUSSIANS if isinstance(self.n_mix, str) else self.n_mix
        # The summary's sample is sized by the number of Gaussians.
        self.weights_ = np.empty((plan.n_roots, n_mix))
        constraints = self._constraints(
            data, Constraints(one_frame=min(data.weights.min(), 1.0))
        )
        fit, units = (
            train(plan.flat_start(codes, constraints), "flat start"),
            plan.units,
        )
        model: Any = fit.model
        if self.triphones:
            questions = inputs.check_questions(self.questions)
            limits = self.min_occupancy, self.max_tied_states
            model, units = plan.tie(model, data, constraints, questions, *limits)
        model = restructure(model, self.covariance_type)
        if self.n_mix == "auto":
            n_frames = data.weights @ data.lengths / constraints.one_frame
            n_mix = affordable_gaussians(
                model, n_frames, self.covariance_type == "full"
            )
        if self.triphones or n_mix > 1 or self.covariance_type != "diag":
            fit = train(mix_up(model, n_mix, data, constraints), "last stage")
        return fit, plan.with_chances(units, fit.model.chances)

    def _adopt(self, units: Units, arrays: Mapping[str, Array]) -> None:
        self.__dict__.pop("changed_", None)
        self.weights_ = arrays["weights"]
        for name, value in (vars(units) | dict(arrays)).items():
            setattr(self, f"{name}_", value)

    def _units(self) -> Units:
        check_is_fitted(self)
        units = Units(*(getattr(self, f"{name}_") for name in Units.__match_args__))
        return replace(units, lexicon=self._current_lexicon())

    def _gaussian_shape(self) -> tuple[int, ...]:
        return np.shape(self.weights_)

    def _emission(self) -> Emission:
        check_is_fitted(self)
        names = self._emission_names()
        return self._build_emission({name: getattr(self, f"{name}_") for name in names})

    def _word_models(self) -> WordModels:
        units = self._units()
        return units.graphs(ragged(list(units.lexicon)))

    def align(self, X: Any, y: Any) -> Array:
        """Find when each word, phone and state of the transcripts was spoken.

        Parameters
        ----------
        X : n_samples sequences
        y : n_samples lists of words
            Words of `lexicon_`. An utterance too short for them is an error.

        Returns
        -------
        object ndarray of shape (n_samples,)
            An `Alignment` for each utterance.
        """
        units, emission = self._units(), self._emission()
        data = self._pack(X, reset=False)
        transcripts = inputs.check_transcripts(y, len(data))
        inputs.check_known(transcripts, units.lexicon, "the vocabulary, lexicon_")
        words = ragged(inputs.words_of(transcripts) or list(units.lexicon)[:1])
        library, places = Library.of(units.graphs(words)), units.places(words)
        codes = inputs.encode(transcripts, words)
        if short := too_short(library, codes, data.lengths):
            raise ValueError(
                f"{len(short)} of {len(data)} utterances are too short for their "
                f"transcripts: {inputs.listed(short.values())}."
            )

        def run(block: Sequences) -> list[Any]:
            assert block.states is not None
            tables = block.split(state_table(emission, block))
            return [
                align_one(library, places, words, codes[index], table)
                for index, table in zip(block.states[block.offsets[:-1]], tables)
            ]

        data = replace(data, states=np.repeat(np.arange(len(data)), data.lengths))
        blocks = parallel_map(run, data.blocks(emission.width))
        found = [alignment for block in blocks for alignment in block]
        if failed := [index for index, each in enumerate(found) if each is None]:
            raise ValueError(
                "No path through the transcript has the length of utterance "
                f"{inputs.listed(failed)}."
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
        guesses = self.predict(X)
        truths = inputs.check_transcripts(y, len(guesses))
        weights = check_weights(sample_weight, len(truths))
        if not (n_words := weights @ list(map(len, truths))):
            raise ValueError("y has no word.")
        errors = [
            sum(i < 0 or j < 0 or truth[i] != guess[j] for i, j in align(truth, guess))
            for truth, guess in zip(truths, guesses)
        ]
        return float(1 - weights @ errors / n_words)
