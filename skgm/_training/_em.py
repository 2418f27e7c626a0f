"""The EM driver."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np
from tqdm.auto import tqdm

from .._data import Sequences
from ._constraints import Constraints
from ._extrapolation import CYCLE, ArrayCharts, Chart, proposals
from ._statistics import Statistics, merge_statistics, sum_statistics
from ._stopping import ROUGH_TOL, Tolerance, is_at_optimum, negligible_gain
from ._threads import parallel_map, threads

_MAX_FAILED_REVIVALS = 3


class Trainable:
    """An immutable model that EM can train."""

    # Above 1 if the objective can fall: how many iterations may pass with no new best.
    patience = 1

    @property
    def width(self) -> int:
        """Roughly how many numbers the E-step holds for each frame."""
        raise NotImplementedError

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        """The E-step. The result has the weighted objective as "log_likelihood"."""
        raise NotImplementedError

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        """The M-step, from pooled statistics."""
        raise NotImplementedError

    def log_prior(self, constraints: Constraints) -> float:
        """Return what `update` maximises beside the likelihood."""
        return 0.0

    def is_solved_in_one_step(self, data: Sequences) -> bool:
        """Tell whether nothing is hidden, so that the first M-step is final."""
        return False

    def revive(self, statistics: Statistics, constraints: Constraints) -> Self | None:
        """Propose a model that puts starved components back to work."""
        return None


M = TypeVar("M", bound=Trainable)


@dataclass(frozen=True)
class Fit(Generic[M]):
    """A trained model; `statistics` are those of the last E-step, if there was one."""

    model: M
    history: list[float]
    converged: bool
    statistics: Statistics | None


def collect(model: Trainable, data: Sequences) -> Statistics:
    """Run the E-step over all the data."""

    def of_shard(shard: Sequences) -> Statistics:
        return sum_statistics(map(model.statistics, shard.blocks(model.width)))

    def of_part(part: Sequences) -> Statistics:
        return parallel_map(of_shard, part.shards(model.width), sum_statistics)

    return data.parts.reduce(of_part, merge_statistics)


@threads()
def run_em(
    model: M,
    data: Sequences,
    constraints: Constraints,
    *,
    max_iter: int,
    tol: Tolerance,
    build: Callable[[Mapping[str, Any]], M] | None = None,
    progress: str | None = None,
) -> Fit[M]:
    """Iterate until the gain a frame is under `tol`; `progress` labels a bar.

    "auto" goes on until the gain that remains is negligible. It extrapolates, given
    `build`, which makes a model from its `arrays()`. A model with a `chart` of its own
    is extrapolated at any `tol` but 0.
    """
    history: list[float] = []
    converged, failures = False, 0
    statistics = ahead = None
    total_weight = data.total_weight
    negligible = None
    if tol == "auto":
        tol = ROUGH_TOL
        negligible = negligible_gain(data) if model.patience == 1 else None
    own_chart = tol > 0 and hasattr(model, "chart")
    charts = ArrayCharts(model, build) if build and negligible else None
    # The models since the last extrapolation, and the plain steps among the gains.
    path: list[Any] = []
    n_plain = -1
    # Plain steps gain little between extrapolations, so the gain is that of a cycle.
    span = CYCLE if own_chart else model.patience
    with tqdm(total=max_iter, desc=progress, disable=progress is None) as bar:
        while len(history) < max_iter and not converged:
            statistics, ahead = ahead or collect(model, data), None
            history.append(_objective(model, statistics, constraints))
            if model.patience > 1 and history[-1] >= max(history):
                best = model, statistics
            model, n_plain = model.update(statistics, constraints), n_plain + 1
            if len(history) == 1:
                converged = tol > 0 and model.is_solved_in_one_step(data)
            elif negligible:
                converged = is_at_optimum(history, n_plain, negligible)
            elif tol > 0 and len(history) > span:
                gain = max(history[-span:]) - max(history[:-span])
                converged = gain < tol * total_weight
            if (own_chart or charts) and not converged and len(history) < max_iter:
                path.append(model)
            if len(path) == CYCLE:
                own = own_chart and path[-1].chart(path, statistics, constraints)
                chart, path = own or cast(ArrayCharts, charts)(path), []
                if further := _extrapolate(chart, data, constraints, history):
                    (model, ahead), n_plain = further, -1
            if failures < _MAX_FAILED_REVIVALS and (
                revived := model.revive(statistics, constraints)
            ):
                # A split loses likelihood at first, so it is judged after two steps.
                for _ in range(2):
                    revived = revived.update(collect(revived, data), constraints)
                trial = collect(revived, data)
                if _objective(revived, trial, constraints) > history[-1]:
                    model, ahead, converged = revived, trial, False
                    path, n_plain = [], -1
                else:
                    failures += 1
            bar.set_postfix(per_frame=history[-1] / total_weight, refresh=False)
            bar.update()
    if model.patience > 1 and history and history[-1] < max(history):
        model, statistics = best
    return Fit(model, history, converged, statistics)


def _extrapolate(
    chart: Chart, data: Sequences, constraints: Constraints, history: list[float]
) -> tuple[Any, Statistics] | None:
    """Return a model further along the path, with its statistics, if one is better."""
    points, combine = chart
    for weights in proposals(points):
        try:
            with np.errstate(all="ignore"):
                model = combine(weights)
                # One step of EM restores the floors, and damps the fast directions.
                model = model.update(collect(model, data), constraints)
                statistics = collect(model, data)
        except ValueError:  # Out of bounds, or an overflow.
            continue
        if _objective(model, statistics, constraints) > history[-1]:
            return model, statistics
    return None


def _objective(
    model: Trainable, statistics: Statistics, constraints: Constraints
) -> float:
    return float(statistics["log_likelihood"][0]) + model.log_prior(constraints)
