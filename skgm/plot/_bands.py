"""Displays of curves with their intervals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from .._base import Engine
from .._data import Array, check_level, future_index, is_pandas
from .._training import draw_rows
from ..inspection import summarize
from ..inspection._fitted import density, modelled_columns
from ._common import PLAIN, Display, add_legend, find_column, names_for, state_colors
from ._series import SIZE, alone, own_times, time_axis

_N_DRAWS = 20_000


class CovariateDisplay(Display):
    """The probability of each move against a covariate, with its interval.

    Parameters
    ----------
    values : array-like of shape (n_points,)
    curves : dict from each (from, to) to an array-like of shape (3, n_points)
        The probabilities, and their lower and upper ends.
    name : str, default=""
        The covariate's.
    state_names : list of str, default=None

    Attributes
    ----------
    lines_, bands_ : dict from each move to its Line2D, and to its PolyCollection
    ax_ : Axes
    figure_ : Figure

    See Also
    --------
    TransitionDisplay : Draws transitions that do not vary.

    Examples
    --------
    >>> from skgm.plot import CovariateDisplay
    >>> curves = {(0, 1): [[0.2, 0.6], [0.1, 0.4], [0.3, 0.8]]}
    >>> list(CovariateDisplay([0, 1], curves).plot().lines_)
    [(0, 1)]
    """

    def __init__(
        self, values: Any, curves: Any, *, name: str = "", state_names: Any = None
    ) -> None:
        self.values = values
        self.curves = curves
        self.name = name
        self.state_names = state_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        column: Any = None,
        *,
        inputs: Mapping[Any, Any] | None = None,
        moves: Any = None,
        level: float = 0.95,
        state_names: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw `summarize`'s transitions over the range of an input in the training X.

        `inputs` gives values to the other inputs, which are otherwise at their means,
        or a rising grid to `column`. `moves` lists pairs of states; by default, all
        that change state. In continuous time, the time column is the interval's length.
        """
        model, X = density(estimator, X, "CovariateDisplay")
        columns = getattr(model, "input_columns_", ())
        if not len(columns):
            raise TypeError(f"This {type(model).__name__} has no input columns.")
        place, name = find_column(model, columns, column)
        form = Engine(model).frame_format()
        seen, key = form.pack(X).frames[:, columns[place]], form.names[place]
        inputs = {key: np.linspace(seen.min(), seen.max(), 60), **(inputs or {})}
        found = summarize(model, X, level, inputs=inputs)
        rows = {name: k for k, name in enumerate(found.names)}
        table = np.array([found.estimates, found.lower, found.upper])
        # The last column stands for a probability that the model fixes.
        table = np.pad(table, ((0, 0), (0, 1)), constant_values=np.nan)
        pairs = np.argwhere(~np.eye(model.n_states, dtype=bool)).tolist()
        curves = {}
        for i, j in pairs if moves is None else moves:
            names = (f"transmat_at[{k}, {i}, {j}]" for k in range(len(inputs[key])))
            if max(places := [rows.get(own, -1) for own in names]) >= 0:
                curves[i, j] = table[:, places]
            elif moves is not None:
                raise ValueError(f"The model has no free move from {i} to {j}.")
        state_names = names_for(state_names, model.n_states, "state_names", "state ")
        return cls(inputs[key], curves, name=name, state_names=state_names).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        size = int(np.max([*self.curves, (0, 0)])) + 1
        size = max(size, 0 if self.state_names is None else len(self.state_names))
        names = names_for(self.state_names, size, "state_names", "state ")
        ax, colors = self._use(ax), state_colors(size)
        self.lines_: dict[Any, Any] = {}
        self.bands_ = {}
        for (i, j), (middle, lower, upper) in self.curves.items():
            # The colour is that of the state left, as elsewhere.
            rank = sum(i == source for source, _ in self.lines_)
            style = ("-", "--", ":", "-.")[rank % 4]
            (self.lines_[i, j],) = ax.plot(self.values, middle, style, color=colors[i])
            self.bands_[i, j] = ax.fill_between(
                self.values, lower, upper, color=colors[i], alpha=0.2, linewidth=0
            )
        ax.set(ylim=(0, 1), ylabel="probability")
        ax.set_xlabel(self.name, **PLAIN)
        labels = [f"{names[i]} to {names[j]}" for i, j in self.lines_]
        add_legend(ax, list(self.lines_.values()), labels)
        return self


class ForecastDisplay(Display):
    """A series, followed by its forecast and an interval.

    Parameters
    ----------
    series : array-like of shape (n_frames,)
    means, lower, upper : array-like of shape (n_steps,)
    times : array-like of shape (n_frames + n_steps,), default=None
        Rising numbers or dates. None counts.
    name : str, default=""
        The column's.

    Attributes
    ----------
    lines_ : list of Line2D
        The series and the forecast.
    band_ : PolyCollection
    ax_ : Axes
    figure_ : Figure

    See Also
    --------
    StateDisplay : Draws the states of the frames so far.

    Examples
    --------
    >>> from skgm.plot import ForecastDisplay
    >>> len(ForecastDisplay([1, 2, 3], [4, 5], [3, 3], [5, 7]).plot().lines_)
    2
    """

    def __init__(
        self,
        series: Any,
        means: Any,
        lower: Any,
        upper: Any,
        *,
        times: Any = None,
        name: str = "",
    ) -> None:
        self.series = series
        self.means = means
        self.lower = lower
        self.upper = upper
        self.times = times
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        sequence: Any,
        n_steps: int = 10,
        *,
        column: Any = None,
        level: float = 0.95,
        inputs: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw a column's forecast. `inputs` has shape (n_steps, n_inputs).

        The interval holds the next values, and leaves out the doubt in the parameters.
        An HMM with no regression and no angles gets the quantiles of its draws, and
        any other model those of a normal distribution. A regular pandas index is
        continued.
        """
        ends = np.array([1 - check_level(level), 1 + level]) / 2
        model, X = density(estimator, alone(sequence), "ForecastDisplay")
        columns = modelled_columns(model)
        place, name = find_column(model, columns, column, X[0])
        drawn, given = _has_plain_emissions(model), None if inputs is None else [inputs]
        options = {"return_proba": True} if drawn else {"return_std": True}
        means, other = (
            own[0] for own in model.forecast(X, n_steps, inputs=given, **options)
        )
        if means.shape[1] != len(columns):
            raise TypeError("ForecastDisplay takes a model of numbers, with no tokens.")
        means = means[:, place]
        if drawn:
            lower, upper = _quantiles(
                Engine(model).model().emission, other, place, ends
            )
        else:
            lower, upper = means + np.outer(ndtri(ends), other[:, place])
        series = Engine(model).frame_format().pack(X).frames[:, columns[place]]
        times = None
        if is_pandas(X[0]) and (past := own_times(X[0])) is not None:
            future = future_index(X[0], n_steps)
            times = (
                past[: len(series)].append(future) if future.name == past.name else None
            )
        return cls(series, means, lower, upper, times=times, name=name).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax, size = self._use(ax, SIZE), len(self.series)
        places = time_axis(ax, self.times, None, size + len(self.means))[0]
        self.lines_ = ax.plot(places[:size], self.series, color="0.1", linewidth=1)
        self.lines_ += ax.plot(places[size:], self.means, color="tab:blue", marker=".")
        self.band_ = ax.fill_between(
            places[size:], self.lower, self.upper, color="tab:blue", alpha=0.2
        )
        ax.set_ylabel(self.name, **PLAIN)
        return self


def _has_plain_emissions(model: Any) -> bool:
    parts = getattr(model, "emission_", None)
    parts = parts.values() if isinstance(parts, Mapping) else [parts]
    # Angles have no quantiles, so they keep their circular moments.
    return all(
        hasattr(part, "frame_lags")
        and not (part.frame_lags or np.size(part.input_columns))
        and not getattr(part, "angle_names", ())
        for part in parts
    )


def _quantiles(emission: Any, states: Array, place: int, ends: Array) -> Array:
    rng, rows = np.random.default_rng(0), np.zeros(_N_DRAWS, int)
    draws = (emission.sample(draw_rows(p[None], rows, rng), rng) for p in states)
    return np.array([np.quantile(own[:, place], ends) for own in draws]).T
