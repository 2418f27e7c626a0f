"""The methods of a factorial HMM that never look ahead."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from .._base import by_partition
from .._data import Array, Sequences, labelled
from .._models._factorial import FactorialModel
from ._causal import causal_results, map_sequences
from ._forecast import check_output, chosen
from ._stream import BaseStream


def _forecast(
    model: FactorialModel, pairs: Array, n_steps: int, std: bool, proba: bool
) -> Any:
    """Predict from P(two units at once) in the next frame: (..., n_units, n_units)."""
    product, emission = model.product, model.emission
    check_output("n_steps", n_steps, pairs[..., 0, 0].size * sum(emission.means.shape))
    move = block_diag(*(chain.transmat for chain in product.chains))
    means, steps = emission.means, []
    # About each chain's own centre, the spread cannot cancel against an offset.
    gaps = np.vstack([means[u] - means[u].mean(axis=0) for u in product.units])
    for _ in range(n_steps):
        shares = np.einsum("...ii->...i", pairs)
        spread = np.maximum((pairs @ gaps * gaps).sum(-2) - (shares @ gaps) ** 2, 0)
        states = np.zeros((*shares.shape[:-1], *product.live.shape))
        states[..., product.live] = shares
        stds = np.sqrt(spread + shares @ emission.variances)
        steps.append((shares @ means, stds, states))
        pairs = product.pairs(shares @ move, move.T @ pairs @ move)
    return chosen((np.stack(r, pairs.ndim - 2) for r in zip(*steps)), std, proba)


class FactorialStream(BaseStream):
    """Each chain's state probabilities as one sequence arrives, in constant memory.

    `FactorialHMM.stream` makes one. It can be pickled at any point.

    Parameters
    ----------
    estimator : fitted FactorialHMM
        It is copied, so refitting it later does not affect the stream.

    Attributes
    ----------
    n_frames_ : int
    log_likelihood_ : float
        Of the frames so far.
    frame_scores_ : ndarray of shape (n_frames,)
        The one-step predictive log likelihoods of the latest `update`.
    log_predicted_ : ndarray of shape (n_joint_states,)
        The log probability of each joint state in the next frame.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import FactorialHMM
    >>> stream = FactorialHMM(3).fit([np.arange(30.0) % 7]).stream()
    >>> stream.update(2.0).shape
    (1, 2, 3)
    """

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.log_predicted_ = self._model.product.log_start
        self.n_frames_, self.log_likelihood_, self.frame_scores_ = 0, 0.0, np.empty(0)

    def update(self, frames: Any) -> Array:
        """Take the next frame or frames. If they are refused, nothing changes.

        Parameters
        ----------
        frames : one frame, or a sequence of shape (n_frames, n_features)

        Returns
        -------
        ndarray of shape (n_frames, n_chains, n_states)
        """
        frames, model = self._as_chunk(frames), self._model
        due, scores = [np.empty((0, *model.product.live.shape))], [np.empty(0)]
        if len(frames):
            for run in model.filters(self._take(frames), self.log_predicted_.copy()):
                due.append(model.marginals(run))
                scores.append(run.scores)
            self.log_predicted_ = run.log_ahead[0]
        self.frame_scores_ = np.concatenate(scores)
        self.n_frames_ += len(self.frame_scores_)
        self.log_likelihood_ += float(self.frame_scores_.sum())
        return np.concatenate(due)

    def forecast(
        self, n_steps: int = 1, *, return_std: bool = False, return_proba: bool = False
    ) -> Any:
        """Predict the frames after the latest, as the estimator's `forecast` does."""
        pairs = self._model.joint_pairs(self.log_predicted_)
        return _forecast(self._model, pairs, n_steps, return_std, return_proba)


class FactorialCausalMixin:
    """Filtering, forecasts and streams."""

    _model: Callable[..., Any]
    _pack: Callable[..., Sequences]

    @labelled("state")
    @by_partition
    def filter(self, X: Any) -> Array:
        """Compute each chain's exact state probabilities, given the frames so far.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_chains, n_states).
        """
        model = self._model()

        def run(sequence: Sequences) -> Array:
            return np.concatenate([model.marginals(r) for r in model.filters(sequence)])

        return causal_results(model, self._pack(X, reset=False), run, scores=False)

    @labelled("forecast")
    def forecast(
        self,
        X: Any,
        n_steps: int = 1,
        *,
        return_std: bool = False,
        return_proba: bool = False,
    ) -> Any:
        """Predict the frames that follow each sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        n_steps : int, default=1
        return_std, return_proba : bool, default=False
            Whether to add the standard deviations, and the state probabilities.

        Returns
        -------
        means : ndarray of shape (n_samples, n_steps, n_features)
        stds : ndarray of the same shape, if `return_std`
        probabilities : (n_samples, n_steps, n_chains, n_states), if `return_proba`
        """
        model = self._model()
        pairs = map_sequences(model, self._pack(X, reset=False), model.next_pairs)
        return _forecast(model, np.array(pairs), n_steps, return_std, return_proba)

    def stream(self) -> FactorialStream:
        """Make an object that filters one sequence a frame or a chunk at a time.

        Returns
        -------
        FactorialStream
        """
        return FactorialStream(self)
