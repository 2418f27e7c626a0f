"""What a dynamic network says of its nodes, given sequences."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._base import Engine, by_partition, decodes_bags, forecasts_bags
from ..._data import Array, Sequences, check_alphabet, labelled, ragged, repad
from ..._training import parallel_map
from ...sequence import StateStream
from ...sequence._causal import CausalMixin, run_filter
from .._columns import UNSEEN
from ._base import BaseDynamic, check_possible
from ._model import DynamicModel


def _smoothed(model: DynamicModel, data: Sequences, names: list[Any]) -> Array:
    def run(block: Sequences) -> Array:
        return block.split(model.marginals(model.posteriors(block), names))

    return np.concatenate(parallel_map(run, data.blocks(model.width)))


def _filtered(model: DynamicModel, data: Sequences, names: list[Any]) -> Array:
    return run_filter(model, data, lambda rows: model.marginals(rows, names))


def chosen_nodes(network: Any, node: Any) -> list[Any]:
    """Return the discrete nodes that the argument `node` stands for."""
    check_is_fitted(network)
    if node is None:
        hidden = [name for name in network.states_ if name not in network.columns_]
        return hidden or list(network.states_)
    names = list(node) if isinstance(node, list | tuple) else [node]
    for name in names:
        if name not in network.states_:
            raise ValueError(
                f"node names {name!r}, but the discrete nodes are {[*network.states_]}."
            )
    return names


class DynamicInference(CausalMixin, BaseDynamic):  # type: ignore[misc]
    """`node` is a discrete node's name, a list of them, or None for the hidden ones."""

    _model: Callable[..., DynamicModel]

    def _column_names(self, kind: str, arguments: Mapping[str, Any]) -> Any:
        nodes = chosen_nodes(self, arguments.get("node"))
        if kind == "state":
            return [f"{name}={state}" for name in nodes for state in self.states_[name]]
        return nodes if kind == "node" else super()._column_names(kind, arguments)

    def _keeping(self, names: Any) -> Self:
        view: Self = copy(self)
        view._keep = tuple(names)
        return view

    def _possible(self, model: DynamicModel, X: Any) -> Sequences:
        data = self._pack(X, reset=False)
        check_possible(model, data)
        return data

    def _by_node(
        self, X: Any, node: Any, run: Callable[..., Array], fill: Any = None
    ) -> Array:
        """Join run(model, data, names). A node that is summed out gets its own pass.

        To hold them all at once would multiply the joint states by all their sizes.
        """
        names, model = chosen_nodes(self, node), self._model()
        data = self._possible(model, X)
        each = partial(self._joined, model, names, run)
        return repad(data, each(data), each if fill is None else fill)

    def _joined(
        self,
        model: DynamicModel,
        names: list[Any],
        run: Callable[..., Array],
        data: Sequences,
    ) -> Array:
        held = [name for name in names if (name, 0) in model.space.slots]
        if held == names:
            return run(model, data, names)
        groups = [held] * bool(held) + [[name] for name in names if name not in held]
        owners = np.array(
            [names.index(n) for group in groups for n in group for _ in self.states_[n]]
        )
        order = owners.argsort(kind="stable")
        results = [run(model.keeping(group), data, group) for group in groups]
        return ragged([np.hstack(own)[:, order] for own in zip(*results)])

    def _features(self, X: Any) -> Array:
        return self._by_node(X, None, _smoothed, np.nan)

    def _assigning(self, node: Any) -> DynamicModel:
        """Return a model whose routes assign these nodes."""
        names, model = chosen_nodes(self, node), self._model()
        return model.keeping([name for name in names if name in model.leaves])

    def _read_routes(self, model: DynamicModel, routes: Array, node: Any) -> Array:
        if node is not None and not isinstance(node, list | tuple):
            states = check_alphabet(model.template.states[node])
            return states[model.space.assigned(node, routes)]
        codes = [
            model.space.assigned(name, routes) for name in chosen_nodes(self, node)
        ]
        return np.array(codes, np.intp).reshape(-1, len(routes)).T

    @by_partition
    def score_samples(self, X: Any) -> Array:
        """Compute the log likelihood of each sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
            A token that training lacked is taken as missing, and costs log(1e6).

        Returns
        -------
        ndarray of shape (n_samples,)
            -inf for a sequence that is impossible, or too short to reach `end`.
        """
        model = self._model()
        data, n_unseen = self._coded(X, reset=False)
        parts = parallel_map(model.log_likelihoods, data.blocks(model.width))
        logs = np.concatenate([np.where(fits, own, -np.inf) for own, fits in parts])
        return logs + n_unseen * np.log(UNSEEN)

    @labelled("node")
    @decodes_bags
    def decode(self, X: Any, node: Any = None) -> tuple[Array, Array]:
        """Find the likeliest assignment of all hidden nodes, by the Viterbi algorithm.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        node : name or list of names, default=None
            Whose part of it to return, as in `predict`.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples,)
            Of each sequence jointly with that assignment. A sequence too short to reach
            `end` gets -inf, and the best path that ends anywhere.
        paths : object ndarray of shape (n_samples,)
        """
        model = self._assigning(node).maximizing()
        data = self._possible(model, X)

        def best(block: Sequences) -> tuple[Array, Array]:
            scores, path = model.viterbi(block)
            routes = model.chain.best_routes(
                model.space.edges_along(path, block.offsets)
            )
            return scores, block.split(self._read_routes(model, routes, node))

        scores, paths = zip(*parallel_map(best, data.blocks(model.width)))
        return np.concatenate(scores), repad(data, np.concatenate(paths), "hold")

    @labelled("node")
    @by_partition
    def predict(self, X: Any, node: Any = None) -> Array:
        """Find the states of some nodes in the likeliest assignment of all.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        node : name or list of names, default=None
            None is the hidden nodes, in the order of `states_`.

        Returns
        -------
        object ndarray of shape (n_samples,)
            For one name, each item holds its states, with shape (n_frames,). Otherwise
            it holds their positions in `states_`, with shape (n_frames, n_nodes).
        """
        return self.decode(X, node)[1]

    @labelled("state")
    @by_partition
    def predict_proba(self, X: Any, node: Any = None) -> Array:
        """Compute a node's state probabilities in each frame, given the whole sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        node : name or list of names, default=None
            Several nodes come side by side, and None is the hidden ones.

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_states).
        """
        return self._by_node(X, node, _smoothed)

    @labelled("state")
    @by_partition
    def filter(self, X: Any, node: Any = None) -> Array:
        """Compute a node's state probabilities in each frame, given the frames so far.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        node : name or list of names, default=None
            As in `predict_proba`.

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_states).
        """
        return self._by_node(X, node, _filtered)

    @labelled("forecast")
    @forecasts_bags
    def forecast(  # type: ignore[override]
        self,
        X: Any,
        n_steps: int = 1,
        *,
        return_std: bool = False,
        return_proba: bool = False,
        node: Any = None,
    ) -> Any:
        """Predict the frames that follow each sequence. `end` plays no part.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        n_steps : int, default=1
        return_std, return_proba : bool, default=False
        node : name or list of names, default=None
            Whose probabilities to return, as in `predict_proba`.

        Returns
        -------
        means : ndarray of shape (n_samples, n_steps, n_features)
            A discrete column widens, in its place, to the probabilities of its states.
        stds : ndarray of the same shape, if `return_std`
        probabilities : ndarray (n_samples, n_steps, n_states), if `return_proba`
        """
        names = chosen_nodes(self, node) if return_proba else []
        view = self._keeping(names)
        results = CausalMixin.forecast(
            view, X, n_steps, return_std=return_std, return_proba=return_proba
        )
        if not return_proba:
            return results
        return *results[:-1], Engine(view).model().marginals(results[-1], names)

    def stream(self, lag: int = 0, node: Any = None) -> NodeStream:
        """Make an object that takes one sequence a frame or a chunk at a time.

        Parameters
        ----------
        lag : int, default=0
            How many later frames each frame's probabilities wait for.
        node : name or list of names, default=None
            As in `predict_proba`.

        Returns
        -------
        NodeStream
        """
        return NodeStream(self, lag, node)


class NodeStream(StateStream):
    """The `StateStream` of some nodes of a `DynamicBayesianNetwork`.

    The network's `stream` method makes one.

    Parameters
    ----------
    estimator : fitted DynamicBayesianNetwork
    lag : int, default=0
    node : name or list of names, default=None
        As in `stream`.

    Attributes
    ----------
    nodes_ : tuple
        The nodes whose probabilities it gives.

    See Also
    --------
    DynamicBayesianNetwork.filter : The same probabilities, for whole sequences.
    skgm.sequence.StateStream : The stream of an HMM.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.graphical import DynamicBayesianNetwork
    >>> X = [np.array([0.1, -0.1, 0.0, 5.1, 4.9, 5.0])]
    >>> stream = DynamicBayesianNetwork(random_state=0).fit(X).stream(node="state")
    >>> stream.update([0.0, 5.0]).round().tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    def __init__(self, estimator: Any, lag: int = 0, node: Any = None) -> None:
        self.nodes_ = tuple(chosen_nodes(estimator, node))
        super().__init__(estimator, lag)

    def _build(self) -> Any:
        return super()._build().keeping(self.nodes_)

    def _report(self, joint: Array) -> Array:
        return self._model.marginals(joint, self.nodes_)
