"""Segment models: hidden semi-Markov, segmental and trended HMMs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from ..._base import by_partition, shape_of
from ..._data import Array, Sequences, check_integer, check_parameter, ragged
from ..._training import Tolerance
from ...emissions import Gaussian
from ...emissions._segments import Segments, check_segment
from ...transitions import SemiMarkov
from .._base import check_length
from .._hmm._estimator import HMM


def _has_frames(model: Any) -> bool:
    """Tell whether each frame has a score of its own, given only its state."""
    return model.segment == "frames"


class SegmentModel(HMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A chain of states that each emit a whole segment, of explicit duration.

    `predict` and `decode` give the states of the best segmentation. `decode_nbest`
    and `sample_paths` need segment="frames".

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states.
    segment : {"frames", "regions", "random-mean", "trend"}, default="frames"
        A segment's frames are independent (the hidden semi-Markov model); or fall into
        `n_regions` equal parts, each with a Gaussian; or scatter around a mean that the
        segment draws (the segmental HMM); or follow a polynomial of `degree`.
    duration, max_duration, duration_prior
        The distribution of a segment's length, as in `skgm.transitions.SemiMarkov`.
    n_regions : int, default=3
        For segment="regions".
    degree : int, default=1
        For segment="trend"; at most 4.
    covariance_type : str or structure object, default="diag"
        As in `GaussianHMM`. "random-mean" and "trend" need "diag".
    topology : {"ergodic", "left-right", "bakis"} or array-like, default="ergodic"
        As in `GaussianHMM`, but durations take the place of staying. Only a state with
        no way out follows itself, with a new segment.
    end : {"any", "last"}, default="any"
        With "any", the last segment is censored: it may go on after the sequence. With
        "last", it is complete and belongs to the last state.
    init : {"auto", "segments", "kmeans", "random"} or dict, default="auto"
        How to start the `GaussianHMM` from which training starts. A dict gives starting
        values, named as the fitted attributes are without the last underscore.
    frozen : collection of str, default=()
        Names, as in `init`, of parameters that keep their starting values. "durations"
        stands for all those of the durations.
    start, variance_floor
        As in `GaussianHMM`.
    max_iter, tol, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.

    Attributes
    ----------
    startprob_, endprob_ : ndarray of shape (n_states,)
    transmat_ : ndarray of shape (n_states, n_states)
        From one segment to the next. Row i sums to 1 - endprob_[i].
    means_ : ndarray of shape (n_states, n_features)
        Of shape (n_states, n_regions, n_features) for regions. For a trend, its value
        where the segment begins.
    covariances_ : ndarray
        Of frames within a segment, shaped as in `GaussianHMM`, or `GMMHMM` for regions.
    mean_variances_ : ndarray of shape (n_states, n_features)
        For "random-mean": the variances of the segments' means.
    trends_ : ndarray of shape (n_states, degree, n_features)
        For "trend": the coefficients of u, u ** 2, ..., where u = (j + 1/2) / d for
        frame j, from 0, of d.
    duration_means_, duration_shapes_, durationprob_, tailprob_, max_duration_
        Those that `duration` needs, as in `SemiMarkov`.
    state_occupancy_, history_, n_iter_, converged_, n_features_in_
        As in `GaussianHMM`.

    See Also
    --------
    skgm.transitions.SemiMarkov : Durations under any emission.

    Notes
    -----
    The likelihood sums exactly over all segmentations. Frame j, from 0, of a segment of
    d frames is at the place u = (j + 1/2) / d, and in region floor(u * n_regions).
    Frames beyond `max_duration` are independent, and come from the last region, the end
    of the trend, or the random mean's marginal. `SemiMarkov` gives the limit on size.
    With start="stationary", d of the first segment is the part that the sequence shows.
    If frames depend on their segment, a filter's cost for each frame grows as the
    square of `max_duration`.

    Training starts from a plain HMM, which tells states apart by level and spread.
    States that differ only in slope or duration may need `init`, `states=` or `n_init`.

    Score spaces are of the first order. In their `wrt`, "durations" stands for the
    logits of a free table, or else log(mean - 1).

    References
    ----------
    .. [1] M. Ostendorf, V. Digalakis and O. Kimball, "From HMM's to segment models: A
       unified view of stochastic modeling for speech recognition", IEEE Transactions on
       Speech and Audio Processing 4(5), 1996.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import SegmentModel
    >>> series = np.tile(np.repeat([0.0, 5.0], [4, 9]), 20) + np.cos(np.arange(260))
    >>> model = SegmentModel(2, duration="poisson").fit([series])
    >>> model.expected_durations().round()
    array([4., 9.])
    >>> model.predict_segments([series[:15]])[0]
    array([[ 0,  4,  0],
           [ 4, 13,  1],
           [13, 15,  0]])
    """

    def __init__(
        self,
        n_states: int = 2,
        *,
        segment: str = "frames",
        duration: str = "negative-binomial",
        max_duration: int | str = "auto",
        n_regions: int = 3,
        degree: int = 1,
        covariance_type: Any = "diag",
        topology: str | ArrayLike = "ergodic",
        end: str = "any",
        start: str = "free",
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: Any = (),
        duration_prior: float = 1.0,
        variance_floor: float = 1e-6,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        n_init: int = 1,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_states = n_states
        self.segment = segment
        self.duration = duration
        self.max_duration = max_duration
        self.n_regions = n_regions
        self.degree = degree
        self.covariance_type = covariance_type
        self.topology = topology
        self.end = end
        self.start = start
        self.init = init
        self.frozen = frozen
        self.duration_prior = duration_prior
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_params(  # type: ignore[override]
        cls,
        *,
        means: ArrayLike,
        covariance_type: Any = "diag",
        end: str = "any",
        max_duration: int | None = None,
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model. The arrays given decide `segment` and `duration`.

        Parameters
        ----------
        means : array-like of shape (n_states, n_features)
            Of shape (n_states, n_regions, n_features) for regions.
        covariance_type : str, default="diag"
        end : {"any", "last"}, default="any"
            With "last", what each row of `transmat` lacks of 1 is its exit.
        max_duration : int, default=None
            None is the width of `durationprob`, or else 100.
        **arrays : array-like
            `startprob`, `transmat` and `covariances`, and perhaps `endprob`, `trends`
            or `mean_variances`. Durations are free with `durationprob`, negative
            binomial with `duration_means` and `duration_shapes`, and Poisson with
            `duration_means` alone; these take a `tailprob`, by default 0.5. For
            geometric ones, pass `duration_means` and shapes of 1, and no `tailprob`.

        Returns
        -------
        SegmentModel
        """
        n_axes = check_parameter(means, "means").ndim
        axes = "n_states", *["n_regions"] * (n_axes >= 3), "n_features"
        shape = shape_of(means, "means", *axes)
        model = cls(shape[0], covariance_type=covariance_type, end=end)
        if n_axes == 3:
            model.segment, model.n_regions = "regions", shape[1]
        elif "trends" in arrays:
            trends = check_parameter(arrays["trends"], "trends")
            model.segment, model.degree = "trend", np.atleast_2d(trends).shape[1]
        elif "mean_variances" in arrays:
            model.segment = "random-mean"
        ones = np.ones(shape[0])
        if "durationprob" in arrays:
            model.duration = "free"
        elif "duration_shapes" not in arrays:
            model.duration = "poisson"
        elif "tailprob" not in arrays and np.array_equal(
            arrays["duration_shapes"], ones
        ):
            model.duration = "geometric"
            del arrays["duration_shapes"]
        model.max_duration = "auto" if max_duration is None else max_duration
        model._adopt_chain({"means": means, **arrays}, shape[-1])
        return model.set_params(max_duration=model.max_duration_)  # type: ignore[attr-defined]

    def _parts(self) -> tuple[Any, Any]:
        chain = SemiMarkov(self.duration, self.max_duration, self.duration_prior)
        if check_segment(self.segment, self.n_regions, self.degree) == "frames":
            return Gaussian(self.covariance_type), chain
        settings = self.segment, self.covariance_type, self.n_regions, self.degree
        return Segments(*settings), chain

    decode_nbest = available_if(_has_frames)(HMM.decode_nbest)
    sample_paths = available_if(_has_frames)(HMM.sample_paths)

    def sample(  # type: ignore[override]
        self,
        n_samples: int = 1,
        n_frames: int | None = None,
        *,
        random_state: Any = None,
    ) -> tuple[Array, Array]:
        """Draw sequences with their states, as `HMM.sample` does.

        With end="last" and segments whose frames are not independent, `n_frames` must
        be None.
        """
        if _has_frames(self):
            return super().sample(n_samples, n_frames, random_state=random_state)
        model: Any = self._model()
        rng, n_frames = self._rng(random_state), check_length(model, n_frames)
        n_samples = check_integer(n_samples, "n_samples")
        frames, paths = zip(*(model.sample(n_frames, rng) for _ in range(n_samples)))
        return ragged(frames), ragged(paths)

    @by_partition
    def predict_segments(self, X: Any) -> Array:
        """Find the likeliest segmentation of each sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_segments, 3): the start, stop and state.
        """

        def rows(states: Array, is_start: Array) -> Array:
            starts = np.flatnonzero(is_start)
            return np.column_stack([starts, [*starts[1:], len(states)], states[starts]])

        def best(model: Any, block: Sequences) -> Array:
            _, states, starts = model.chain.best_segments(*model.cells(block), block)
            return ragged(list(map(rows, block.split(states), block.split(starts))))

        return np.concatenate(self._map(X, best))
