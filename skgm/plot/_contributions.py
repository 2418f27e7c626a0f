"""The display of what each frame added to a decision."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from .._data import as_array
from ..inspection import frame_contributions
from ..kernels._boundaries import Joint, boundaries_of
from ._common import PLAIN, Display, final_model
from ._series import SIZE, alone, draw_values, time_axis


class ContributionDisplay(Display):
    """A series, shaded red where it spoke for a decision and blue where against.

    Parameters
    ----------
    sequence : array-like of shape (n_frames,) or (n_frames, n_features)
        Each feature is a line. Tokens are written out, if there are at most 60.
    contributions : array-like of shape (n_frames,)
    times : array-like of shape (n_frames,), default=None
        Rising numbers or dates. None takes a pandas index of that kind, or counts.
    name : str, default="contribution"
        The label of the colour bar.

    Attributes
    ----------
    lines_ : list of Line2D
    mesh_ : QuadMesh
    ax_ : Axes
    figure_ : Figure

    See Also
    --------
    skgm.inspection.frame_contributions : The numbers.

    Examples
    --------
    >>> from skgm.plot import ContributionDisplay
    >>> ContributionDisplay([0.1, 0.3, 4.0], [0.0, -0.1, 0.9]).plot().mesh_.get_clim()
    (-0.9, 0.9)
    """

    def __init__(
        self,
        sequence: Any,
        contributions: Any,
        *,
        times: Any = None,
        name: str = "contribution",
    ) -> None:
        self.sequence = sequence
        self.contributions = contributions
        self.times = times
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        sequence: Any,
        *,
        label: Any = None,
        times: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw what spoke for the class `label`, by default the predicted one.

        For a regressor, draw what raised its prediction.
        """
        X, model = alone(sequence), final_model(estimator)
        found = frame_contributions(estimator, X)[0]
        if not hasattr(model, "classes_"):
            return cls(sequence, found, times=times).plot(ax)
        classes = model.classes_.tolist()
        label = estimator.predict(X).tolist()[0] if label is None else label
        if label not in classes:
            raise ValueError(f"label must be one of {classes}, not {label!r}.")
        # A pair's margin counts for its second class and against its first.
        space = getattr(model, "score_space_", None)
        boundaries = Joint(model) if space is None else boundaries_of(space)
        signs = boundaries.contrasts()[:, classes.index(label)]
        found = found.reshape(len(found), -1) @ signs
        return cls(sequence, found, times=times, name=f"for {label}").plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        values = np.asarray(as_array(self.contributions), float)
        if values.shape != (len(self.sequence),):
            raise ValueError(
                f"contributions must be {len(self.sequence)} numbers, one a frame, not "
                f"of shape {values.shape}."
            )
        ax = self._use(ax, SIZE)
        centres, edges = time_axis(ax, self.times, self.sequence, len(values))
        self.lines_ = draw_values(ax, self.sequence, centres)
        limit, heights = float(abs(values).max()) or 1.0, ax.get_ylim()
        self.mesh_ = ax.pcolormesh(
            edges, heights, values[None], cmap="RdBu_r", vmin=-limit, vmax=limit
        )
        self.mesh_.set(alpha=0.6, zorder=0)
        ax.set_ylim(heights)
        ax.figure.colorbar(self.mesh_, ax=ax).set_label(self.name, **PLAIN)
        return self
