"""Time every public estimator's methods on each kind of input, worst ratio first.

A call on plain input stands beside a peer's, if one does the same job. A call on other
input stands beside the same call on plain input. Times are CPU seconds on one thread,
without compiling. Sizes are drawn afresh unless a seed is given. It needs Unix.
"""

from __future__ import annotations

import argparse
import inspect
import os
import re
import signal
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from random import randrange
from time import thread_time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from hmmlearn import hmm
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from sklearn import decomposition, discriminant_analysis, mixture
from sklearn.base import clone, is_regressor
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits

from skgm.preprocessing import LongTable
from tests.estimators import TABLE

FRAMES = {"small": 400, "large": 40_000}
# These take X alone. `score`, `aic` and the like only wrap one of them.
METHODS = [
    "score_samples",
    "predict",
    "predict_proba",
    "transform",
    "impute",
    "filter",
    "forecast",
    "next_word_proba",
]
# Keywords without which the drawn data would not suit the estimator.
NEEDED = "outputs", "sample_rate", "n_filters"
# Quicker calls are left out of the ranking: nobody waits for them.
NOTICEABLE = 0.005


class Timing(NamedTuple):
    """`seconds` is only a lower bound if the call was `stopped`."""

    call: str
    seconds: float
    stopped: bool
    beside: str = ""
    ratio: float = 0.0

    def __str__(self) -> str:
        sign = ">" if self.stopped else " "
        beside = f"{self.ratio:7.1f} x {self.beside}" if self.beside else ""
        return f"{self.call:<68}{sign}{self.seconds:8.4f} s {beside}"


class _Stop(BaseException):
    pass


def timed(call: Callable[[], Any], limit: float) -> tuple[float, Any]:
    """Return the best time and the result, which is None if `limit` ran out."""

    def stop(*_: Any) -> None:
        if not global_compiler_lock.is_locked():
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise _Stop

    # While a timer runs, Linux counts the time of a whole process only in ticks.
    signal.signal(signal.SIGPROF, stop)
    times: list[float] = []
    while sum(times) < 0.02 and len(times) < 3:
        with event.install_recorder("numba:compiler_lock") as compiling:
            began, result = thread_time(), None
            try:
                signal.setitimer(signal.ITIMER_PROF, limit, 0.1)
                result = call()
            except _Stop:
                pass
            except SystemError:  # What numba makes of an interruption.
                if signal.getitimer(signal.ITIMER_PROF)[0]:
                    raise
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        if not compiling.buffer:
            times.append(thread_time() - began)
    return min(times), result


def estimators() -> Iterator[tuple[Any, str]]:
    """Yield each class of the common tests, with its defaults, and what it takes."""
    seen = set()
    for row in TABLE:
        kind, given = type(row.estimator), row.estimator.get_params(deep=False)
        if (kind, row.takes) in seen:
            continue
        seen.add((kind, row.takes))
        names = list(inspect.signature(kind).parameters.values())
        estimator = kind(
            **{
                p.name: given[p.name]
                for p in names
                if p.kind != p.KEYWORD_ONLY or p.name in NEEDED
            }
        )
        seeds = {k: 0 for k in estimator.get_params() if k.endswith("random_state")}
        yield clone(estimator).set_params(**seeds), row.takes


def draw(
    estimator: Any, takes: str, n_frames: int, rng: np.random.Generator
) -> dict[str, tuple[Callable[[], Any], Any]]:
    """Give each kind of input as a maker of X, and y. The plain kind comes first."""
    length, width = 4 * int(rng.integers(8, 16)), int(rng.integers(3, 9))
    count = max(int(n_frames * rng.uniform(0.7, 1.4)) // length, 9)
    y = np.arange(count) % 3
    states = (rng.random((count, length)) < 0.1).cumsum(axis=1) % 2
    centres = 2 * rng.normal(size=(2, width))[states]
    centres += rng.normal(size=(3, width))[y, None]
    cube = centres + rng.normal(size=centres.shape) @ rng.normal(0, 0.5, (width, width))
    tags = get_tags(estimator).input_tags
    if takes == "counts" or tags.categorical:
        cube = np.floor(abs(cube) / (1 + tags.categorical))
    elif takes == "bits":
        cube = 1.0 * (cube > 0)
    elif takes == "symbols":
        cube = np.floor(3 * abs(cube[..., 0])).astype(int)
    elif takes == "waveforms":
        cube = cube.reshape(count, -1) / 10
    y = y + rng.normal(0, 0.1, count) if is_regressor(estimator) else y
    holed = np.where(rng.random(cube.shape) < 0.05, np.nan, cube)
    rows = cube.reshape(count * cube.shape[1], -1)
    if takes == "table":
        y = y.repeat(length)
        kinds = {
            "array": (lambda: rows, y),
            "NaN": (lambda: holed.reshape(rows.shape), y),
            "DataFrame": (partial(pd.DataFrame, rows), y),
        }
    else:
        table = pd.DataFrame(rows).assign(id=np.arange(len(rows)) // cube.shape[1])
        columns = list(range(width)) if cube.ndim == 3 else 0
        size = 4 * cube.shape[1] // length
        tiny = list(cube.reshape(-1, size, *cube.shape[2:]))
        kinds = {
            "list": (lambda: list(cube), y),
            "3-D array": (lambda: cube.reshape(*cube.shape[:2], -1), y),
            "long table": (
                lambda: LongTable(table, id="id", time=None).sequences(columns),
                y,
            ),
            "NaN": (lambda: list(holed), y),
            "tiny sequences": (lambda: tiny, y.repeat(len(tiny) // count)),
        }
    return {k: v for k, v in kinds.items() if k != "NaN" or tags.allow_nan}


def peer_of(estimator: Any, takes: str) -> Any:
    """Return another library's model of the same family and size, or None."""
    name, own = type(estimator).__name__, estimator.get_params()
    if name in ("GaussianHMM", "GMMHMM", "CategoricalHMM", "PoissonHMM"):
        shared = {k: own[k] for k in ("n_mix", "covariance_type") if k in own}
        kind = getattr(hmm, name)
        return kind(own["n_states"], n_iter=1000, random_state=0, **shared)
    if name == "GaussianMixture":
        return mixture.GaussianMixture(own["n_components"], random_state=0)
    if name in ("FactorAnalysis", "ProbabilisticPCA"):
        kind = getattr(decomposition, name.removeprefix("Probabilistic"))
        return kind(own["n_components"])
    if name == "GenerativeClassifier" and takes == "table":
        return discriminant_analysis.QuadraticDiscriminantAnalysis()
    return None


def peer_call(peer: Any, method: str, X: Any, y: Any) -> Callable[[], Any] | None:
    if isinstance(X, list):
        X, y = np.concatenate(X), [len(x) for x in X]
        X = X.reshape(len(X), -1)
        X = X.astype(int) if isinstance(peer, hmm.PoissonHMM) else X
        if method in ("predict", "predict_proba", "score_samples"):
            return partial(getattr(peer, method.removesuffix("_samples")), X, y)
    if method == "fit":
        return lambda: clone(peer).fit(X, y)
    if method == "sample" or not hasattr(peer, method):
        return None
    return partial(getattr(peer, method), X)


def survey(
    estimator: Any, takes: str, size: str, kinds: dict[str, Any], limit: float
) -> Iterator[Timing]:
    """Time a fit to each kind of input, and then the fitted model's methods."""
    plain: dict[str, float] = {}
    first, peer = next(iter(kinds)), peer_of(estimator, takes)
    draws = (
        hasattr(estimator, "sample")
        and "n_samples" in inspect.signature(estimator.sample).parameters
    )
    for kind, (make, y) in kinds.items():
        model = None
        for method in ["fit", *METHODS] + ["sample"] * (draws and kind == first):
            if method != "fit" and not hasattr(model, method):
                continue
            label = f"{type(estimator).__name__}.{method}, {takes}, {size}, {kind}"
            try:
                call = partial(_call, model or estimator, method, make, y)
                seconds, result = timed(call, limit)
            except (TypeError, ValueError) as error:
                print(f"{label}: refused. {str(error)[:60]}", flush=True)
                continue
            timing = Timing(label, seconds, result is None)
            model = result if method == "fit" else model
            if kind != first:
                # With no gaps, there is nothing to impute.
                if method in plain and (method, kind) != ("impute", "NaN"):
                    timing = timing._replace(
                        beside=first, ratio=seconds / plain[method]
                    )
                yield timing
                continue
            plain[method] = seconds
            if peer is not None and (other := peer_call(peer, method, make(), y)):
                theirs, result = timed(other, limit)
                beside = f"{type(peer).__module__.split('.')[0]} {type(peer).__name__}"
                if method == "fit":
                    peer = result
                    beside += _lead(model, peer, make(), y)
                timing = timing._replace(beside=beside, ratio=seconds / theirs)
            yield timing


def _call(model: Any, method: str, make: Callable[[], Any], y: Any) -> Any:
    if method == "fit":
        has_outputs = getattr(model, "outputs", None) is not None
        return clone(model).fit(make(), None if has_outputs else y)
    return getattr(model, method)(len(y) if method == "sample" else make())


def _lead(model: Any, peer: Any, X: Any, y: Any) -> str:
    """Say how much likelier our fit is, since time alone would flatter a poor one."""
    if peer is None or not hasattr(model, "score_samples"):
        return ""
    score = peer_call(peer, "score_samples", X, y)
    assert score is not None
    return f" ({model.score_samples(X).sum() - np.sum(score()):+.2f} nats)"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.survey", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression")
    parser.add_argument("--size", choices=list(FRAMES), help="run only this one")
    parser.add_argument("--scale", type=float, default=1, help="of the large inputs")
    parser.add_argument("--limit", type=float, default=20, help="seconds a call")
    parser.add_argument("--seed", type=int, default=randrange(10**6))
    parser.add_argument("--worst", type=int, default=30, help="rows to rank")
    parser.add_argument("--verbose", action="store_true", help="print every call")
    options, timings = parser.parse_args(), []
    warnings.simplefilter("ignore")
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)
    for estimator, takes in estimators():
        kind = type(estimator)
        if not re.search(options.filter, f"{kind.__module__}.{kind.__name__}"):
            continue
        for size in [options.size] if options.size else FRAMES:
            n_frames = FRAMES[size] * (options.scale if size == "large" else 1)
            rng = np.random.default_rng([options.seed, FRAMES[size]])
            kinds = draw(estimator, takes, int(n_frames), rng)
            for timing in survey(estimator, takes, size, kinds, options.limit):
                timings.append(timing)
                if options.verbose:
                    print(timing, flush=True)
    ranked = [t for t in timings if t.seconds > NOTICEABLE and t.beside]
    print(f"\nThe worst ratios of {len(timings)} calls, with seed {options.seed}:")
    print(*sorted(ranked, key=lambda t: -t.ratio)[: options.worst], sep="\n")
    print("\nThe worst beside a peer:")
    rivalled = [t for t in ranked if t.beside.split()[0] in ("hmmlearn", "sklearn")]
    print(*sorted(rivalled, key=lambda t: -t.ratio)[: options.worst // 2], sep="\n")
    print("\nThe longest calls:")
    print(*sorted(timings, key=lambda t: -t.seconds)[: options.worst // 3], sep="\n")


if __name__ == "__main__":
    main()
