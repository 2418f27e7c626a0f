"""Drawing of labelled nodes and the arrows between them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import Array
from ._common import PLAIN

# Arrows are drawn one by one, and far fewer already make a tangle.
_MOST_ARROWS = 2000


def ring(count: int) -> Array:
    """Return places on the unit circle, clockwise from the left."""
    angles = np.pi - 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angles), np.sin(angles)])


def draw_nodes(ax: Any, places: Array, names: list[str], colors: Any) -> list[Any]:
    size = 10 if len(names) <= 12 else 8
    return [
        ax.text(
            *place,
            name,
            ha="center",
            va="center",
            size=size,
            bbox={
                "boxstyle": "round,pad=0.5,rounding_size=0.8",
                "facecolor": 0.7 + 0.3 * np.asarray(color[:3]),
                "edgecolor": color,
            },
            **PLAIN,
        )
        for place, name, color in zip(places, names, colors)
    ]


def draw_rim(ax: Any, places: Array, names: list[str]) -> list[Any]:
    """Mark places on the ring with dots, and name them outside, clear of arrows."""
    ax.scatter(*places.T, s=50, color="0.3")
    labels = []
    for (x, y), name in zip(places, names):
        radial = len(names) > 8
        upright = not radial and abs(x) < 0.1
        labels.append(
            ax.annotate(
                name,
                (x, y),
                (8 * x, (12 if upright else 8) * y),
                textcoords="offset points",
                ha="center" if upright else "left" if x > 0 else "right",
                va="center",
                rotation=radial * np.degrees(np.arctan2(y if x > 0 else -y, abs(x))),
                rotation_mode="anchor",
                size=8 if radial else 10,
                **PLAIN,
            )
        )
    return labels


def check_arrows(count: int, remedy: str) -> None:
    if count > _MOST_ARROWS:
        raise ValueError(
            f"The graph has {count} arrows, over the limit of {_MOST_ARROWS}. {remedy}"
        )


def draw_arrow(ax: Any, start: Array, end: Array, bend: float, **style: Any) -> Any:
    """Join two places by an arc that bends to the right."""
    from matplotlib.patches import FancyArrowPatch

    arrow = FancyArrowPatch(
        tuple(start),
        tuple(end),
        connectionstyle=f"arc3,rad={bend}",
        arrowstyle="-|>",
        mutation_scale=13,
        # Nodes learn their size when drawn, so they must be drawn first.
        zorder=4,
        **style,
    )
    return ax.add_patch(arrow)


def draw_loop(ax: Any, node: Any, side: Array, **style: Any) -> Any:
    """Join a node to itself. The loop is sized in points, as the node is."""
    from matplotlib.patches import FancyArrowPatch
    from matplotlib.path import Path
    from matplotlib.transforms import ScaledTranslation

    points = np.array([[-5, 11], [-19, 36], [0, 38], [19, 36], [5, 11]])
    inches = points @ [[side[1], -side[0]], side] / 72
    x, y = node.get_position()
    arrow = FancyArrowPatch(
        path=Path(inches, [Path.MOVETO] + [Path.CURVE3] * 4),
        transform=ax.figure.dpi_scale_trans + ScaledTranslation(x, y, ax.transData),
        arrowstyle="-|>",
        mutation_scale=11,
        clip_on=False,
        **style,
    )
    return ax.add_artist(arrow)


def draw_label(ax: Any, place: Array, text: str, offset: Any = (0, 0)) -> Any:
    """Write a number at `offset` points from a place."""
    return ax.annotate(
        text,
        place,
        offset,
        textcoords="offset points",
        ha="center",
        va="center",
        size=8,
        bbox={"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0},
        zorder=5,
    )


def along_arc(start: Array, end: Array, bend: float, fraction: float = 0.5) -> Array:
    """Return a point on the arrow of `draw_arrow`, given equal scales on both axes."""
    step = end - start
    aside = 2 * fraction * (1 - fraction) * bend * np.array([step[1], -step[0]])
    return start + fraction * step + aside


def frame(ax: Any, places: Array, margin: Any) -> None:
    low, high = places.min(axis=0) - margin, places.max(axis=0) + margin
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
