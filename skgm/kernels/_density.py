"""The augmented statistical model as a density."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import (
    Engine,
    MeanScoreMixin,
    atomic,
    copy_input_attributes,
    copy_input_tags,
)
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_integer,
    check_parameter,
    check_weights,
    make_rng,
)
from .._emissions import Categorical
from .._training import threads, warn
from ._base_space import own_base
from ._integration import Augmentation, Nodes
from ._scores import Scores

_MAX_NEWTON_STEPS = 50
# Newton's method holds a square matrix of this side: 200 MB.
_MAX_FITTED = 5000
# With fewer effective draws, neither an estimate nor its error can be trusted.
_FEW_DRAWS = 30
# The importance samples behind each one that `sample` returns.
_DRAWS_A_SAMPLE = 20


class AugmentedDensity(MeanScoreMixin, MetaEstimatorMixin, BaseEstimator):
    """A base density times an exponential model of its own derivatives.

    p(O) = p_base(O) exp(alpha @ grad log p_base(O)) / tau, as in Gales and Layton.
    Each length has its own tau, so lengths are as likely as under the base.

    Parameters
    ----------
    estimator : skgm density estimator
        A mixture or a sequence model with no inputs and an exact likelihood. Wrap it
        in `FrozenEstimator` if it is already fitted.
    alpha : array-like of shape (n_derivatives,), default=None
        None finds it by maximum likelihood. That gives 0 for a base that is itself at
        a maximum of the likelihood of the same data.
    wrt : str or collection of str, default="auto"
        What to differentiate by, as in `GenerativeScoreSpace`.
    method : {"auto", "quadrature", "importance"}, default="auto"
        How tau is found. "auto" uses quadrature for single frames of one feature, or
        of two with up to 9 Gaussians.
    n_draws : int, default=10_000
        The importance samples behind each tau.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    estimator_ : estimator
        The fitted base.
    alpha_ : ndarray of shape (n_derivatives,)
    seed_ : int
        Fixes the importance samples, so that scores do not change between calls.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    AugmentedClassifier : Learns the boundary between such densities directly.

    Notes
    -----
    An alpha can cancel the base's decay, such as a Gaussian's or a Gamma's. The density
    is probed far out along each axis, and alpha is refused if it does not fall there.
    That is no proof where frames depend on earlier ones, as in an autoregression.

    Importance sampling fails as alpha and the length grow, and warns under 30 effective
    draws. Up to 5,000 alphas can be fitted. NaN is refused, because the marginals have
    no closed form.

    References
    ----------
    .. [1] M. Gales and M. Layton, "Augmented statistical models for speech
       recognition", Trajectory Models for Speech Processing Workshop, 2005.

    Examples
    --------
    >>> from skgm.kernels import AugmentedDensity
    >>> from skgm.mixture import GaussianMixture
    >>> base = GaussianMixture.from_params(
    ...     weights=[1.0], means=[[0.0]], covariances=[[1.0]], covariance_type="diag"
    ... )
    >>> density = AugmentedDensity.from_params(estimator=base, alpha=[2.0])
    >>> round(density.log_normalizer()[0], 6)
    2.0
    """

    def __init__(
        self,
        estimator: Any,
        alpha: ArrayLike | None = None,
        *,
        wrt: Any = "auto",
        method: str = "auto",
        n_draws: int = 10_000,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.wrt = wrt
        self.method = method
        self.n_draws = n_draws
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = copy_input_tags(self.estimator, super().__sklearn_tags__())
        tags.input_tags.allow_nan = False
        return tags

    @classmethod
    def from_params(cls, estimator: Any, alpha: ArrayLike, **parameters: Any) -> Self:
        """Make a ready density from a fitted base.

        Parameters
        ----------
        estimator : fitted skgm density estimator
        alpha : array-like of shape (n_derivatives,)
        **parameters
            Any other arguments of the constructor.

        Returns
        -------
        AugmentedDensity
        """
        if not isinstance(estimator, FrozenEstimator):
            estimator = FrozenEstimator(estimator)
        density = cls(estimator, alpha, **parameters)
        density._adopt(density._new_base()[0])
        density._set_alpha([1])
        return density

    @atomic
    @threads()
    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the base unless it is frozen, and then alpha unless it is given.

        Parameters
        ----------
        X : n_samples sequences or rows, as `estimator` takes them
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        base, frozen = self._new_base()
        data = Engine(base).pack(X, reset=not frozen)
        weights = check_weights(sample_weight, len(data))
        self._adopt(
            base if frozen else Engine(base).fit(replace(data, weights=weights))
        )
        model = self._augmentation()
        _check_complete(base, data)
        if self.alpha is None:
            self.alpha_ = self._likeliest_alpha(model, data, weights)
        else:
            self._set_alpha(np.unique(data.lengths)[[0, -1]])
        return self

    def _new_base(self) -> tuple[Any, bool]:
        check_choice(self.method, "method", ("auto", "quadrature", "importance"))
        check_integer(self.n_draws, "n_draws", 100)
        return own_base(self.estimator)

    def _adopt(self, base: Any) -> None:
        self.estimator_ = base
        self.seed_ = int(make_rng(self.random_state).integers(2**31))
        copy_input_attributes(base, self)

    def _augmentation(self) -> Augmentation:
        check_is_fitted(self)
        kinds = Scores([self.estimator_], self.wrt, natural=False).kinds
        if not kinds:
            raise ValueError("wrt must name at least one kind of parameter.")
        return Augmentation(self.estimator_, kinds)

    def _set_alpha(self, lengths: Any) -> None:
        model = self._augmentation()
        flat = check_parameter(self.alpha, "alpha").ravel()
        self.alpha_ = check_parameter(flat, "alpha", (model.size,))
        for n_frames in lengths:
            self._check_valid(model, n_frames)

    def _check_valid(self, model: Augmentation, n_frames: int) -> None:
        if model.diverges(self.alpha_, n_frames):
            raise ValueError(
                "alpha gives no valid density: it cancels the base's decay, so tau is "
                "infinite. For a diagonal Gaussian, keep the weight of each variance's "
                "derivative below that variance."
            )

    def _uses_grid(self, model: Augmentation, n_frames: int) -> bool:
        if self.method == "quadrature" and not model.has_grid(n_frames):
            raise ValueError(
                "method='quadrature' covers single frames of one feature, or of two "
                "with up to 9 Gaussians. Use method='importance'."
            )
        return self.method != "importance" and model.has_grid(n_frames)

    def _nodes(
        self, model: Augmentation, alpha: Array, n_frames: int, n_draws: int
    ) -> Nodes:
        if self._uses_grid(model, n_frames):
            return model.grid(alpha)
        rng = np.random.default_rng([self.seed_, n_frames])
        return model.draws(alpha, n_frames, n_draws, rng)

    def _likeliest_alpha(
        self, model: Augmentation, data: Sequences, weights: Array
    ) -> Array:
        """Match the model's mean derivatives to the data's, by Newton's method."""
        if model.size > _MAX_FITTED:
            raise ValueError(
                f"alpha would have {model.size} entries, but at most {_MAX_FITTED} can "
                "be fitted. Use a smaller base or fewer kinds in wrt."
            )
        proportions = weights * np.isfinite(model.log_likelihoods(data))
        if not proportions.any():
            raise ValueError("No sequence of X is long enough for the estimator.")
        proportions /= proportions.sum()
        target = proportions @ model.derivatives(data)
        by_length = np.bincount(data.lengths, proportions)
        lengths, alpha = np.flatnonzero(by_length), np.zeros(model.size)
        for _ in range(_MAX_NEWTON_STEPS):
            gap, fisher, noise = target.copy(), np.zeros((model.size,) * 2), 1e-12
            for n_frames, proportion in zip(lengths, by_length[lengths]):
                n_draws = max(round(proportion * self.n_draws), 100)
                nodes = self._nodes(model, alpha, int(n_frames), n_draws)
                scores = model.derivatives(nodes.data)
                masses = softmax(nodes.log_masses + scores @ alpha)
                mean = masses @ scores
                scores = (scores - mean) * np.sqrt(masses)[:, None]
                gap -= proportion * mean
                fisher += proportion * scores.T @ scores
                if nodes.samples is not None:
                    noise += model.size * proportion**2 * (masses @ masses)
            if isinstance(model.model.emission, Categorical):
                # A rare symbol has almost no curvature; this keeps its step near 1.
                fisher += np.diag(abs(gap))
            # A derivative that is always 0 has no weight to find.
            units = np.sqrt(fisher.diagonal())
            units[units == 0] = np.inf
            fisher = fisher / units / units[:, None] + 1e-6 * np.eye(model.size)
            step = np.linalg.solve(fisher, gap / units) / units
            gain = step @ gap
            # The draws describe the model only within about a deviation of alpha.
            step /= max(np.sqrt(max(gain, 0)), 1)
            if gain <= 3 * noise:
                return alpha + step if alpha.any() else alpha
            while any(model.diverges(alpha + 2 * step, n) for n in lengths[[0, -1]]):
                step /= 2
            alpha = alpha + step
        warn(
            f"alpha did not converge in {_MAX_NEWTON_STEPS} steps. The data may lie "
            "too far from the base, or be too few for a maximum to exist.",
            ConvergenceWarning,
            stacklevel=5,
        )
        return alpha

    @threads()
    def log_normalizer(self, n_frames: int | None = None) -> tuple[float, float]:
        """Compute log tau and its standard error, which is tau's relative error.

        Parameters
        ----------
        n_frames : int, default=None
            The sequences' length, which a chain model needs.

        Returns
        -------
        log_tau, standard_error : float
            For quadrature, the error is the change from a coarser rule.
        """
        model = self._augmentation()
        if model.is_chain:
            return self._log_tau(model, check_integer(n_frames, "n_frames"))
        return self._log_tau(model, _one_frame(n_frames))

    def _log_tau(self, model: Augmentation, n_frames: int) -> tuple[float, float]:
        if not self.alpha_.any():
            return 0.0, 0.0
        self._check_valid(model, n_frames)
        nodes = self._nodes(model, self.alpha_, n_frames, self.n_draws)
        log_tau, masses = self._weigh(model, nodes)
        if nodes.samples is not None:
            return log_tau, float(masses.std(ddof=1) * np.sqrt(len(masses)))
        # A chain gives a single frame only its length's share of the mass.
        log_taus = [
            self._weigh(model, grid)[0] - logsumexp(grid.log_masses)
            for grid in (nodes, model.grid(self.alpha_, 4))
        ]
        return float(log_taus[0]), float(np.ptp(log_taus))

    def _weigh(self, model: Augmentation, nodes: Nodes) -> tuple[float, Array]:
        """Return the log of the nodes' augmented mass, and each one's share of it."""
        logs = nodes.log_masses + model.derivatives(nodes.data, self.alpha_)
        masses = softmax(logs)
        if nodes.samples is not None and masses @ masses > 1 / _FEW_DRAWS:
            warn(
                f"Only {1 / (masses @ masses):.0f} of {len(masses)} importance samples "
                "count, so the result and its standard error are unreliable. Raise "
                "n_draws, or use a smaller alpha or shorter sequences.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return float(logsumexp(logs)), masses

    @threads()
    def score_samples(self, X: Any, normalize: bool = True) -> Array:
        """Compute the log density of each sample.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`
        normalize : bool, default=True
            Whether to subtract log tau, which costs an integral for each length.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        model = self._augmentation()
        _check_complete(self.estimator_, data := Engine(self.estimator_).pack(X))
        scores = model.log_likelihoods(data) + model.derivatives(data, self.alpha_)
        if normalize:
            for n_frames in np.unique(data.lengths[np.isfinite(scores)]):
                scores[data.lengths == n_frames] -= self._log_tau(model, n_frames)[0]
        return scores

    @threads()
    def sample(
        self,
        n_samples: int = 1,
        n_frames: int | None = None,
        *,
        random_state: Any = None,
    ) -> tuple[Array, Array]:
        """Draw by resampling at least `n_draws` importance samples, so some may repeat.

        Parameters
        ----------
        n_samples : int, default=1
        n_frames : int, default=None
            The sequences' length. None takes the lengths that the base would.
        random_state : int, RandomState, Generator or None, default=None
            None uses the estimator's.

        Returns
        -------
        X : n_samples sequences or rows
        states : n_samples paths or components
            The likeliest under the base, as the augmented model has none of its own.
        """
        model = self._augmentation()
        n_samples = check_integer(n_samples, "n_samples")
        rng = make_rng(self.random_state if random_state is None else random_state)
        if model.is_chain:
            length = () if n_frames is None else (n_frames,)
            drawn = self.estimator_.sample(n_samples, *length, random_state=rng)[0]
            lengths = np.array([len(frames) for frames in drawn])
        else:
            lengths = np.full(n_samples, _one_frame(n_frames))
        X, paths = np.empty((2, n_samples), object)
        for length, count in zip(*np.unique(lengths, return_counts=True)):
            self._check_valid(model, length)
            n_draws = max(self.n_draws, _DRAWS_A_SAMPLE * count)
            nodes = model.draws(self.alpha_, length, n_draws, rng)
            masses = self._weigh(model, nodes)[1]
            own = lengths == length
            X[own], paths[own] = model.resample(nodes, masses, count, rng)
        if hasattr(model.model, "viterbi"):
            return X, paths
        X = X if model.is_chain else np.concatenate(X)
        base = deepcopy(self.estimator_)
        vars(base).pop("feature_names_in_", None)
        return X, base.predict(X) if hasattr(base, "predict") else np.zeros(len(X), int)


def _one_frame(n_frames: Any) -> int:
    if n_frames not in (None, 1):
        raise ValueError("n_frames is for chain models, but estimator takes rows.")
    return 1


def _check_complete(base: Any, data: Sequences) -> None:
    if (
        data.has_missing
        and np.isnan(data.frames[:, Engine(base).modelled_columns()]).any()
    ):
        raise ValueError(
            "X contains NaN, but an AugmentedDensity has no marginals in closed form. "
            "Impute the missing values first."
        )
