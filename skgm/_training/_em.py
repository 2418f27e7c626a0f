"""The EM driver."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeVar

from tqdm.auto import tqdm

from .._data import Sequences
from ._constraints import Constraints
from ._extrapolation import CYCLE, Extrapolation
from ._quasi_newton import Coordinates, climb
from ._statistics import Statistics, merge_statistics, sum_statistics
from ._stopping import Stopping, Tolerance
from ._threads import parallel_map, threads

_MAX_FAILED_REVIVALS = 3


class Trainable:
    """An immutable model that EM can train."""

    # Above 1 if the objective can fall: how many iterations may pass with no new best.
    patience = 1
    # Whether its scores and statistics only come near those of the true likelihood.
    is_approximate = False
    # What tol="auto" means, a frame, where the last nats cost much and change nothing.
    rough_tol = 1e-4
    # Whether EM is so slow that it is extrapolated under a number for `tol` too.
    crawls = False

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

    def prefers_gradients(self, constraints: Constraints) -> bool:
        """Tell whether EM crawls, so that quasi-Newton steps should take over."""
        return False

    def coordinates(
        self, statistics: Statistics, constraints: Constraints
    ) -> Coordinates:
        """Return the coordinates of those steps, about this model."""
        raise NotImplementedError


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

    "auto" goes on until the gain that remains is negligible, and extrapolates if given
    `build`, which makes a model from its `arrays()`. For a large model on large data,
    or for one class's, it means the model's `rough_tol`. At any `tol` but 0, a model
    that `prefers_gradients` is finished by quasi-Newton steps.
    """

    def evaluate(model: M) -> tuple[float, Statistics]:
        statistics = collect(model, data)
        objective = float(statistics["log_likelihood"][0])
        return objective + model.log_prior(constraints), statistics

    def advance(model: M, n_steps: int) -> tuple[M, tuple[float, Statistics]]:
        for _ in range(n_steps):
            model = model.update(collect(model, data), constraints)
        return model, evaluate(model)

    def coordinates(model: M, statistics: Statistics) -> Coordinates:
        return model.coordinates(statistics, constraints)

    extrapolation = (
        Extrapolation(model, build)
        if build and (tol == "auto" or model.crawls)
        else None
    )
    size = extrapolation.size if extrapolation else math.inf
    stop = Stopping(tol, data, model.patience, model.rough_tol, size)
    history: list[float] = []
    # The models since the last step that was not a plain one of EM.
    path: list[M] = []
    converged, failures = False, 0
    statistics = ahead = None
    with tqdm(total=max_iter, desc=progress) if progress else nullcontext() as bar:
        while len(history) < max_iter and not converged:
            (objective, statistics), ahead = ahead or evaluate(model), None
            history.append(objective)
            if model.patience > 1 and objective >= max(history):
                best = model, statistics
            model = model.update(statistics, constraints)
            path.append(model)
            converged = stop.is_met(history, len(path) - 1)
            if len(history) == 1:
                converged = tol != 0 and model.is_solved_in_one_step(data)
            room = 0 if converged or tol == 0 else max_iter - len(history)
            if room and len(path) == CYCLE:
                if model.prefers_gradients(constraints):
                    for end in climb(model, coordinates, evaluate, stop, room):
                        values, model, (_, statistics), converged = end
                        history, path = history + values, []
                        _show(bar, history, data)
                if path and extrapolation and (stop.is_exact or model.crawls):
                    further = extrapolation(
                        path, partial(advance, n_steps=1), objective
                    )
                    model, ahead = further or (model, None)
            path = path[: len(path) % CYCLE]
            if failures < _MAX_FAILED_REVIVALS and (
                revived := model.revive(statistics, constraints)
            ):
                # A split loses likelihood at first, so it is judged after two steps.
                revived, trial = advance(revived, 2)
                if trial[0] > history[-1]:
                    model, ahead, converged, path = revived, trial, False, []
                else:
                    failures += 1
            _show(bar, history, data)
    if model.patience > 1 and history and history[-1] < max(history):
        model, statistics = best
    return Fit(model, history, converged, statistics)


def _show(bar: Any, history: list[float], data: Sequences) -> None:
    if bar is not None:
        bar.set_postfix(per_frame=history[-1] / data.total_weight, refresh=False)
        bar.update(len(history) - bar.n)
