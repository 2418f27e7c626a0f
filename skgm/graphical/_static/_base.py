"""The questions that Bayesian and Markov networks both answer."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags, assert_all_finite, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._base import AnyKeysMixin, LikelihoodMixin
from ..._data import (
    Array,
    as_array,
    check_choice,
    check_weights,
    is_column,
    is_pandas,
    is_table,
    make_rng,
    ragged,
    unmasked,
)
from .._columns import UNSEEN, Column, brief, state_array
from .._inference._engines import METHODS, make_engine
from ._evidence import Evidence, check_node, encode, node_of
from ._frames import as_pandas, as_table, read_columns, table_like
from ._network import Network, check_possible, fill_jointly, log_likelihoods, map_blocks


def _has_target(estimator: BaseNetwork) -> bool:
    if estimator.target is None:
        raise AttributeError("Set target to the node that is to be predicted.")
    return True


class BaseNetwork(AnyKeysMixin, LikelihoodMixin, BaseEstimator):
    """A subclass gives `_network`, `_n_parameters` and `fit`.

    `fit` reads X and y with `_training_columns`, and sets `states_`. If it learns
    states from the data, it lists those nodes in `open_nodes_`, and sets
    `n_samples_seen_`. `from_params` sets `states_` and `columns_`.
    """

    target: Any
    categories: Any
    inference: str
    inference_options: Any
    random_state: Any
    states_: dict[Hashable, Any]
    columns_: list[Hashable]
    n_samples_seen_: float

    def _network(self) -> Network:
        """Build the model from the fitted attributes."""
        raise NotImplementedError

    def _focus(
        self, network: Any, evidence: Evidence, wanted: Collection[Hashable]
    ) -> tuple[Network, Evidence]:
        """Adapt the model to the rows, and to the nodes that are asked about."""
        return network, evidence

    def _conditions(self, network: Any) -> Collection[Hashable]:
        """Return the nodes that are given, and have no distribution."""
        return ()

    def _count_rows(
        self, evidence: Evidence, weights: Array, ignored: Collection[int] = ()
    ) -> Array:
        """Set `n_samples_seen_`, and tell which rows have anything to teach."""
        used = (weights > 0) & evidence.informative(ignored)
        if not used.any():
            raise ValueError("X has no row that shows the value of a modelled node.")
        self.n_samples_seen_ = float(weights[used].sum() / min(1, weights[used].min()))
        return used

    def _n_frames(self, X: Any) -> int:
        network, evidence, unseen = self._read(X)
        nodes = [*network.states, *network.continuous]
        rows = evidence.informative([*map(nodes.index, self._conditions(network))])
        return max(int(np.any([rows, *unseen.values()], axis=0).sum()), 1)

    def _unseen_probability(self, name: Hashable) -> float:
        # Classes share their categories, and a new one must not favour the smallest.
        if name in (self.categories or {}):
            return UNSEEN
        return 1 / (self.n_samples_seen_ + 1)

    def _options(self) -> dict[str, Any]:
        """Return the checked options of the engine."""
        check_choice(self.inference, "inference", METHODS)
        options = {} if self.inference_options is None else self.inference_options
        try:
            make_engine(self.inference, (1,), [(0,)], **options)
        except TypeError as error:
            raise TypeError(
                f"inference_options={options!r} does not suit "
                f"inference={self.inference!r}: {error}"
            ) from error
        if self.inference == "gibbs" and self.random_state is not None:
            return {"seed": int(make_rng(self.random_state).integers(2**31)), **options}
        return dict(options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        if self.target is not None:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
            tags.target_tags.required = True
        return tags

    # Reading tables

    def _training_columns(self, X: Any, y: Any) -> tuple[dict[Hashable, Column], int]:
        """Return the columns, with y as the target's, and the number of rows."""
        table = as_table(X)
        validate_data(self, table, skip_check_array=True)
        columns = read_columns(table, range(table.shape[1]))
        self.columns_ = list(columns)
        if self.target is None:
            return columns, len(table)
        if not isinstance(self.target, Hashable):
            raise TypeError(f"target must be the name of a node, not {self.target!r}.")
        if y is None and self.target not in columns:
            raise ValueError(
                f"target={self.target!r} is no column of X, so fit requires y to be "
                "passed, but the target y is None."
            )
        if y is not None:
            column = columns[self.target] = self._labels(y, len(table))
            if not (known := column.distinct[0] >= 0).any():
                raise ValueError("Input y contains NaN alone, so there are no classes.")
            assert_all_finite(np.array(column.distinct[1]), input_name="y")
            check_classification_targets(state_array(column.data[known].tolist()))
        return columns, len(table)

    def _labels(self, y: Any, n_rows: int) -> Column:
        y = as_array(y) if is_column(y) and not is_pandas(y) else unmasked(y)
        # In a list of text, NaN must not become the class "nan".
        is_text = isinstance(y, list | tuple) and np.asarray(y).dtype.kind == "U"
        labels = column_or_1d(np.array(y, object) if is_text else y, warn=True)
        if len(labels) != n_rows:
            raise ValueError(
                "X and y have inconsistent numbers of samples: "
                f"{n_rows} and {len(labels)}."
            )
        return Column(self.target, labels)

    def _read(
        self, X: Any, soft: Any = None, without: Any = None
    ) -> tuple[Network, Evidence, dict[Hashable, Array]]:
        """Return the model, the evidence, and the rows of each node's unseen states."""
        check_is_fitted(self)
        network, table = self._network(), as_table(X)
        columns = read_columns(table, self._array_columns(table, network))
        nodes = {*network.states, *network.continuous}
        columns = {node_of(name, nodes): own for name, own in columns.items()}
        columns.pop(without, None)
        open_nodes = getattr(self, "open_nodes_", ())
        evidence, unseen = encode(
            columns, len(table), network.states, network.continuous, soft, open_nodes
        )
        for name, rows in unseen.items():
            columns[name].check_unseen(network.states[name], rows)
        return network, evidence, unseen

    def _array_columns(self, table: Any, network: Network) -> list[Hashable]:
        if is_table(table):
            return []
        if table.shape[1] != len(self.columns_):
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is "
                f"expecting {len(self.columns_)} features as input: "
                f"{brief(self.columns_)}."
            )
        return self.columns_

    def _read_one(self, evidence: Any) -> tuple[Network, Evidence]:
        check_is_fitted(self)
        network = self._network()
        is_series = is_pandas(evidence) and is_column(evidence)
        if not (is_series or isinstance(evidence, Mapping)):
            raise TypeError(
                "evidence must be a dict from nodes to their values, not "
                f"{type(evidence).__name__}. For many rows, use marginals."
            )
        soft = {k: v for k, v in evidence.items() if isinstance(v, Mapping)}
        for name, value in evidence.items():
            if isinstance(value, list | np.ndarray):
                raise TypeError(
                    f"The evidence on {name!r} must be one value, or a dict from "
                    "states to likelihoods. For many rows, pass a table."
                )
        hard = {k: Column(k, ragged([v])) for k, v in evidence.items() if k not in soft}
        states, continuous = network.states, network.continuous
        row = encode(hard, 1, states, continuous, soft, where="evidence")[0]
        return network, row

    def _decode(self, network: Network, complete: Evidence) -> dict[Hashable, Array]:
        """Return a column for each node: those of X first."""
        columns = {
            name: state_array(states)[codes]
            for (name, states), codes in zip(network.states.items(), complete.codes.T)
        } | dict(zip(network.continuous, complete.values.T))
        return {name: columns[name] for name in self.columns_} | columns

    def _as_output(self, columns: dict[Hashable, Array]) -> Any:
        """Return a DataFrame if the nodes have names and pandas is there."""
        unnamed = self.columns_ == list(range(len(self.columns_)))
        if unnamed or find_spec("pandas") is None:
            return table_like(None, columns)
        return as_pandas(columns)

    # Inference

    def _marginals(
        self, network: Network, evidence: Evidence, wanted: Collection[Hashable]
    ) -> dict[Hashable, Array]:
        network, evidence = self._focus(network, evidence, wanted)
        logs, parts = zip(*map_blocks(network.marginals, network, evidence))
        check_possible(network, evidence, np.concatenate(logs))
        blocks = dict(zip([*network.states, *network.continuous], zip(*parts)))
        return {name: np.concatenate(blocks[name]) for name in wanted}

    def _disjoint(self, *groups: Any) -> list[set[Hashable]]:
        """Read the arguments of a test of separation."""
        check_is_fitted(self)
        network = self._network()
        a, b, given = (set(() if g is None else _chosen(network, g)) for g in groups)
        if shared := a & b | given & (a | b):
            raise ValueError(f"first, second and given overlap in {brief(shared)}.")
        return [a, b, given]

    def score_samples(self, X: Any, *, soft: Any = None) -> Array:
        """Compute the log probability, or density, of what each row shows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            NaN and None are missing, as are nodes for which a DataFrame has no column.
            A category that `fit` never saw counts as 1 / (n_samples_seen_ + 1), or as
            1e-6 if `categories` lists its column.
        soft : dict, default=None
            Soft evidence: for a discrete node, each state's likelihood in each row, as
            an array (n_samples, n_states) or a DataFrame with a column for each state.

        Returns
        -------
        ndarray of shape (n_samples,)
            -inf for an impossible row.
        """
        network, evidence, unseen = self._read(X, soft)
        network, evidence = self._focus(network, evidence, ())
        logs = log_likelihoods(network, evidence)
        for name, rows in unseen.items():
            logs[rows] += np.log(self._unseen_probability(name))
        return logs

    def score(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the accuracy if there is a `target`, or else the mean log likelihood.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), default=None
            The target's values, if they are no column of X. Rows that lack one don't
            count.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        if self.target is None:
            return super().score(X, y, sample_weight)
        best = self.predict_proba(X).argmax(axis=1)
        if y is not None:
            labels = self._labels(y, len(best))
        elif self.target in (columns := read_columns(as_table(X), self.columns_)):
            labels = columns[self.target]
        else:
            raise ValueError(f"score needs y, or a column {self.target!r} in X.")
        codes = labels.codes(self.states_[self.target], is_open=True)[0]
        weights = check_weights(sample_weight, len(best)) * ~labels.missing
        if not weights.any():
            raise ValueError(f"score needs a row in which {self.target!r} is known.")
        return float(np.average(codes == best, weights=weights))

    def marginals(
        self, X: Any, variables: Any = None, *, soft: Any = None
    ) -> dict[Hashable, Array]:
        """Compute the posterior of each variable, given each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
        variables : node or list of nodes, default=None
            None is all of them.
        soft : dict, default=None
            As in `score_samples`.

        Returns
        -------
        dict
            For a discrete node, an array (n_samples, n_states) in the order of
            `states_`. For a continuous one, means and variances (n_samples, 2).
        """
        network, evidence, _ = self._read(X, soft)
        return self._marginals(network, evidence, _chosen(network, variables))

    def query(
        self, variables: Any = None, evidence: Any = None
    ) -> dict[Hashable, dict[Any, float]]:
        """Compute the posterior of each variable, given one set of evidence.

        Parameters
        ----------
        variables : node or list of nodes, default=None
            None is all of them.
        evidence : dict, default=None
            Each known node's value or, as soft evidence, a dict from its states to
            their likelihoods.

        Returns
        -------
        dict
            For each variable, a dict from its states to their probabilities. A
            continuous one has "mean" and "variance".
        """
        network, row = self._read_one({} if evidence is None else evidence)
        names = _chosen(network, variables)
        posteriors = self._marginals(network, row, names)
        keys = {name: network.states.get(name, ("mean", "variance")) for name in names}
        return {n: dict(zip(keys[n], posteriors[n][0].tolist())) for n in names}

    def most_probable(self, X: Any, *, soft: Any = None) -> Any:
        """Find the most probable explanation: the best joint state of all nodes.

        Unknown continuous nodes are integrated out, and then set to their means.

        Parameters
        ----------
        X : dict, DataFrame or array-like of shape (n_samples, n_features)
            A dict is one set of evidence, as in `query`.
        soft : dict, default=None
            As in `score_samples`, for a table.

        Returns
        -------
        dict, DataFrame or ndarray
            As X, with every node. An array has `columns_` first.
        """
        if isinstance(X, Mapping):
            network, evidence = self._read_one({**X, **(soft or {})})
        else:
            network, evidence, _ = self._read(X, soft)
        network, evidence = self._focus(network, evidence, _chosen(network, None))
        logs, parts = zip(*map_blocks(network.most_probable, network, evidence))
        check_possible(network, evidence, np.concatenate(logs))
        columns = self._decode(network, Evidence.join(parts))
        if isinstance(X, Mapping):
            return {name: column.tolist()[0] for name, column in columns.items()}
        return table_like(as_table(X), columns)

    def impute(self, X: Any, *, soft: Any = None) -> Any:
        """Fill the gaps in each row: discrete ones jointly, and others by their means.

        The states are the likeliest combination. If further discrete nodes are unknown,
        they are the likelier of `most_probable`'s and of each gap's own best state.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
        soft : dict, default=None
            As in `score_samples`.

        Returns
        -------
        DataFrame or ndarray of shape (n_samples, n_features)
        """
        network, evidence, _ = self._read(X, soft)
        table = as_table(X)
        columns = read_columns(table, self.columns_)
        known = {*network.states, *network.continuous}
        nodes = {label: node_of(label, known) for label in columns}
        posteriors = self._marginals(network, evidence, list(nodes.values()))
        network, evidence = self._focus(network, evidence, posteriors)
        gaps = {nodes[label]: column.missing for label, column in columns.items()}
        codes, filled = fill_jointly(network, evidence, gaps, posteriors), {}
        for label, column in columns.items():
            if (name := nodes[label]) in network.states:
                best = column.spelled(network.states[name])[codes[name]]
            else:
                best = posteriors[name][:, 0]
            filled[label] = column.filled(best)
        return table_like(table, filled)

    # Classifying

    @property
    def classes_(self) -> Array:
        """The states of `target`."""
        _has_target(self)
        return state_array(self.states_[self._discrete_target()])

    def _discrete_target(self) -> Hashable:
        if self.target not in self.states_:
            raise ValueError(
                f"target must be a discrete node, one of {brief(self.states_)}, not "
                f"{self.target!r}. Use impute to predict a continuous one."
            )
        return self.target

    @available_if(_has_target)
    def predict_proba(self, X: Any, *, soft: Any = None) -> Array:
        """Compute the posterior of `target`, whose own column in X is ignored.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
        soft : dict, default=None
            As in `score_samples`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        network, evidence, _ = self._read(X, soft, without=self.target)
        target = self._discrete_target()
        return self._marginals(network, evidence, [target])[target]

    @available_if(_has_target)
    def predict(self, X: Any, *, soft: Any = None) -> Array:
        """Find the most probable state of `target`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
        soft : dict, default=None
            As in `score_samples`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        best = self.predict_proba(X, soft=soft).argmax(axis=1)
        return self.classes_[best]


def _chosen(network: Network, variables: Any) -> list[Hashable]:
    nodes = dict.fromkeys([*network.states, *network.continuous])
    if variables is None:
        return list(nodes)
    single = isinstance(variables, Hashable) and variables in nodes
    names = [variables] if single or np.isscalar(variables) else list(variables)
    for name in names:
        check_node(name, nodes, "variables")
    return names
