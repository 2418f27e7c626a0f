"""The methods of an HMM that describe its paths, beyond the best one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data import Array, Sequences, ragged, repad
from .._models import ChainModel
from .._training import parallel_map, threads
from ._forecast import check_output


def held_paths(data: Sequences, paths: Any) -> Array:
    """Make paths of shape (n_paths, n_frames) hold their last state on padding."""
    return ragged([own.T for own in repad(data, [own.T for own in paths], "hold")])


class PathsMixin:
    """Runners-up, posterior draws, and the chain's long run."""

    _model: Callable[..., ChainModel]
    _pack: Callable[..., Sequences]
    _rng: Callable[..., np.random.Generator]

    def decode_nbest(self, X: Any, n_paths: int = 5) -> tuple[Array, Array]:
        """Find the likeliest state paths of each sequence, best first.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        n_paths : int, default=5
            A sequence with fewer possible paths gets only those.

        Returns
        -------
        log_probabilities : object ndarray of shape (n_samples,)
            Each item has shape (n_paths,), and means what it does in `decode`.
        paths : object ndarray of shape (n_samples,)
            Each item has shape (n_paths, n_frames).

        Notes
        -----
        The result may hold 250 million numbers, as may those of `sample_paths` and
        `forecast`. Paths times states times the square root of the length may be 100
        million.
        """
        model, data = self._model(), self._pack(X, reset=False)
        n_paths = check_output("n_paths", n_paths, data.n_frames)

        def best(one: Sequences) -> tuple[Array, Array]:
            return model.chain.best_paths(model.reader(one), one, model.width, n_paths)

        scores, paths = zip(*parallel_map(best, data.blocks(model.width, 1)))
        return ragged(scores), held_paths(data, paths)

    def sample_paths(
        self, X: Any, n_paths: int = 1, *, random_state: Any = None
    ) -> Array:
        """Draw state paths from the posterior of each sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        n_paths : int, default=1
        random_state : int, RandomState, Generator or None, default=None
            None uses the estimator's.

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_paths, n_frames).
        """
        model, data = self._model(), self._pack(X, reset=False)
        n_paths = check_output("n_paths", n_paths, data.n_frames)
        rng, results = self._rng(random_state), []
        with threads():
            for index, one in enumerate(data.blocks(model.width, 1)):
                read = model.reader(one)
                paths = model.chain.draw_paths(read, one, model.width, n_paths, rng)
                if paths is None:
                    raise ValueError(
                        f"Sequence {index} of X is impossible under the model, so it "
                        "has no paths to draw."
                    )
                results.append(paths)
        return held_paths(data, results)

    def stationary_distribution(self) -> Array:
        """Compute the share of frames that each state gets in the long run.

        The chain begins by `startprob_`, which matters if it has parts that it cannot
        leave. With end="last", it begins again after each exit. Inputs are held at
        their means.

        Returns
        -------
        ndarray of shape (n_states,)

        Notes
        -----
        More than 2,000 states are refused.
        """
        return self._model().chain.long_run()

    def expected_durations(self) -> Array:
        """Compute the mean number of frames in one visit to each state.

        Returns
        -------
        ndarray of shape (n_states,)
            Infinite for a state that is never left. Inputs are held at their means, and
            a chain in continuous time counts in the units of its time.
        """
        return self._model().chain.mean_durations()
