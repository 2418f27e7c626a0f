"""Speaker-adaptive training, and decoding that adapts to each speaker."""

from __future__ import annotations

from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, column_or_1d, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import atomic, copy_input_tags
from .._data import (
    Array,
    check_choice,
    check_integer,
    check_labels,
    check_real,
    check_weights,
    frames_of,
    group_rows,
    has_frames,
    pack_sequences,
    pack_table,
    with_frames,
)
from .._training import threads
from ..discriminant import GenerativeClassifier
from ..kernels import AugmentedClassifier
from ..kernels._settings import check_parameters, choose_space
from ..preprocessing import DeltaFeatures
from ._adapt import adapt, feature_transform, gaussians_of
from ._adapt_methods import TRANSFORMS
from ._adaptive_recognition import RECOGNIZERS, fit_recognizers, map_utterances

# The most times that a speaker's transform is estimated again from better guesses.
_N_DECODINGS = 2
# With the true classes known, a transform needs only the alignment to settle.
_TRAINING_PASSES = 2


def _inner_has(name: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, name))


class SpeakerAdaptiveClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Classify or recognise after mapping each speaker's frames into one shared space.

    `fit` alternates between a constrained MLLR transform for each speaker and class
    models of the transformed frames. Prediction estimates a transform, without labels,
    from all of a speaker's rows in X, so pass them together. Nothing of it is kept.

    X is a DataFrame with the columns "frames" and "speaker". In a plain list of
    sequences each is a speaker of its own, which is slower and gains much less.

    Parameters
    ----------
    estimator : classifier, Recognizer or ConfusionPairRescorer
        A classifier is a `GenerativeClassifier` or an `AugmentedClassifier`, of a
        `GaussianHMM`, a `GMMHMM` or a `GaussianMixture`. For a mixture, each cell of
        "frames" is one row of features. With the others, y holds transcripts.
    n_passes : int, default=2
        Rounds of speaker-adaptive training. 0 adapts only in prediction.
    transform_type : {"full", "block", "diagonal", "bias"}, default="full"
        The richest transform allowed, as in `adapt`.
    n_blocks, prior, max_iter
        As in `adapt`, with the same defaults.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Only for a classifier.
    independent_ : GenerativeClassifier or Recognizer
        Fitted to the frames as they are; it makes the first guesses.
    canonical_ : GenerativeClassifier or Recognizer
        The maximum-likelihood models of the shared space, at which transforms aim.
    estimator_ : estimator
        Fitted to the transformed frames; it makes the decisions. For a
        maximum-likelihood `GenerativeClassifier` or `Recognizer`, this is `canonical_`.
    deltas_ : DeltaFeatures or None
        Those that an `AugmentedClassifier` asks for, appended before the transform.
    n_iter_ : int
        The rounds of speaker-adaptive training that were run.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the sequences had column names.

    See Also
    --------
    adapt : Adapts one fitted model to one speaker.
    VTLN : Warps each speaker's frequencies instead.

    Notes
    -----
    It fills in a partly missing frame, under its known or guessed label, before it maps
    it. A wholly missing one stays missing. Its probabilities are calibrated on speakers
    met in training. Those of a maximum-likelihood classifier keep the scale of
    `independent_`.

    References
    ----------
    .. [1] T. Anastasakos, J. McDonough, R. Schwartz and J. Makhoul, "A compact model
       for speaker-adaptive training", ICSLP, 1996.
    .. [2] C. J. Leggetter and P. C. Woodland, "Maximum likelihood linear regression for
       speaker adaptation of continuous density hidden Markov models", Computer Speech
       and Language 9, 1995.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from skgm.adaptation import SpeakerAdaptiveClassifier
    >>> from skgm.discriminant import GenerativeClassifier
    >>> from skgm.sequence import GaussianHMM
    >>> rng, y = np.random.default_rng(0), np.arange(60) % 2
    >>> speaker = np.arange(60) // 20
    >>> frames = [rng.normal(mean, size=(30, 1)) for mean in 3 * y + speaker]
    >>> X = pd.DataFrame({"frames": frames, "speaker": speaker})
    >>> model = SpeakerAdaptiveClassifier(GenerativeClassifier(GaussianHMM(1)))
    >>> model.fit(X[:40], y[:40]).score(X[40:], y[40:])
    1.0
    """

    def __init__(
        self,
        estimator: Any,
        *,
        n_passes: int = 2,
        transform_type: str = "full",
        n_blocks: int = 3,
        prior: float = 20.0,
        max_iter: int = 10,
    ) -> None:
        self.estimator = estimator
        self.n_passes = n_passes
        self.transform_type = transform_type
        self.n_blocks = n_blocks
        self.prior = prior
        self.max_iter = max_iter

    def __sklearn_tags__(self) -> Tags:
        tags = copy_input_tags(self.estimator, super().__sklearn_tags__())
        if isinstance(self.estimator, RECOGNIZERS):
            # Cross-validation would take each distinct transcript for a class.
            tags.estimator_type = tags.classifier_tags = None
        return tags

    def _settings(self) -> dict[str, Any]:
        return {
            "transform_type": check_choice(
                self.transform_type, "transform_type", TRANSFORMS
            ),
            "n_blocks": check_integer(self.n_blocks, "n_blocks"),
            "prior": check_real(self.prior, "prior"),
            "max_iter": check_integer(self.max_iter, "max_iter"),
        }

    def _read(self, X: Any, reset: bool) -> tuple[Array, list[Array]]:
        """Return the samples as plain arrays, and the rows of each speaker."""
        if get_tags(self.estimator).input_tags.two_d_array:
            speakers = list(group_rows(X, "speaker").values())
            return pack_table(self, frames_of(X, True), reset=reset).frames, speakers
        data = pack_sequences(self, X, reset=reset)
        if has_frames(X):
            return data.split(data.frames), list(group_rows(X, "speaker").values())
        return data.split(data.frames), list(np.arange(len(data))[:, None])

    @atomic
    @threads()
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the class models together with a transform for each speaker.

        Parameters
        ----------
        X : DataFrame of n_samples rows, with the columns "frames" and "speaker"
        y : n_samples labels or transcripts
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        classifies = isinstance(
            self.estimator, GenerativeClassifier | AugmentedClassifier
        )
        if not classifies and not isinstance(self.estimator, RECOGNIZERS):
            raise TypeError(
                "estimator must be a GenerativeClassifier, an AugmentedClassifier, a "
                "Recognizer or a ConfusionPairRescorer, not "
                f"{type(self.estimator).__name__}."
            )
        n_passes = check_integer(self.n_passes, "n_passes", 0)
        settings = self._settings()
        samples, speakers = self._read(X, reset=True)
        self.n_iter_ = n_passes
        if not classifies:
            data = X, samples, y, check_weights(sample_weight, len(samples)), speakers
            fitted = fit_recognizers(self.estimator, *data, n_passes, settings)
            self.independent_, self.canonical_, self.estimator_ = fitted
            self.deltas_: DeltaFeatures | None = None
            self.__dict__.pop("classes_", None)
            return self
        classes, codes, weights = check_labels(y, sample_weight, len(samples))
        y, used = np.asarray(column_or_1d(y)), codes >= 0
        first, final = self._classifiers(samples, y, weights)
        if self.deltas_ is not None:
            samples = self.deltas_.transform(samples)
        self.classes_, self.independent_ = classes, first.fit(samples, y, weights)
        gaussians_of(first)  # Refuses what cannot be adapted, even if n_passes is 0.
        self.canonical_ = deepcopy(first)
        # Two copies of a lone sequence are two speakers, not one who says more.
        counts = weights if has_frames(X) else np.ones(len(y))
        speakers = [rows[used[rows]] for rows in speakers if used[rows].any()]
        settings["max_iter"] = min(settings["max_iter"], _TRAINING_PASSES)
        mapped = samples.copy()
        for _ in range(n_passes):
            for rows in speakers:
                mapped[rows] = _map_speaker(
                    self.canonical_,
                    first,
                    samples[rows],
                    y[rows],
                    counts[rows],
                    settings,
                )
            for k, model in enumerate(self.canonical_.estimators_):
                own = codes == k
                asked = model.warm_start
                model.set_params(warm_start=True)
                model.fit(mapped[own], sample_weight=weights[own])
                model.set_params(warm_start=asked)
        if isinstance(final, GenerativeClassifier) and final.criterion == "ml":
            self.estimator_ = self.canonical_
        else:
            self.estimator_ = final.fit(_for_estimator(final, X, mapped), y, weights)
        return self

    def _classifiers(self, samples: Array, y: Array, weights: Array) -> tuple[Any, Any]:
        """Set `deltas_`, and return the unfitted first and final classifiers."""
        final = clone(self.estimator)
        if isinstance(final, GenerativeClassifier):
            self.deltas_ = None
            return clone(final).set_params(criterion="ml"), final
        check_parameters(final)
        # Adaptation needs models of every frame, which windows would thin.
        final.set_params(windows=False)
        space = choose_space(clone(final), samples, y, weights)
        base, order = space.estimator, space.deltas
        self.deltas_ = DeltaFeatures(order).fit(samples) if order else None
        first = GenerativeClassifier(base, n_jobs=final.n_jobs)
        return first, final.set_params(estimator=base, deltas=0)

    @threads()
    def map_frames(self, X: Any, y: Any = None) -> Array:
        """Adapt to each speaker, and map their frames into the shared space.

        Parameters
        ----------
        X : DataFrame of n_samples rows, as in `fit`
        y : n_samples lists of words, default=None
            For a recogniser, transcripts to use in place of its own guesses.

        Returns
        -------
        ndarray of n_samples sequences or rows
            With the deltas of `deltas_`, if any. `canonical_` can score them.
        """
        check_is_fitted(self)
        settings = self._settings()
        samples, speakers = self._read(X, reset=False)
        if isinstance(self.canonical_, RECOGNIZERS):
            models = self.independent_, self.canonical_
            return map_utterances(*models, samples, speakers, settings, y)
        if y is not None:
            raise ValueError("Only a recogniser's map_frames takes y.")
        if self.deltas_ is not None:
            samples = self.deltas_.transform(samples)
        mapped = samples.copy()
        for rows in speakers:
            # The canonical models are too narrow to judge frames not yet transformed.
            own = samples[rows]
            guide = adapt(self.independent_, own, **settings)
            posteriors = guide.predict_proba(own)
            for _ in range(_N_DECODINGS):
                best = posteriors.argmax(axis=1)
                guesses, trust = self.classes_[best], posteriors.max(axis=1)
                mapped[rows] = _map_speaker(
                    self.canonical_, guide, own, guesses, trust, settings
                )
                posteriors = self.canonical_.predict_proba(mapped[rows])
                if (posteriors.argmax(axis=1) == best).all():
                    break
        return mapped

    def _ask(self, method: str, X: Any, *args: Any, **options: Any) -> Array:
        mapped = self.map_frames(X)
        return getattr(self.estimator_, method)(
            _for_estimator(self.estimator_, X, mapped), *args, **options
        )

    def predict(self, X: Any) -> Array:
        """Adapt to each speaker, and find each sample's class or words.

        Parameters
        ----------
        X : DataFrame of n_samples rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._ask("predict", X)

    @_inner_has("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        """Adapt to each speaker, and compute the class probabilities.

        Parameters
        ----------
        X : DataFrame of n_samples rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._ask("predict_proba", X)

    @_inner_has("decision_function")
    def decision_function(self, X: Any) -> Array:
        """Adapt to each speaker, and compute the decision function of `estimator_`.

        Parameters
        ----------
        X : DataFrame of n_samples rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
        """
        return self._ask("decision_function", X)

    @_inner_has("predict_lattices")
    def predict_lattices(self, X: Any, *, lattice_beam: float = 100.0) -> Array:
        """Adapt to each speaker, and find the best words and their close rivals.

        Parameters
        ----------
        X : DataFrame of n_samples rows, as in `fit`
        lattice_beam : float, default=100.0
            As in `Recognizer.predict_lattices`.

        Returns
        -------
        object ndarray of shape (n_samples,)
        """
        return self._ask("predict_lattices", X, lattice_beam=lattice_beam)

    @_inner_has("align")
    def align(self, X: Any, y: Any) -> Array:
        """Adapt to each speaker by the transcripts, and find when each word was spoken.

        Parameters
        ----------
        X : DataFrame of n_samples rows, as in `fit`
        y : n_samples lists of words

        Returns
        -------
        object ndarray of shape (n_samples,)
            As from `Recognizer.align`.
        """
        mapped = self.map_frames(X, y)
        return self.estimator_.align(mapped, y)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Adapt to each speaker, and compute the accuracy of the classes or words.

        Parameters
        ----------
        X : DataFrame of n_samples rows, as in `fit`
        y : n_samples labels or transcripts
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        return float(self._ask("score", X, y, sample_weight))


def _map_speaker(
    target: Any, guide: Any, samples: Array, y: Array, weights: Array, settings: Any
) -> Array:
    """Transform one speaker's samples to suit `target`; `guide` fills their gaps."""
    matrix, bias, _ = feature_transform(
        target, samples, y, sample_weight=weights, **settings
    )
    mapped = samples.copy()
    for index, sample in enumerate(samples):
        missing = np.isnan(sample)
        if missing.any():
            # The matrix would spread one gap over its whole frame.
            model = guide.estimators_[np.searchsorted(guide.classes_, y[index])]
            filled = model.impute(samples[index : index + 1])[0]
            sample = np.where(missing.all(axis=-1, keepdims=True), np.nan, filled)
        mapped[index] = sample @ matrix.T + bias
    return mapped


def _for_estimator(estimator: Any, X: Any, samples: Array) -> Any:
    """Keep X's other columns for the one classifier that may read them."""
    reads_them = isinstance(estimator, AugmentedClassifier)
    return with_frames(X, samples) if reads_them else samples
