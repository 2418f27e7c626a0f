"""Displays of how well a model fits."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.signal import correlate
from scipy.special import ndtri

from .._base import Engine, map_blocks
from .._data import Array, Sequences, check_integer
from ..inspection import pseudo_residuals
from ..inspection._fitted import density, is_tabular, modelled_columns
from ._common import (
    PLAIN,
    Display,
    add_legend,
    find_column,
    names_for,
    new_axes,
    state_colors,
)

_N_POINTS = 400


class ResidualDisplay(Display):
    """Residuals in order, against normal quantiles, and their autocorrelation.

    Parameters
    ----------
    residuals : list of array-likes of shape (n_frames,)
        One for each sequence. NaN is left out.
    n_lags : int, default=20

    Attributes
    ----------
    autocorrelation_ : ndarray of shape (n_lags,)
        From lag 1, within sequences. Its dashed lines hold 95% of white noise's.
    ax_ : ndarray of three Axes
    figure_ : Figure

    See Also
    --------
    skgm.inspection.pseudo_residuals : Computes what it draws.

    Examples
    --------
    >>> from skgm.plot import ResidualDisplay
    >>> ResidualDisplay([[1, -1, 1, -1]], n_lags=1).plot().autocorrelation_.round(2)
    array([-0.75])
    """

    def __init__(self, residuals: Any, *, n_lags: int = 20) -> None:
        self.residuals = residuals
        self.n_lags = n_lags

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        column: Any = None,
        n_lags: int = 20,
        random_state: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw the `pseudo_residuals` of a column, by default the first modelled."""
        model, X = density(estimator, X, "ResidualDisplay")
        place = find_column(model, modelled_columns(model), column)[0]
        found = pseudo_residuals(model, X, random_state=random_state)
        items = found if found.dtype == object else [found]
        return cls([np.asarray(x)[:, place] for x in items], n_lags=n_lags).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on three axes, or on a new figure."""
        n_lags = check_integer(self.n_lags, "n_lags", maximum=100_000)
        items = [np.asarray(item, float) for item in self.residuals]
        if not items or any(item.ndim != 1 for item in items):
            raise ValueError("residuals must be a list with a 1-D array a sequence.")
        series = np.concatenate(items)
        values = np.sort(series[~np.isnan(series)])
        if len(values) < 2 or values[0] == values[-1]:
            raise ValueError("residuals must hold two different numbers at least.")
        sums = np.zeros(n_lags + 1)
        for item in items:
            gaps = np.nan_to_num(item - values.mean())
            own = correlate(gaps, gaps)[len(gaps) - 1 :][: n_lags + 1]
            sums[: len(own)] += own
        self.autocorrelation_ = sums[1:] / sums[0]

        axes = np.ravel(new_axes((9, 2.8), 3) if ax is None else ax)
        if len(axes) != 3:
            raise ValueError(f"ax must hold three axes, not {len(axes)}.")
        self.ax_, self.figure_ = axes, axes[0].figure
        dots = {"marker": ".", "markersize": 3, "linestyle": "", "color": "0.1"}
        guide = {"color": "tab:red", "linewidth": 1, "linestyle": "--"}
        axes[0].plot(series, **dots)
        axes[0].set(xlabel="frame", ylabel="residual")
        axes[1].plot(
            ndtri((np.arange(len(values)) + 0.5) / len(values)), values, **dots
        )
        axes[1].axline((0, 0), slope=1, **guide)
        axes[1].set(xlabel="normal quantile", ylabel="residual")
        axes[2].vlines(np.arange(n_lags) + 1, 0, self.autocorrelation_, color="0.1")
        axes[2].set(xlabel="lag", ylabel="autocorrelation")
        axes[2].locator_params("x", integer=True)
        for limit in ndtri([0.025, 0.975]):
            axes[0].axhline(limit, **guide)
            axes[2].axhline(limit / np.sqrt(len(values)), **guide)
        return self


class DensityDisplay(Display):
    """Each state's density, times its share of the frames, over the data's histogram.

    Parameters
    ----------
    values : array-like of shape (n_frames,)
    points : array-like of shape (n_points,)
    densities : array-like of shape (n_states, n_points)
    bins : int, str or array-like, default="auto"
        As in `numpy.histogram`.
    name : str, default=""
        The column's.
    state_names : list of str, default=None

    Attributes
    ----------
    lines_ : list of Line2D
        One for each state, and then their sum.
    ax_ : Axes
    figure_ : Figure

    See Also
    --------
    ResidualDisplay : Checks the fit frame by frame.

    Examples
    --------
    >>> from skgm.plot import DensityDisplay
    >>> len(DensityDisplay([0.2, 0.7], [0, 1], [[1, 0], [0, 1]]).plot().lines_)
    3
    """

    def __init__(
        self,
        values: Any,
        points: Any,
        densities: Any,
        *,
        bins: Any = "auto",
        name: str = "",
        state_names: Any = None,
    ) -> None:
        self.values = values
        self.points = points
        self.densities = densities
        self.bins = bins
        self.name = name
        self.state_names = state_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        column: Any = None,
        state_names: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw a column of an HMM or a mixture, by default the first modelled.

        Inputs and lags are left unknown, and tokens are drawn at their positions in
        the alphabet.
        """
        estimator, X = density(estimator, X, "DensityDisplay")
        model, data = Engine(estimator).model(), Engine(estimator).pack(X)
        columns = modelled_columns(estimator)
        place, name = find_column(estimator, columns, column, next(iter(X)))
        if not hasattr(getattr(model, "emission", None), "cdf"):
            raise TypeError(
                f"{type(estimator).__name__} has no density for each state."
            )
        emission = model.emission
        if not is_tabular(estimator):
            counts = map_blocks(model, data, lambda m, b: m.posteriors(b).sum(axis=0))
            weights = np.sum(counts, axis=0) / data.n_frames
        elif hasattr(emission, "components"):
            emission, weights = emission.components, emission.weights[0]
        else:
            weights = np.ones(1)
        values = data.frames[:, columns[place]]
        values = values[~np.isnan(values)]
        if not len(values) or values.min() == values.max():
            raise ValueError(f"The column {name!r} must vary in X.")

        def cdf(points: Array) -> Array:
            frames = np.full((len(points), data.n_features), np.nan)
            frames[:, columns[place]] = points
            found = emission.cdf(Sequences.from_frames(frames))[..., place]
            if np.isnan(found).any():
                raise ValueError(f"{name!r} has no distribution without its inputs.")
            return found

        low, high = values.min(), values.max()
        # Discrete values have probabilities of their own, other than at zero.
        if np.diff(cdf(values[values != 0][:100]), axis=0).any():
            points = np.unique(np.linspace(low, high, _N_POINTS).round())
            below, upto = cdf(points)
            heights = upto - below
            width = 1 + (high - low) // 60
            bins: Any = np.arange(low - 0.5, high + width, width)
        else:
            edges = np.linspace(low, high, _N_POINTS + 1)
            points = (edges[1:] + edges[:-1]) / 2
            # An angle's distribution function starts again at pi.
            rises = np.diff(cdf(edges)[1])
            heights = (rises + (rises < -1e-9)) / (edges[1] - edges[0])
            bins = min(int(2 * len(values) ** (1 / 3)) + 10, 60)
        options = {"bins": bins, "name": name, "state_names": state_names}
        return cls(values, points, weights[:, None] * heights, **options).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        densities = np.asarray(self.densities)
        if densities.ndim != 2 or densities.shape[1] != len(self.points):
            raise ValueError(
                f"densities must have shape (n_states, {len(self.points)}), not "
                f"{densities.shape}."
            )
        names = names_for(self.state_names, len(densities), "state_names", "state ")
        ax = self._use(ax)
        ax.hist(self.values, self.bins, density=True, color="0.85")
        self.lines_ = [
            ax.plot(self.points, heights, color=color)[0]
            for heights, color in zip(densities, state_colors(len(names)))
        ]
        self.lines_ += ax.plot(self.points, densities.sum(axis=0), "k--", linewidth=1)
        ax.set_xlabel(self.name, **PLAIN)
        ax.set_ylabel("density")
        add_legend(ax, self.lines_, [*names, "all"])
        return self
