"""Vocal tract length normalisation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._base import Engine, atomic, mean_score
from .._data import (
    Array,
    FrameOutputMixin,
    Sequences,
    check_choice,
    check_distribution,
    check_integer,
    check_parameter,
    group_rows,
    labelled,
    make_rng,
    ragged,
    side_names,
    with_frames,
)
from .._training import quiet
from ..mixture import GaussianMixture
from ..preprocessing import MFCC
from ..preprocessing._mfcc import analysis_of, as_waveforms, samples_for
from ..recognition import Recognizer
from ..recognition._alignment import frame_states
from ..recognition._inputs import check_transcripts

# A group's covariance borrows this many frames from training, so one frame is enough.
_BORROWED_FRAMES = 50
# Far narrower than real voices, since densities overstate what one word tells.
_PRIOR_WIDTH = 0.008
# How many warped frames are held at once.
_BATCH_FRAMES = 500_000


class VTLN(
    FrameOutputMixin,
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Compute cepstra under the frequency warp that best fits each speaker.

    It takes the place of `MFCC` in a pipeline, and needs no labels. `fit` trains a
    density of normalised cepstra. A speaker's warp is the one under which that density
    finds their speech most probable, with the warp's Jacobian counted. The density
    sees cepstra less the speaker's mean, so that a microphone is not taken for a
    vocal tract; per utterance, only loudness is removed. The output keeps its mean.

    Parameters
    ----------
    mfcc : MFCC, default=None
        The front end, whose own `warp` is replaced. None is ``MFCC()``.
    estimator : density of frames or of sequences, or Recognizer, default=None
        None is a mixture of up to 16 diagonal Gaussians. A recogniser is trained on
        transcripts. It decodes the unwarped speech, and scores every warp on that path.
    warps : array-like of shape (n_warps,), default=None
        At most 1,000 candidates, from 0.5 to 2. None is 0.8 to 1.2 in steps of 0.02.
    prior : array-like of shape (n_warps,) or "uniform", default=None
        Their probabilities. "uniform" gives maximum likelihood. None is a narrow
        bell about 1, which holds a single word back and yields to longer speech.
    per : {"auto", "speaker", "sequence"}, default="auto"
        What shares a warp. "speaker" needs a DataFrame with `frames` and `speaker`
        columns. "auto" is "speaker" if `fit` got those, and "sequence" otherwise.
    n_passes : int, default=1
        How many times `fit` warps the training data and trains the density again.
    random_state : int, RandomState instance or None, default=None
        Seeds the default density.

    Attributes
    ----------
    mfcc_ : MFCC
    estimator_ : estimator
    warps_, prior_ : ndarray of shape (n_warps,)
    per_ : {"speaker", "sequence"}
    covariances_ : ndarray of shape (n_warps + 1, n_features, n_features)
        Of the training cepstra with no warp, then under each candidate.

    See Also
    --------
    SpeakerAdaptiveClassifier : Learns an affine map of each speaker's features.
    skgm.preprocessing.MFCC : The analysis whose frequencies are warped.

    Notes
    -----
    For T frames x(a) under the warp a, the log likelihood is ``log p(x(a)) + T / 2 *
    (log det S(a) - log det S(1))``. The second term is the Jacobian, without which a
    warp gains by shrinking the cepstra. `S(a)` is the scatter of `x(a)`, plus 50
    frames' worth of the training covariance under `a`. The term is exact for a linear
    map, and a warp is only nearly linear in the cepstra.

    Each warp costs a filterbank product and a scoring pass, and the warps share their
    FFTs. The default prior is a Gaussian about 1 with deviation 0.008.

    References
    ----------
    .. [1] L. Lee and R. C. Rose, "A frequency warping approach to speaker
       normalization", IEEE Transactions on Speech and Audio Processing 6(1), 1998.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.adaptation import VTLN
    >>> from skgm.preprocessing import MFCC
    >>> waveforms = list(np.random.default_rng(0).normal(0, 0.1, (3, 4000)))
    >>> vtln = VTLN(MFCC(sample_rate=8000), random_state=0).fit(waveforms)
    >>> vtln.transform(waveforms)[0].shape, vtln.estimate_warps(waveforms).shape
    ((49, 13), (3,))
    """

    def __init__(
        self,
        mfcc: MFCC | None = None,
        estimator: Any = None,
        *,
        warps: ArrayLike | None = None,
        prior: ArrayLike | str | None = None,
        per: str = "auto",
        n_passes: int = 1,
        random_state: Any = None,
    ) -> None:
        self.mfcc = mfcc
        self.estimator = estimator
        self.warps = warps
        self.prior = prior
        self.per = per
        self.n_passes = n_passes
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    @atomic
    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the density of normalised cepstra.

        Parameters
        ----------
        X : n_sequences waveforms, or a DataFrame with `frames` and `speaker` columns
        y : n_sequences lists of words, default=None
            Only a `Recognizer` needs them.

        Returns
        -------
        self
        """
        self._check_parameters(X)
        n_passes = check_integer(self.n_passes, "n_passes", 0)
        seed = int(make_rng(self.random_state).integers(2**31))
        self.mfcc_ = (MFCC() if self.mfcc is None else clone(self.mfcc)).fit(X)
        scatter, n_frames, plain, order = 0.0, 0, [], []
        analysis = analysis_of(self.mfcc_, [1.0, *self.warps_])
        for rows, samples in self._groups(X):
            scatters = []
            order.extend(rows)
            for batch, cepstra, own, bounds in self._centred(analysis, samples):
                scatters.append(own)
                if not batch.start:
                    plain += np.split(cepstra[0].copy(), bounds[1:-1])
            scatter += np.concatenate(scatters)
            n_frames += bounds[-1]
        self.covariances_ = np.divide(scatter, n_frames)
        words = None
        if isinstance(self.estimator, Recognizer):
            transcripts = check_transcripts(y, len(order))
            words = [transcripts[row] for row in order]
        self._train(plain, words, seed)
        for _ in range(n_passes):
            warped = []
            for _, samples, scores in self._scored(X):
                chosen = analysis.only([1 + self._best(scores)])
                _, cepstra, _, bounds = next(self._centred(chosen, samples))
                warped += np.split(cepstra[0], bounds[1:-1])
            self._train(warped, words, seed)
        return self

    @labelled("transform")
    def transform(self, X: Any) -> Any:
        """Compute the cepstra, under each speaker's or utterance's best warp.

        Parameters
        ----------
        X : n_sequences waveforms, or a DataFrame with `frames` and `speaker` columns

        Returns
        -------
        ndarray of shape (n_sequences,) and dtype object, or DataFrame
            As from `MFCC`.
        """
        check_is_fitted(self)
        analysis = analysis_of(self.mfcc_, self.warps_)
        found = {}
        for rows, samples, scores in self._scored(X):
            chosen = analysis.only([self._best(scores)])
            found.update({row: chosen(item)[0] for row, item in zip(rows, samples)})
        return with_frames(X, ragged([found[row] for row in sorted(found)]))

    def estimate_warps(self, X: Any) -> Array:
        """Find the warps that `transform` would use.

        Parameters
        ----------
        X : n_sequences waveforms, or a DataFrame with `frames` and `speaker` columns

        Returns
        -------
        ndarray of shape (n_sequences,)
            Above 1 for a voice higher than those of training.
        """
        check_is_fitted(self)
        warps = np.empty(len(as_waveforms(X)))
        for rows, _, scores in self._scored(X):
            warps[rows] = self.warps_[self._best(scores)]
        return warps

    def score_samples(self, X: Any) -> Array:
        """Compute the log likelihood, summed over the prior on warps.

        Parameters
        ----------
        X : n_sequences waveforms, or a DataFrame with `frames` and `speaker` columns

        Returns
        -------
        ndarray of shape (n_sequences,)
            A speaker's utterances share one warp, so each is scored given that
            speaker's earlier rows. They add up to the speaker's log likelihood.
        """
        check_is_fitted(self)
        result = np.full(len(as_waveforms(X)), -np.inf)
        for rows, _, scores in self._scored(X):
            possible = _possible(scores)
            joint = scores[:, possible].cumsum(axis=1) + self._log_prior()[:, None]
            result[rows[possible]] = np.diff(logsumexp(joint, axis=0), prepend=0)
        return result

    def score(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the mean of `score_samples`.

        Parameters
        ----------
        X : n_sequences waveforms, or a DataFrame with `frames` and `speaker` columns
        y : ignored
        sample_weight : array-like of shape (n_sequences,), default=None

        Returns
        -------
        float
        """
        return mean_score(self.score_samples(X), sample_weight)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the output's columns, as `MFCC` does.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of shape (n_features,)
        """
        check_is_fitted(self)
        return self.mfcc_.get_feature_names_out()

    def _check_parameters(self, X: Any) -> None:
        if not isinstance(self.mfcc, MFCC | None):
            raise TypeError(f"mfcc must be an MFCC, not {self.mfcc!r}.")
        is_density = hasattr(self.estimator, "score_samples")
        if not (is_density or isinstance(self.estimator, Recognizer | None)):
            raise TypeError(
                "estimator must have score_samples, which "
                f"{type(self.estimator).__name__} lacks."
            )
        default = np.arange(40, 61) / 50
        warps = check_parameter(default if self.warps is None else self.warps, "warps")
        inside = ((warps >= 0.5) & (warps <= 2)).all()
        if warps.ndim != 1 or not 0 < len(warps) <= 1000 or not inside:
            raise ValueError(
                "warps must be a list of 1 to 1,000 numbers from 0.5 to 2."
            )
        prior: Any = self.prior
        if prior is None:
            prior = softmax(np.maximum(-(((warps - 1) / _PRIOR_WIDTH) ** 2) / 2, -600))
        elif isinstance(prior, str):
            check_choice(prior, "prior", ("uniform",))
            prior = np.full(len(warps), 1 / len(warps))
        self.warps_ = warps
        self.prior_ = check_distribution(prior, "prior", warps.shape)
        self.per_ = check_choice(self.per, "per", ("auto", "speaker", "sequence"))
        if self.per == "auto":
            self.per_ = "speaker" if "speaker" in side_names(X) else "sequence"

    def _groups(self, X: Any) -> Iterator[tuple[Any, list[Array]]]:
        """Yield the rows that share a warp, and their samples."""
        items = as_waveforms(X)
        groups: Any = np.arange(len(items))[:, None]
        if self.per_ == "speaker":
            groups = group_rows(X, "speaker").values()
        for rows in groups:
            yield rows, [samples_for(self.mfcc_, items[row], row) for row in rows]

    def _centred(
        self, analysis: Any, samples: list[Array]
    ) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Yield what the density sees of a group, for a batch of warps at a time.

        Each item is the batch, cepstra of shape (n_warps, n_frames, n_features),
        their scatter about the mean, and the bounds of the utterances.
        """
        n_frames = sum(len(item) // analysis.step + 1 for item in samples)
        size = max(_BATCH_FRAMES // n_frames, 1)
        for start in range(0, len(analysis.filters), size):
            batch = slice(start, start + size)
            parts = list(map(analysis.only(batch), samples))
            cepstra = np.concatenate(parts, axis=1)
            means = cepstra.mean(axis=1, keepdims=True)
            cepstra -= means
            scatter = cepstra.mT @ cepstra
            # One word's mean is mostly its vowel, so only its loudness is removed.
            if self.per_ == "sequence" and analysis.cosines is None:
                cepstra += means - means.mean(axis=2, keepdims=True)
            elif self.per_ == "sequence":
                cepstra[:, :, 1:] += means[:, :, 1:]
            yield batch, cepstra, scatter, np.cumsum([0, *(p.shape[1] for p in parts)])

    def _train(self, sequences: list[Array], words: Any, seed: int) -> None:
        if words is not None:
            self.estimator_ = clone(self.estimator).fit(sequences, words)
            return
        frames = np.concatenate(sequences)
        if self.estimator is None:
            size = min(max(len(frames) // 100, 1), 16)
            # A warp is chosen long before the mixture's last digits settle.
            density = GaussianMixture(
                size, covariance_type="diag", tol=1e-2, random_state=seed
            )
        else:
            density = clone(self.estimator)
        self.estimator_ = density.fit(frames if _takes_rows(density) else sequences)

    def _scored(self, X: Any) -> Iterator[tuple[Any, list[Array], Array]]:
        """Yield each group, with log likelihoods of shape (n_warps, n_utterances)."""
        analysis = analysis_of(self.mfcc_, [1.0, *self.warps_])
        variances = np.diag(self.covariances_[0])
        ridge = 1e-6 * (variances.mean() + 1e-6) * np.eye(len(variances))
        borrowed = _BORROWED_FRAMES * self.covariances_ + ridge
        for rows, samples in self._groups(X):
            scores, volumes = [], []
            for batch, cepstra, own, bounds in self._centred(analysis, samples):
                if not batch.start:
                    states = self._best_states(cepstra[0], bounds)
                scores.append(self._log_densities(cepstra, bounds, states))
                scatter = own + borrowed[batch]
                volumes.extend(np.linalg.slogdet(scatter).logabsdet / 2)
            # A linear map A multiplies the covariance's determinant by det(A) ** 2.
            jacobians = np.outer(np.subtract(volumes, volumes[0]), np.diff(bounds))
            # Silence or a single frame is all mean, and no warp stretches it.
            jacobians *= own.max() > 1e-12
            yield rows, samples, (np.concatenate(scores) + jacobians)[1:]

    def _best_states(self, frames: Array, bounds: Array) -> Array | None:
        """Return each frame's state, if the estimator is a recogniser."""
        if not isinstance(self.estimator_, Recognizer):
            return None
        utterances = np.split(frames, bounds[1:-1])
        with quiet(UserWarning):  # An utterance that no words fit has no say.
            found = self.estimator_.align(
                utterances, self.estimator_.predict(utterances)
            )
        return frame_states(found, np.diff(bounds))

    def _log_densities(
        self, cepstra: Array, bounds: Array, states: Array | None
    ) -> Array:
        if states is not None:
            rows = Sequences.from_rows(np.concatenate(cepstra))
            rows = replace(rows, states=np.tile(states, len(cepstra)))
            scores = (
                Engine(self.estimator_)
                .model()
                .score_frames(rows)
                .reshape(len(cepstra), -1)
            )
            scores[:, states < 0] = -np.inf
            return np.add.reduceat(scores, bounds[:-1], 1)
        if _takes_rows(self.estimator_):
            scores = self.estimator_.score_samples(np.concatenate(cepstra))
            return np.add.reduceat(scores.reshape(len(cepstra), -1), bounds[:-1], 1)
        sequences = [s for frames in cepstra for s in np.split(frames, bounds[1:-1])]
        return self.estimator_.score_samples(sequences).reshape(len(cepstra), -1)

    def _log_prior(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.prior_)

    def _best(self, scores: Array) -> int:
        totals = scores[:, _possible(scores)].sum(axis=1)
        # Ties, as in silence, go to the mildest warp.
        return int(np.argmax(totals + self._log_prior() - 1e-6 * abs(self.warps_ - 1)))


def _possible(scores: Array) -> Array:
    """An utterance too short for the density's chain says nothing of the warp."""
    return np.isfinite(scores.max(axis=0))


def _takes_rows(density: Any) -> bool:
    return get_tags(density).input_tags.two_d_array
