"""Displays of one sequence over time."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from .._data import Array, as_array, column_names, is_pandas, is_table
from ._common import PLAIN, Display, add_legend, fitted, names_for, state_colors

SIZE = (8, 2.8)
_MOST_TOKENS = 60


class StateDisplay(Display):
    """A series, shaded by its state at each frame.

    Parameters
    ----------
    sequence : array-like of shape (n_frames,) or (n_frames, n_features)
        Each feature is a line. Tokens are written out, if there are at most 60.
    states : array-like of shape (n_frames,)
        Integers; -1 is left unshaded.
    n_states : int, default=None
        None takes it from `state_names`, or else from `states`.
    times : array-like of shape (n_frames,), default=None
        Rising numbers or dates. None takes a pandas index of that kind, or counts.
    state_names : list of str, default=None

    Attributes
    ----------
    lines_ : list of Line2D
    spans_ : dict from each state that occurs to its PolyCollection
    ax_ : Axes
    figure_ : Figure

    See Also
    --------
    PosteriorDisplay : Draws each state's probability.

    Examples
    --------
    >>> from skgm.plot import StateDisplay
    >>> list(StateDisplay([0.1, 0.3, 4.0], [0, 0, 1]).plot().spans_)
    [0, 1]
    """

    def __init__(
        self,
        sequence: Any,
        states: Any,
        *,
        n_states: int | None = None,
        times: Any = None,
        state_names: Any = None,
    ) -> None:
        self.sequence = sequence
        self.states = states
        self.n_states = n_states
        self.times = times
        self.state_names = state_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        sequence: Any,
        *,
        times: Any = None,
        state_names: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw one sequence over its likeliest path under a fitted chain model."""
        n_states = len(fitted(estimator, "startprob_"))
        path = estimator.predict(alone(sequence))[0]
        return cls(
            sequence, path, n_states=n_states, times=times, state_names=state_names
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        states, n_frames = np.asarray(self.states), len(self.sequence)
        if states.shape != (n_frames,) or states.dtype.kind not in "iu":
            raise ValueError(
                f"states must be {n_frames} integers, one a frame, not "
                f"{states.dtype} of shape {states.shape}."
            )
        needed = int(states.max()) + 1
        named = needed if self.state_names is None else len(self.state_names)
        n_states = max(self.n_states or named, needed)
        names = names_for(self.state_names, n_states, "state_names", "state ")
        ax = self._use(ax, SIZE)
        centres, edges = time_axis(ax, self.times, self.sequence, n_frames)
        cuts = np.r_[0, np.flatnonzero(np.diff(states)) + 1, n_frames]
        runs = np.column_stack([edges[cuts[:-1]], np.diff(edges[cuts])])
        colors = state_colors(n_states)
        self.spans_ = {
            state: ax.broken_barh(
                runs[states[cuts[:-1]] == state],
                (0, 1),
                transform=ax.get_xaxis_transform(),
                facecolor=colors[state],
                alpha=0.3,
                linewidth=0,
            )
            for state in np.unique(states[states >= 0]).tolist()
        }
        handles, labels = list(self.spans_.values()), [names[s] for s in self.spans_]
        self.lines_ = draw_values(ax, self.sequence, centres)
        columns = column_names(self.sequence) if is_table(self.sequence) else None
        if len(self.lines_) == 1:
            name = getattr(self.sequence, "name", "") if columns is None else columns[0]
            ax.set_ylabel(name, **PLAIN)
        elif 1 < len(self.lines_) <= 4:
            handles += self.lines_
            labels += names_for(columns, len(self.lines_), "columns", "x")
        add_legend(ax, handles, labels)
        return self


class PosteriorDisplay(Display):
    """Each frame's state probabilities, stacked.

    Parameters
    ----------
    posteriors : array-like of shape (n_frames, n_states)
        From `predict_proba` or `filter`.
    times : array-like of shape (n_frames,), default=None
        As in `StateDisplay`.
    state_names : list of str, default=None

    Attributes
    ----------
    areas_ : list of PolyCollection
        One for each state.
    ax_ : Axes
    figure_ : Figure

    See Also
    --------
    StateDisplay : Draws only the best path.

    Examples
    --------
    >>> from skgm.plot import PosteriorDisplay
    >>> len(PosteriorDisplay([[0.9, 0.1], [0.2, 0.8]]).plot().areas_)
    2
    """

    def __init__(
        self, posteriors: Any, *, times: Any = None, state_names: Any = None
    ) -> None:
        self.posteriors = posteriors
        self.times = times
        self.state_names = state_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        sequence: Any,
        *,
        times: Any = None,
        state_names: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw one sequence's smoothed posteriors under a fitted chain model."""
        fitted(estimator, "startprob_")
        posteriors = estimator.predict_proba(alone(sequence))[0]
        times = own_times(sequence) if times is None else times
        return cls(posteriors, times=times, state_names=state_names).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        posteriors = np.asarray(self.posteriors)
        if posteriors.ndim != 2 or not posteriors.size:
            raise ValueError(
                "posteriors must have shape (n_frames, n_states), not "
                f"{posteriors.shape}."
            )
        names = names_for(
            self.state_names, posteriors.shape[1], "state_names", "state "
        )
        ax = self._use(ax, SIZE)
        edges = time_axis(ax, self.times, self.posteriors, len(posteriors))[1]
        self.areas_ = ax.stackplot(
            edges,
            np.vstack([posteriors, posteriors[-1]]).T,
            step="post",
            colors=state_colors(len(names)),
            alpha=0.7,
            linewidth=0,
        )
        ax.set(ylim=(0, 1), ylabel="probability")
        add_legend(ax, self.areas_, names)
        return self


def alone(sequence: Any) -> list[Any]:
    """Make X of one sequence, which here cannot be mistaken for many."""
    if isinstance(sequence, list | tuple) or getattr(sequence, "dtype", "") == "O":
        n_axes = getattr(next(iter(sequence), None), "ndim", 0)
        if n_axes > 1 or n_axes == len(sequence) == 1:
            raise ValueError("A display draws one sequence, so pass X[0], and not X.")
    if isinstance(sequence, list | tuple) and _numbers(sequence) is not None:
        sequence = np.asarray(sequence)
    return [sequence]


def _numbers(sequence: Any) -> Array | None:
    """Return the frames as floats with NaN for missing ones, or None for tokens."""
    values = as_array(sequence)
    if values.dtype == object:
        if not all(v is None or isinstance(v, int | float) for v in values.flat):
            return None
    elif values.dtype.kind not in "fiub":
        return None
    return values.astype(np.float64)


def own_times(sequence: Any) -> Any:
    """Return a pandas index that can serve as the time axis, or None."""
    if not is_pandas(sequence):
        return None
    index = sequence.index
    is_time = index.dtype.kind in "iufmM" or hasattr(index, "to_timestamp")
    rises = is_time and index.is_monotonic_increasing and index.is_unique
    return index if rises else None


def time_axis(ax: Any, times: Any, sequence: Any, n_frames: int) -> tuple[Array, Array]:
    """Set up the x axis. Return the frames' places, and the borders around them."""
    from matplotlib import dates

    times = own_times(sequence) if times is None else times
    label = "frame" if times is None else getattr(times, "name", None) or "time"
    times = np.arange(n_frames) if times is None else times
    if is_pandas(times):
        times = times.array
    if hasattr(times, "to_timestamp"):
        times = times.to_timestamp()
    zone, places = getattr(times, "tz", None), np.asarray(times)
    if places.dtype.kind == "m":
        places, label = places / np.timedelta64(1, "s"), f"{label} (s)"
    elif places.dtype.kind == "M" or hasattr(places.flat[0], "toordinal"):
        places, locator = dates.date2num(places), dates.AutoDateLocator(zone)
        ax.xaxis_date(zone)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
    elif places.dtype.kind in "iu":
        ax.locator_params("x", integer=True)
    numeric = places.shape == (n_frames,) and places.dtype.kind in "iuf"
    if not (numeric and (places[1:] > places[:-1]).all()):
        raise ValueError(f"times must be {n_frames} rising numbers or dates.")
    places = places.astype(np.float64)
    half = np.diff(places) / 2 if n_frames > 1 else np.array([0.5])
    edges = np.r_[places[0] - half[0], places[:-1] + half, places[-1] + half[-1]]
    ax.set_xlim(edges[0], edges[-1])
    ax.set_xlabel(label, **PLAIN)
    return places, edges


def draw_values(ax: Any, sequence: Any, centres: Array) -> list[Any]:
    values = _numbers(sequence)
    if values is None:
        ax.set_yticks([])
        if len(centres) <= _MOST_TOKENS:
            flat = sequence
            flat = np.ravel(flat) if hasattr(flat, "ndim") else flat
            for centre, token in zip(centres, flat):
                ax.text(
                    centre,
                    0.5,
                    str(token),
                    transform=ax.get_xaxis_transform(),
                    ha="center",
                    va="center",
                    rotation=90 * (len(str(token)) * len(centres) > 120),
                    **PLAIN,
                )
        return []
    # Colour is kept for the states, so features differ in their dashes.
    lines = ax.plot(centres, values, color="0.1", linewidth=1, scaley=False)
    for index, line in enumerate(lines):
        line.set_linestyle(("-", "--", ":", "-.")[index % 4])
    ax.relim()
    ax.autoscale(axis="y")
    return lines
