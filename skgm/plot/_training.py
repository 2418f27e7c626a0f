"""The display of training curves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ._common import Display, add_legend, final_model, fitted


class TrainingCurveDisplay(Display):
    """The objective at each iteration.

    Parameters
    ----------
    histories : dict from names to array-likes of shape (n_iter,)

    Attributes
    ----------
    lines_ : list of Line2D
    ax_ : Axes
    figure_ : Figure

    See Also
    --------
    skgm.inspection.compare_models : Compares the fits that training ends in.

    Examples
    --------
    >>> from skgm.plot import TrainingCurveDisplay
    >>> len(TrainingCurveDisplay({"first run": [-9, -5, -4]}).plot().lines_)
    1
    """

    def __init__(self, histories: Mapping[Any, Any]) -> None:
        self.histories = histories

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw `history_` of a model, or of each in a dict from names to models.

        A classifier trained by maximum likelihood gives one curve a class.
        """
        if not isinstance(estimator, Mapping):
            model = final_model(estimator)
            estimator = {type(model).__name__: model}
            parts = getattr(model, "estimators_", ())
            by_class = len(parts) and len(parts) == len(getattr(model, "classes_", ()))
            if by_class and not hasattr(model, "history_"):
                estimator = dict(zip(model.classes_, parts))
        return cls({k: fitted(m, "history_") for k, m in estimator.items()}).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        for name, history in self.histories.items():
            if not len(history):
                raise ValueError(f"{name} has no curve: it ran no iterations.")
        ax = self._use(ax)
        self.lines_ = [
            ax.plot(np.arange(len(history)), history, marker=".")[0]
            for history in self.histories.values()
        ]
        ax.set(xlabel="iteration", ylabel="objective")
        ax.locator_params("x", integer=True)
        ax.ticklabel_format(axis="y", useOffset=False)
        if len(self.lines_) > 1:
            add_legend(ax, self.lines_, [str(name) for name in self.histories])
        return self
