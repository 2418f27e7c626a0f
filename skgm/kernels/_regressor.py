"""One number for each sequence, by ridge regression in the windows' score space."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted

from .._base import SequenceInputMixin, atomic, copy_input_attributes
from .._data import Array, check_real, check_weights
from .._training import threads
from ._base_space import product_with
from ._ridge import Training, fit_ridge, single, solve, weigh_parts
from ._window_map import WindowMap, fit_windows
from ._window_space import own_windows, unfitted_windows

_PENALTIES = 0.05, 0.5, 5.0, 50.0, 5000.0


class AugmentedRegressor(RegressorMixin, SequenceInputMixin, BaseEstimator):
    """Predict one number for each sequence, by ridge regression on its window scores.

    Each view of the windows is weighted by its leave-one-out error, which also chooses
    the penalty. It needs no tuning, and takes sequences of any length, with gaps.

    Parameters
    ----------
    C : "auto" or float, default="auto"
        The penalty on squared errors, beside half the squared length of `coef_`.
    windows : "auto" or WindowScoreSpace, default="auto"
        "auto" is the default one. A grid can reach settings such as `windows__n_taps`.

    Attributes
    ----------
    score_space_ : WindowScoreSpace
    coef_ : ndarray of shape (n_scores,)
    intercept_ : float
    C_ : float
        The penalty that was used.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    AugmentedClassifier : The same for classes.
    skgm.inspection.frame_contributions : Which frames made a prediction.

    References
    ----------
    .. [1] T. Jaakkola and D. Haussler, "Exploiting generative models in discriminative
       classifiers", NIPS 11, 1998.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.kernels import AugmentedRegressor
    >>> rng = np.random.default_rng(0)
    >>> rates = rng.uniform(0.2, 1.0, 60)
    >>> X = [np.sin(rate * np.arange(rng.integers(50, 90))) for rate in rates]
    >>> model = AugmentedRegressor().fit(X[:40], rates[:40])
    >>> model.score(X[40:], rates[40:]) > 0.9
    True
    """

    def __init__(self, *, C: float | str = "auto", windows: Any = "auto") -> None:
        self.C = C
        self.windows = windows

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including those of the default `windows`.

        Parameters
        ----------
        **params : dict

        Returns
        -------
        self
        """
        return super().set_params(**own_windows(self, params))

    @atomic
    @threads()
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the windows' mixtures, and then the regression.

        Parameters
        ----------
        X : n_samples sequences of shape (n_frames, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        automatic = isinstance(self.C, str) and self.C == "auto"
        name = "C, unless 'auto',"
        choices = _PENALTIES if automatic else [check_real(self.C, name, positive=True)]
        space = unfitted_windows(self.windows)
        data = self._pack(X, reset=True)
        copy_input_attributes(self, space)
        weights = check_weights(sample_weight, len(data))
        training = Training(data, weights, _check_targets(y, len(data)))
        sample = training.sequences(training.sample)
        # Single precision could not hold targets of every size.
        centre = np.average(training.targets, weights=training.weights)
        unit = abs(training.targets - centre).max() or 1.0
        targets = (training.targets[:, None] - centre) / unit

        def errors(gram: Array) -> list[float]:
            own, everyone = targets[training.sample], np.arange(len(gram))
            fits = (solve(gram, own, C * sample.weights, everyone) for C in choices)
            return [(sample.weights @ (fit[1] - own) ** 2).item() for fit in fits]

        vectors = fit_windows(space, sample)
        gram = weigh_parts(space, vectors, lambda gram: min(errors(gram)) ** 0.5)
        self.C_ = float(choices[np.argmin(errors(gram))])
        ridge = fit_ridge(
            training,
            lambda chosen: WindowMap(space).map(training.sequences(chosen), single),
            vectors,
            lambda chosen: targets[chosen],
            self.C_,
            gram,
        )
        self.score_space_, self.coef_ = space, unit * ridge.coef[0]
        self.intercept_ = float(centre + unit * ridge.intercept[0])
        return self

    def predict(self, X: Any) -> Array:
        """Predict each sequence's number.

        Parameters
        ----------
        X : n_samples sequences of shape (n_frames, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        data, weights = self._pack(X, reset=False), self.coef_[None]
        products = WindowMap(self.score_space_).map(data, product_with(weights))
        return products[:, 0] + self.intercept_


def _check_targets(y: Any, n_samples: int) -> Array:
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None."
        )
    y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
    if len(y) != n_samples:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_samples} and {len(y)}. "
            "y needs one number for each sequence."
        )
    return column_or_1d(y, warn=True)
