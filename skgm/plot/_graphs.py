"""Displays of transitions between states, and of dependencies between features."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from .._data import Array, check_choice, check_parameter, check_real
from . import _network as network
from ._common import PLAIN, Display, final_model, fitted, names_for, state_colors


class TransitionDisplay(Display):
    """Transition probabilities, as a graph or a matrix.

    Parameters
    ----------
    transmat : array-like of shape (n_states, n_states)
        What a row lacks of 1 is drawn in the graph as an arrow to "end".
    state_names : list of str, default=None

    Attributes
    ----------
    nodes_ : list of Text
    arrows_ : dict from (source, target) to FancyArrowPatch
    image_ : AxesImage
        A matrix has this in place of nodes and arrows.
    ax_ : Axes
    figure_ : Figure

    See Also
    --------
    CovariateDisplay : Draws transitions that depend on inputs.

    Examples
    --------
    >>> from skgm.plot import TransitionDisplay
    >>> list(TransitionDisplay([[0.9, 0.1], [0, 1]]).plot().arrows_)
    [(0, 0), (0, 1), (1, 1)]
    """

    def __init__(self, transmat: Any, *, state_names: Any = None) -> None:
        self.transmat = transmat
        self.state_names = state_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        kind: str = "auto",
        threshold: float = 0.01,
        state_names: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw `transmat_` of a fitted chain model, as `plot` does."""
        display = cls(fitted(estimator, "transmat_"), state_names=state_names)
        return display.plot(ax, kind=kind, threshold=threshold)

    def plot(
        self, ax: Any = None, *, kind: str = "auto", threshold: float = 0.01
    ) -> Self:
        """Draw on `ax`, or on a new figure.

        `kind` is "graph", "matrix", or "auto" for a graph of up to 6 states and 16
        arrows. A graph leaves out transitions under `threshold`, but for the likeliest
        way out of each state.
        """
        check_choice(kind, "kind", ("auto", "graph", "matrix"))
        check_real(threshold, "threshold", maximum=1)
        transmat = _square(self.transmat, "transmat")
        names = names_for(self.state_names, len(transmat), "state_names")
        crowded = len(names) > 6 or (transmat >= threshold).sum() > 16
        if kind == "matrix" or (kind == "auto" and crowded):
            self._matrix(self._use(ax), transmat, names)
        else:
            self._graph(ax, transmat, names, threshold)
        return self

    def _matrix(self, ax: Any, transmat: Array, names: list[str]) -> None:
        self.image_ = ax.imshow(transmat, cmap="Blues", vmin=0)
        ax.figure.colorbar(self.image_, ax=ax, label="probability")
        ax.set(xlabel="to", ylabel="from")
        if len(names) <= 30:
            turn = 90 * (max(map(len, names)) > 2)
            ax.set_xticks(range(len(names)), names, rotation=turn, **PLAIN)
            ax.set_yticks(range(len(names)), names, **PLAIN)
        if len(names) <= 10:
            for row, column in np.argwhere(transmat > 1e-12):
                value = transmat[row, column]
                color = "white" if value > 0.6 * transmat.max() else "black"
                style = {"ha": "center", "va": "center", "size": 8, "color": color}
                text = "<0.01" if value < 0.005 else _probability(value)
                ax.text(column, row, text, **style)

    def _graph(
        self, ax: Any, transmat: Array, names: list[str], threshold: float
    ) -> None:
        exits, n_states = 1 - transmat.sum(axis=1), len(names)
        if exits.max() > 1e-5:
            transmat = np.vstack([np.c_[transmat, exits], np.zeros(n_states + 1)])
            names = [*names, "end"]
        # A sticky state's rare way out is what the picture is for.
        leaving = transmat - np.diag(np.diag(transmat))
        likeliest = leaving == leaving.max(axis=1, keepdims=True)
        shown = (transmat > 1e-12) & ((transmat >= threshold) | likeliest)
        network.check_arrows(shown.sum(), "Raise threshold, or use kind='matrix'.")
        one_way = not np.tril(shown, -1).any()
        if one_way:
            places = np.column_stack([np.arange(len(names)), np.zeros(len(names))])
        else:
            places = network.ring(len(names))
        ax = self._use(ax, (6.4, 2.8) if one_way or len(names) == 2 else None)
        colors = [*state_colors(n_states), (0.5, 0.5, 0.5)]
        self.nodes_ = nodes = network.draw_nodes(ax, places, names, colors)
        self.arrows_, extent = {}, list(places)
        for source, target in np.argwhere(shown).tolist():
            value = transmat[source, target]
            style = {"linewidth": 0.7 + 1.8 * value, "color": "0.3"}
            if source == target:
                side = np.array([0, -1 if places[source, 1] < -0.1 else 1])
                arrow = network.draw_loop(ax, nodes[source], side, **style)
                network.draw_label(ax, places[source], _probability(value), 46 * side)
                place = places[source] + 0.35 * side
            else:
                straight = one_way and target == source + 1
                bend = 0 if straight else 0.35 if one_way else 0.15
                arrow = network.draw_arrow(
                    ax,
                    places[source],
                    places[target],
                    bend,
                    patchA=nodes[source].get_bbox_patch(),
                    patchB=nodes[target].get_bbox_patch(),
                    **style,
                )
                # Labels in the middle would collide where arrows cross.
                fraction = 0.5 if one_way or len(names) < 4 else 0.3
                place = network.along_arc(
                    places[source], places[target], bend, fraction
                )
                network.draw_label(ax, place, _probability(value))
            self.arrows_[source, target] = arrow
            extent.append(place)
        network.frame(ax, np.array(extent), 0.35)


class DependencyDisplay(Display):
    """A directed Gaussian's graph, with an arrow from each parent to its child.

    Arrows are blue for positive slopes, and red and dashed for negative ones. Up to 15
    carry their slopes.

    Parameters
    ----------
    coefficients : array-like of shape (n_features, n_features)
        Indexed [child, parent], and 0 where there is no edge.
    feature_names : list of str, default=None

    Attributes
    ----------
    labels_ : list of Text
    arrows_ : dict from (parent, child) to FancyArrowPatch
    ax_ : Axes
    figure_ : Figure

    See Also
    --------
    NetworkDisplay : Draws the graph of a network.

    Examples
    --------
    >>> from skgm.plot import DependencyDisplay
    >>> list(DependencyDisplay([[0, 0], [0.5, 0]]).plot().arrows_)
    [(0, 1)]
    """

    def __init__(self, coefficients: Any, *, feature_names: Any = None) -> None:
        self.coefficients = coefficients
        self.feature_names = feature_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        component: int | tuple[int, ...] | None = None,
        feature_names: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw a `SparseDirectedGaussian`, or one Gaussian of a "directed" model.

        `component` chooses it: a state or mixture component, or (state, Gaussian).
        """
        slopes = np.asarray(fitted(estimator, "coefficients_"))
        shape = slopes.shape[:-2]
        if component is not None or np.prod(shape) > 1:
            index = tuple(np.atleast_1d(component).tolist())  # type: ignore[arg-type]
            if index not in np.ndindex(shape):
                raise ValueError(
                    f"component must pick one of the Gaussians, whose shape is "
                    f"{shape}, but is {component!r}."
                )
            slopes = slopes[index]
        if feature_names is None:
            feature_names = getattr(final_model(estimator), "feature_names_in_", None)
        slopes = slopes.reshape(slopes.shape[-2:])
        return cls(slopes, feature_names=feature_names).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        slopes = _square(self.coefficients, "coefficients")
        names = names_for(self.feature_names, len(slopes), "feature_names", "x")
        edges = np.argwhere(slopes.T).tolist()
        network.check_arrows(len(edges), "Pass a part of coefficients_.")
        ax = self._use(ax)
        places = network.ring(len(names))
        self.labels_ = network.draw_rim(ax, places, names)
        self.arrows_ = {}
        for parent, child in edges:
            slope = slopes[child, parent]
            color, dashes = ("tab:blue", "-") if slope > 0 else ("tab:red", "--")
            self.arrows_[parent, child] = network.draw_arrow(
                ax,
                places[parent],
                places[child],
                0,
                color=color,
                linestyle=dashes,
                shrinkA=6,
                shrinkB=6,
            )
            if len(edges) <= 15:
                place = network.along_arc(places[parent], places[child], 0, 0.35)
                network.draw_label(ax, place, f"{slope:.3g}")
        room = 0.2 + 0.045 * min(max(map(len, names)), 30)
        network.frame(ax, places, (room, room) if len(names) > 8 else (1.5 * room, 0.2))
        return self


def _square(matrix: Any, name: str) -> Array:
    matrix = check_parameter(matrix, name)
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, not {matrix.shape}.")
    return matrix


def _probability(value: float) -> str:
    """Round, but not to the 0 or 1 that would mean never or always."""
    if value < 0.005:
        return f"{value:.1g}"
    return ">0.99" if 0.995 <= value < 1 - 1e-12 else f"{value:.2f}"
