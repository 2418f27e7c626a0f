"""The display of a Bayesian network's graph, static or dynamic."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.optimize import isotonic_regression

from .._data import Array, check_integer
from ..graphical import DynamicBayesianNetwork
from ..graphical._dynamic._template import check_template
from ..graphical._nodes import Nodes, check_structure, split_parent
from . import _network as network
from ._common import Display, final_model, fitted

_BENDS = 0, 0.15, -0.15, 0.3, -0.3, 0.45, -0.45
_ROW_INCHES, _MOST_INCHES = 0.8, 40


class NetworkDisplay(Display):
    """A Bayesian network's graph, or some frames of a dynamic template.

    Observed nodes are shaded. Arrows from switching parents are dashed, and those into
    deterministic nodes are heavy.

    Parameters
    ----------
    structure : dict, list or networkx.DiGraph
        As the networks take it.
    observed : collection of names, default=()
        The nodes to shade, beside those with an emission.

    Attributes
    ----------
    nodes_ : dict from node to Text
        In a dynamic template a node is (name, frame).
    arrows_ : dict from (parent, child) to FancyArrowPatch
    ax_ : Axes
    figure_ : Figure

    See Also
    --------
    DependencyDisplay : Draws the links between a model's features.

    Examples
    --------
    >>> from skgm.plot import NetworkDisplay
    >>> list(NetworkDisplay({"wet": ["rain", "hose"]}).plot().arrows_)
    [('rain', 'wet'), ('hose', 'wet')]
    """

    def __init__(self, structure: Any, *, observed: Any = ()) -> None:
        self.structure = structure
        self.observed = observed

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, n_frames: int | None = None, ax: Any = None
    ) -> Self:
        """Draw a fitted `BayesianNetwork` or `DynamicBayesianNetwork`."""
        model = final_model(estimator)
        if isinstance(model, DynamicBayesianNetwork):
            nodes = check_template(model.structure)
        else:
            nodes = check_structure(fitted(model, "parents_"))
            if not isinstance(model.structure, str):
                # Only the given nodes know of functions and switches.
                given = check_structure(model.structure).values()
                nodes |= {
                    n.name: n for n in given if n.function is not None or n.switch
                }
        observed = [*model.columns_, getattr(model, "target", None)]
        return cls(list(nodes.values()), observed=observed).plot(ax, n_frames=n_frames)

    def plot(self, ax: Any = None, *, n_frames: int | None = None) -> Self:
        """Draw on `ax`, or on a new figure.

        `n_frames` is for a template. None shows two more frames than the longest lag.
        """
        nodes = check_structure(self.structure, dynamic=True)
        if not nodes:
            raise ValueError("structure has no nodes to draw.")
        links = [(*split_parent(p), c, p) for c in nodes for p in nodes[c].parents]
        longest = max((lag for _, lag, _, _ in links), default=0)
        if n_frames is None:
            n_frames = longest + 2 if longest else 1
        n_frames = check_integer(n_frames, "n_frames")
        count = sum(max(n_frames - lag, 0) for _, lag, _, _ in links)
        network.check_arrows(count, "Pass a part of the structure, or fewer frames.")

        spots = _layout(nodes, own_rows=n_frames > 1)
        stride = np.array([np.ptp([x for x, _ in spots.values()]) + 1.5, 0])
        stride[0] += _half_width(max(map(str, nodes), key=len))
        keys = [(name, frame) for frame in range(n_frames) for name in nodes]
        places = np.array([spots[name] + frame * stride for name, frame in keys])
        halves = np.array([[_half_width(name), 0.25] for name, _ in keys])
        corners = np.vstack([places - halves, places + halves])
        size = np.clip(_ROW_INCHES * (np.ptp(corners, axis=0) + 1), 2, _MOST_INCHES)
        ax = self._use(ax, tuple(size))

        shaded = {
            n for n in nodes if n in self.observed or nodes[n].emission is not None
        }
        labels = network.draw_nodes(
            ax, places, [str(name) for name, _ in keys], [(0.3,) * 3] * len(keys)
        )
        for label, (name, _) in zip(labels, keys):
            label.get_bbox_patch().set_facecolor("0.82" if name in shaded else "white")
        shown = keys if n_frames > 1 else list(nodes)
        self.nodes_, self.arrows_ = dict(zip(shown, labels)), {}
        number, extent = {key: k for k, key in enumerate(keys)}, list(corners)
        for parent, lag, child, link in links:
            for frame in range(lag, n_frames):
                a, b = number[parent, frame - lag], number[child, frame]
                bend = _clearest_bend(places, halves, a, b)
                self.arrows_[shown[a], shown[b]] = network.draw_arrow(
                    ax,
                    places[a],
                    places[b],
                    bend,
                    patchA=labels[a].get_bbox_patch(),
                    patchB=labels[b].get_bbox_patch(),
                    color="0.3",
                    linestyle="--" if link in (nodes[child].switch or ()) else "-",
                    linewidth=1 if nodes[child].function is None else 2.2,
                )
                extent.append(network.along_arc(places[a], places[b], bend))
        if n_frames > 1:
            for frame in range(n_frames):
                extent.append(frame * stride + [0, places[:, 1].min() - 0.6])
                network.draw_label(ax, extent[-1], f"frame {frame}")
        network.frame(ax, np.array(extent), 0.2)
        return self


def _half_width(name: Any) -> float:
    return 0.2 + 0.055 * len(str(name))


def _layout(nodes: Nodes, own_rows: bool) -> dict[Any, Array]:
    """Put each node of one frame below its parents, and near its neighbours.

    With `own_rows`, a node with a lagged parent has a row to itself, so that arrows
    between frames have a clear way.
    """
    above = {n: [p for p in node.parents if p in nodes] for n, node in nodes.items()}
    below: dict[Any, list[Any]] = {name: [] for name in nodes}
    depth: dict[Any, Any] = {}
    for name, parents in above.items():
        depth[name] = 1 + max((depth[parent] for parent in parents), default=-1)
        for parent in parents:
            below[parent].append(name)
    for name in reversed(nodes):
        if len(below[name]) > len(above[name]):
            depth[name] = min(depth[child] - 1 for child in below[name])
    grouped: dict[tuple[int, int], list[Any]] = {}
    for k, name in enumerate(nodes):
        alone = own_rows and len(above[name]) < len(nodes[name].parents)
        grouped.setdefault((depth[name], k if alone else -1), []).append(name)
    rows = [grouped[key] for key in sorted(grouped)]
    across = dict.fromkeys(nodes, 0.0)
    for row in (rows + rows[::-1]) * 6:
        pulls = {
            name: np.mean([across[n] for n in above[name] + below[name] or [name]])
            for name in row
        }
        row.sort(key=pulls.__getitem__)
        widths = np.array([2 * _half_width(name) + 0.25 for name in row])
        packed = widths.cumsum() - widths / 2
        # The places nearest to the pulls that keep the order and leave room.
        wanted = np.array([pulls[name] for name in row]) - packed
        across.update(zip(row, packed + isotonic_regression(wanted).x))
    middle = (min(across.values()) + max(across.values())) / 2
    return {
        name: np.array([across[name] - middle, -float(k)])
        for k, row in enumerate(rows)
        for name in row
    }


def _clearest_bend(places: Array, halves: Array, start: int, end: int) -> float:
    """Return the slightest bend that takes an arrow over the fewest other nodes."""
    fractions: Any = np.linspace(0, 1, 40)[:, None]

    def n_crossed(bend: float) -> int:
        points = network.along_arc(places[start], places[end], bend, fractions)
        inside = (abs(points[:, None] - places) < halves).all(axis=2)
        return int(inside.any(axis=0).sum())

    return min(_BENDS, key=n_crossed)
