"""The EM driver."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from tqdm.auto import tqdm

from .._data import Sequences
from ._constraints import Constraints
from ._leaps import ROUND, Leaps
from ._statistics import Statistics, merge_statistics, sum_statistics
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
    tol: float,
    progress: str | None = None,
) -> Fit[M]:
    """Iterate until the gain a frame is under `tol`; `progress` labels a bar.

    Unless `tol` is 0, a model that has a `chart` is extrapolated, as `Leaps` tells.
    """
    history: list[float] = []
    converged, failures = False, 0
    statistics = ahead = None
    total_weight = data.total_weight
    leaping = tol > 0 and hasattr(model, "chart")
    leaps = Leaps(constraints, lambda jumped: collect(jumped, data))
    # Plain steps gain little between jumps, so the gain is taken over a whole round.
    span = ROUND if leaping else model.patience
    with tqdm(total=max_iter, desc=progress, disable=progress is None) as bar:
        while len(history) < max_iter and not converged:
            statistics, ahead = ahead or collect(model, data), None
            history.append(_objective(statistics) + model.log_prior(constraints))
            if model.patience > 1 and history[-1] >= max(history):
                best = model, statistics
            model = model.update(statistics, constraints)
            if tol > 0 and len(history) > span:
                gain = max(history[-span:]) - max(history[:-span])
                converged = gain < tol * total_weight
            elif tol > 0:
                converged = model.is_solved_in_one_step(data)
            if leaping and not converged and len(history) < max_iter:
                model, ahead = leaps.follow(model, statistics, history[-1])
            if failures < _MAX_FAILED_REVIVALS and (
                revived := model.revive(statistics, constraints)
            ):
                # A split loses likelihood at first, so it is judged after two steps.
                for _ in range(2):
                    revived = revived.update(collect(revived, data), constraints)
                trial = collect(revived, data)
                if _objective(trial) + revived.log_prior(constraints) > history[-1]:
                    model, ahead, converged = revived, trial, False
                else:
                    failures += 1
            bar.set_postfix(per_frame=history[-1] / total_weight, refresh=False)
            bar.update()
    if model.patience > 1 and history and history[-1] < max(history):
        model, statistics = best
    return Fit(model, history, converged, statistics)


def _objective(statistics: Statistics) -> float:
    return float(statistics["log_likelihood"][0])
