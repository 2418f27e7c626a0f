"""The display of Gaussians in a plane."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from .._base import Engine
from .._data import Array, check_parameter, check_real
from .._emissions import Gaussians
from .._emissions._graphs import feature_index
from ._common import PLAIN, Display, add_legend, final_model, names_for, state_colors


class EllipseDisplay(Display):
    """Gaussians as ellipses, over the data.

    Parameters
    ----------
    means : array-like of shape (n_states, 2) or (n_states, n_mix, 2)
        The Gaussians of one state share a colour.
    covariances : array-like of shape (n_states, 2, 2) or (n_states, n_mix, 2, 2)
    points : array-like of shape (n_points, 2), default=None
    states : array-like of shape (n_points,), default=None
        Colours the points.
    feature_names, state_names : list of str, default=None

    Attributes
    ----------
    ellipses_ : list of Ellipse
    scatter_ : PathCollection or None
    ax_ : Axes
    figure_ : Figure

    See Also
    --------
    DensityDisplay : Draws the densities of one column.

    Examples
    --------
    >>> from skgm.plot import EllipseDisplay
    >>> len(EllipseDisplay([[0, 0]], [[[2, 1], [1, 2]]]).plot().ellipses_)
    1
    """

    def __init__(
        self,
        means: Any,
        covariances: Any,
        *,
        points: Any = None,
        states: Any = None,
        feature_names: Any = None,
        state_names: Any = None,
    ) -> None:
        self.means = means
        self.covariances = covariances
        self.points = points
        self.states = states
        self.feature_names = feature_names
        self.state_names = state_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        *,
        features: Any = (0, 1),
        coverage: float = 0.95,
        state_names: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw the marginals of two features, given by position or name.

        `X` is data as `fit` takes them, and is coloured by `predict`. In a pipeline,
        features and points are those that reach the last step.
        """
        model = final_model(estimator)
        gaussians = _gaussians(model)
        size = gaussians.shape[-1]
        columns = list(getattr(model, "feature_names_in_", ()))
        pair = [feature_index(item, "features", size, columns) for item in features]
        if len(pair) != 2 or pair[0] == pair[1]:
            raise ValueError(f"features must be two different ones, not {features!r}.")
        shape = gaussians.shape[:-1] or (1,)
        matrices = gaussians.covariance.dense()[:, pair][:, :, pair]
        matrices = np.broadcast_to(matrices, (len(gaussians.means), 2, 2))
        points = states = None
        if X is not None:
            X = _last_input(estimator, X)
            points = Engine(model).pack(X).values[:, pair]
            if hasattr(model, "predict"):
                states = model.predict(X)
                states = np.concatenate(states) if states.dtype == object else states
        if state_names is None and not hasattr(model, "transmat_"):
            state_names = names_for(None, shape[0], "", "component ")
        return cls(
            gaussians.means[:, pair].reshape(*shape, 2),
            matrices.reshape(*shape, 2, 2),
            points=points,
            states=states,
            feature_names=[columns[k] if columns else f"x{k}" for k in pair],
            state_names=state_names,
        ).plot(ax, coverage=coverage)

    def plot(self, ax: Any = None, *, coverage: float = 0.95) -> Self:
        """Draw ellipses that each hold the share `coverage` of their Gaussian."""
        if check_real(coverage, "coverage", positive=True) >= 1:
            raise ValueError(f"coverage must be under 1, not {coverage}.")
        means = check_parameter(self.means, "means")
        if means.ndim not in (2, 3) or means.shape[-1] != 2:
            raise ValueError(f"means must be points in a plane, not {means.shape}.")
        matrices = check_parameter(self.covariances, "covariances", (*means.shape, 2))
        names = names_for(self.state_names, len(means), "state_names", "state ")
        features = names_for(self.feature_names, 2, "feature_names", "x")
        ax = self._use(ax)
        colors = state_colors(len(means))
        self.scatter_ = None
        if self.points is not None:
            self.scatter_ = ax.scatter(
                *np.asarray(self.points).T,
                color="0.5" if self.states is None else colors[self.states],
                s=10,
                alpha=0.6,
                linewidths=0,
            )
        n_mix = means[0].size // 2
        self.ellipses_ = [
            ax.add_patch(_ellipse(mean, matrix, coverage, colors[index // n_mix]))
            for index, (mean, matrix) in enumerate(
                zip(means.reshape(-1, 2), matrices.reshape(-1, 2, 2))
            )
        ]
        ax.autoscale_view()
        ax.set_xlabel(features[0], **PLAIN)
        ax.set_ylabel(features[1], **PLAIN)
        if len(names) > 1:
            add_legend(ax, self.ellipses_[::n_mix], names)
        return self


def _gaussians(model: Any) -> Gaussians:
    engine = Engine(model)
    emission = engine.model().emission if engine.has_model else None
    gaussians = getattr(emission, "components", emission)
    if not isinstance(gaussians, Gaussians):
        raise TypeError(f"{type(model).__name__} has no Gaussians to draw.")
    return gaussians


def _last_input(estimator: Any, X: Any) -> Any:
    if hasattr(estimator, "best_estimator_"):
        return _last_input(estimator.best_estimator_, X)
    if not hasattr(estimator, "steps"):
        return X
    X = estimator[:-1].transform(X) if len(estimator) > 1 else X
    return _last_input(estimator[-1], X)


def _ellipse(mean: Array, matrix: Array, coverage: float, color: Array) -> Any:
    from matplotlib.patches import Ellipse

    variances, axes = np.linalg.eigh(matrix)
    # The chi-squared quantile, with two degrees of freedom.
    height, width = 2 * np.sqrt(-2 * np.log1p(-coverage) * variances.clip(0))
    return Ellipse(
        tuple(mean),
        width,
        height,
        angle=np.degrees(np.arctan2(axes[1, 1], axes[0, 1])),
        edgecolor=tuple(color),
        facecolor=(*color[:3], 0.12),
        linewidth=1.5,
    )
