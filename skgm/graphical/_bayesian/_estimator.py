"""Directed graphical models of a table."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any, Self

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ..._base import atomic, warn_not_converged
from ..._data import (
    Array,
    check_integer,
    check_real,
    check_verbose,
    check_weights,
    make_rng,
)
from ..._training import CollapseWarning, Tolerance, check_tol, threads, warn_user
from .._local_set import check_table
from .._nodes import Node
from .._static._base import BaseNetwork
from .._static._evidence import Evidence, encode
from .._static._frames import as_table, read_columns
from ._fit import collapsed, train
from ._gaussian_nodes import make_gaussian
from ._gaussians import PARAMETERS
from ._layout import from_arrays, lay_out, states_of_columns
from ._model import NetworkModel
from ._start import Starts


class BayesianNetwork(BaseNetwork):
    """A directed graph over the columns of a table, and any hidden nodes.

    Text, categories and booleans are discrete. So are whole numbers of any dtype, if
    they have at most 20 values or look like codes. Other numbers are Gaussian, with a
    mean that is linear in the continuous parents, for each state of the discrete ones.

    Parameters
    ----------
    structure : dict, list, networkx.DiGraph or str, default=None
        A dict from each node to its parents, or a list of (parent, child) edges and
        `Node` objects. Nodes are named as the columns are, or by position in an array.
        A column that it leaves out is independent of the rest. "chow-liu", "tan", "bic"
        and "ear" learn the graph. None has no edges, or is naive Bayes for a `target`.
    target : str or int, default=None
        Makes a classifier of this discrete node. It names a column of X, or else y.
    max_parents : int, default=None
        The most parents that a learnt graph gives a node, apart from the class.
    categories : dict, default=None
        For a column, its states or "continuous", if the data should not decide. Unlike
        a `Node`'s states, these allow other values in new data.
    prior : float, default=1.0
        A count added to each cell of each table; 0 gives maximum likelihood.
    variance_floor : float, default=1e-6
        The smallest variance, relative to the column's. If continuous parents explain
        over 99% of that, it is relative to what they leave.
    inference : {"exact", "loopy", "mean-field", "gibbs"}, default="exact"
        A junction tree, or an approximation for graphs that are too dense for one.
    inference_options : dict, default=None
        `memory_limit` in bytes for "exact". For the others, `max_iter`, `tol`,
        `damping` and `n_sweeps`.
    max_iter : int, default=1000
    tol : "auto" or float, default="auto"
        "auto" runs EM until the gain that remains is negligible. With a number, EM
        stops when an iteration gains less than this a row.
    n_init : int, default=4
        Number of starts, if there are hidden nodes. The best is kept.
    random_state : int, RandomState or Generator, default=None
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    parents_ : dict
        Each node's parents. Nodes come after their parents.
    states_ : dict
        Each discrete node's states.
    tables_ : dict
        Each discrete node's probabilities, of shape (*parents' states, n_states).
    intercepts_, variances_ : dict
        For each continuous node, an array of shape (*discrete parents' states,).
    coefs_ : dict
        The same, with a last axis over the continuous parents.
    columns_ : list
        The node of each column of an array.
    open_nodes_ : list
        The nodes that declared no states, and so allow unseen ones.
    classes_ : ndarray of shape (n_classes,)
        Only with a `target`.
    n_parameters_ : int
        The number of free parameters, less the units of hidden continuous nodes.
    n_samples_seen_ : float
        The total weight, in units of the lightest row if that is under 1.
    history_ : ndarray of shape (n_iter_,)
        The log likelihood plus log prior, before each iteration.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    Node : Declares a hidden node, or a node's kind of distribution.
    MarkovNetwork : An undirected graph over discrete columns.
    DynamicBayesianNetwork : A network that repeats in each frame of a sequence.
    skgm.io.read_bif : Reads a network from a file.

    Notes
    -----
    Kinds of column. Codes have 5 rows each on average, and their histogram is flat or
    ragged, where that of a measurement is smooth. Either all but 20 of them are rare,
    so that a stray code does not change a column's kind between folds, or they start
    near 0 and fill half their range, as a label encoder's do. The kind is decided on
    the training rows, and `GenerativeClassifier` decides it once for all classes. A
    column of whole numbers is always discrete if it is the `target`, or if a `Node`
    declares it or its child discrete. A column of over 20 dates is refused.

    Values that are no state. One that spells a state, as 1 and "1" do, is read as that
    state. Otherwise it is an error in a node that declared its states. Elsewhere one
    that differs from a state in case or outer spaces is read as that state. A fraction
    among whole numbers is an error. So is a column with no known value, if it is text
    for numbers or the reverse, or if 10 rows hold two or more such values. Any other is
    missing, and costs the row ``log(n_samples_seen_ + 1)``. In a column that
    `categories` lists, the cost is `log(1e6)`, so that under `GenerativeClassifier` it
    favours no class.

    Learning the graph. For a node X with parents U, class C, N rows and d more
    parameters than without U, "chow-liu" scores N I(X; U), "tan" N I(X; U | C), "bic" N
    I(X; U) - d log(N) / 2, and "ear" N (I(X; U | C) - I(X; U)) - d. The search starts
    with no edges, and adds, removes or reverses the one that gains most. At a peak it
    goes on downhill, leaves the last 20 pairs alone, and stops after 100 steps without
    a new best. With gaps, a parent's gain is taken on the rows where the whole family
    is known, with and without that parent, and scaled to all of the child's rows. No
    node is given over four parents that have gaps, nor a table of over 4 million cells.
    Soft evidence plays no part.

    Hidden nodes. A start in which a hidden state collapses onto a point is kept only if
    all do, with a warning. The states of a discrete node begin as k-means clusters of
    the columns that it causes. A continuous node begins with random coefficients. If it
    is a factor of plain factor analysis, it begins at that model's solution, and needs
    only one start. The data cannot fix the mean and variance of a hidden continuous
    node, so `aic` and `bic` do not count them. Rows that show nothing are left out of
    `fit` and `bic`.

    Cost. Continuous nodes that unknown values tie together form a group. For each joint
    state of its discrete parents, a group is one Gaussian, and its density at a row is
    a factor on those parents. So inference stays exact. A group of k nodes is refused
    if its joint states times k^2 pass 20 million. If further discrete nodes are
    unknown, the best joint filling of a row's gaps is intractable. `impute` takes the
    likelier of `most_probable`'s states and each gap's own best state, which is always
    a possible row.

    References
    ----------
    .. [1] J. Pearl, "Probabilistic Reasoning in Intelligent Systems: Networks of
       Plausible Inference", Morgan Kaufmann, 1988.
    .. [2] R. G. Cowell, A. P. Dawid, S. L. Lauritzen and D. J. Spiegelhalter,
       "Probabilistic Networks and Expert Systems", Springer, 1999.

    Examples
    --------
    >>> from skgm.graphical import BayesianNetwork
    >>> X = [["rain", "wet"], ["rain", "wet"], ["sun", "dry"], ["sun", "wet"]]
    >>> network = BayesianNetwork([(0, 1)], prior=0).fit(X)
    >>> round(network.query(0, {1: "wet"})[0]["rain"], 3)
    0.667
    >>> network.impute([[None, "dry"]]).tolist()
    [['sun', 'dry']]
    """

    def __init__(
        self,
        structure: Any = None,
        *,
        target: Any = None,
        max_parents: int | None = None,
        categories: Mapping[Any, Any] | None = None,
        prior: float = 1.0,
        variance_floor: float = 1e-6,
        inference: str = "exact",
        inference_options: Mapping[str, Any] | None = None,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        n_init: int = 4,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.structure = structure
        self.target = target
        self.max_parents = max_parents
        self.categories = categories
        self.prior = prior
        self.variance_floor = variance_floor
        self.inference = inference
        self.inference_options = inference_options
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_params(
        cls,
        *,
        structure: Any,
        states: Mapping[Any, Any] | None = None,
        tables: Mapping[Any, ArrayLike] | None = None,
        intercepts: Mapping[Any, ArrayLike] | None = None,
        coefs: Mapping[Any, ArrayLike] | None = None,
        variances: Mapping[Any, ArrayLike] | None = None,
        **settings: Any,
    ) -> Self:
        """Make a network that is ready to use.

        Parameters
        ----------
        structure : dict, list or networkx.DiGraph
            `Node` objects may bring their own states, tables and `init`.
        states : dict, default=None
            Each discrete node's states. Without them, states are numbered.
        tables, intercepts, coefs, variances : dict, default=None
            By node, shaped as the fitted attributes are.
        **settings
            Other parameters, such as `target`.

        Returns
        -------
        BayesianNetwork
            An array's columns are the nodes in the order of `columns_`.
        """
        arrays = dict(zip(PARAMETERS, [intercepts, coefs, variances]))
        nodes, model, n_parameters = from_arrays(structure, states, tables, arrays)
        self = cls(list(nodes.values()), **settings)
        self._check_settings()
        self._store(model, n_parameters)
        self.columns_, self.n_features_in_ = list(nodes), len(nodes)
        return self

    @classmethod
    def from_networkx(cls, graph: nx.DiGraph, **settings: Any) -> Self:
        """Make a ready network from what `to_networkx` gives.

        To fit a graph that has no parameters, pass it as `structure` instead.

        Parameters
        ----------
        graph : networkx.DiGraph
        **settings
            Other parameters, such as `target`.

        Returns
        -------
        BayesianNetwork
        """
        nodes = []
        for name, own in graph.nodes(data=True):
            parents = own.get("parents", list(graph.pred[name]))
            if set(parents) != set(graph.pred[name]):
                raise ValueError(f"The edges into {name!r} are not from {parents}.")
            conditional = own.get("conditional", False)
            emission = "gaussian" if conditional and "states" not in own else None
            nodes.append(
                Node(name, parents, emission=emission, conditional=conditional)
            )
        given = {n: nx.get_node_attributes(graph, n) for n in ("states", *PARAMETERS)}
        tables = nx.get_node_attributes(graph, "table")
        return cls.from_params(structure=nodes, tables=tables, **given, **settings)

    def to_networkx(self) -> nx.DiGraph:
        """Return the graph, with the parameters as its nodes' attributes.

        Returns
        -------
        networkx.DiGraph
            Each node has "parents", in the order of its axes, and "conditional". It has
            "states" and "table", or "intercepts", "coefs" and "variances".
        """
        check_is_fitted(self)
        graph = nx.DiGraph()
        arrays = {"table": self.tables_} | {
            n: getattr(self, f"{n}_") for n in PARAMETERS
        }
        for name, parents in self.parents_.items():
            own = {key: np.array(a[name]) for key, a in arrays.items() if name in a}
            graph.add_node(name, parents=list(parents), conditional=not own, **own)
            if name in self.states_:
                graph.nodes[name]["states"] = list(self.states_[name])
            graph.add_edges_from((parent, name) for parent in parents)
        return graph

    def _check_settings(self) -> None:
        self._options()
        for name in "prior", "variance_floor":
            check_real(getattr(self, name), name)
        check_tol(self.tol)
        check_integer(self.max_iter, "max_iter", 0)
        check_integer(self.n_init, "n_init")
        if self.max_parents is not None:
            check_integer(self.max_parents, "max_parents", 0)
        check_verbose(self.verbose)

    @atomic
    @threads()
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        soft: Any = None,
    ) -> Self:
        """Estimate the parameters: by counting, or by EM if anything is unknown.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            NaN and None are missing.
        y : array-like of shape (n_samples,), default=None
            The values of `target`, of which some may be missing. Otherwise ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts a row twice.
        soft : dict, default=None
            Soft evidence, as in `score_samples`.

        Returns
        -------
        self
        """
        self._check_settings()
        rng = make_rng(self.random_state)
        columns, n_rows = self._training_columns(X, y)
        weights = check_weights(sample_weight, n_rows)
        nodes, states, self.open_nodes_ = lay_out(self, columns, weights)
        continuous = [name for name in nodes if name not in states]
        # A value in a row of no weight is no state.
        lenient = [n for n in self.open_nodes_ if n not in (self.categories or {})]
        evidence = encode(columns, n_rows, states, continuous, soft, lenient)[0]
        given = [
            k for k, n in enumerate([*states, *continuous]) if nodes[n].conditional
        ]
        used = self._count_rows(evidence, weights, given)
        rows = evidence[used], weights[used]
        starts = Starts(nodes, states, *rows, self, self._options())
        fit = train(starts, rng)
        self._store(fit.model.model, fit.model.n_parameters - starts.n_redundant())
        if names := collapsed(starts, fit.model):
            warn_user(
                f"A hidden state has collapsed onto a point or a line in {names}. Its "
                "variance is at the floor, which then decides the likelihood, aic and "
                "bic. Use fewer states, or raise variance_floor.",
                CollapseWarning,
            )
        self.history_, self.n_iter_ = np.array(fit.history), len(fit.history)
        self.converged_ = bool(fit.converged)
        if self.max_iter and not fit.converged:
            warn_not_converged(self, "row")
        return self

    def _store(self, model: NetworkModel, n_parameters: int) -> None:
        self.parents_ = {name: list(own) for name, own in model.parents.items()}
        self.states_ = {name: list(own) for name, own in model.states.items()}
        self.tables_ = {name: table.copy() for name, table in model.tables.items()}
        self.intercepts_, self.coefs_, self.variances_ = (
            {name: np.array(getattr(own, key)) for name, own in model.gaussians.items()}
            for key in PARAMETERS
        )
        self.n_parameters_ = n_parameters
        if self.target is not None:
            self._discrete_target()

    def _for_classes(self, X: Any, weights: Array) -> Self:
        """Settle each column's kind and states on all classes, so scores compare."""
        table = as_table(X)
        columns = read_columns(table, range(table.shape[1]))
        return clone(self).set_params(
            categories=states_of_columns(self, columns, weights)
        )

    def _network(self) -> NetworkModel:
        states, tables, gaussians = self.states_, {}, {}
        for name, parents in self.parents_.items():
            node = Node(name, parents)
            if name in self.tables_:
                tables[name] = check_table(self.tables_[name], node, states)
            elif name in self.variances_:
                own = {key: getattr(self, f"{key}_")[name] for key in PARAMETERS}
                gaussians[name] = make_gaussian(node, states, own)
        return NetworkModel(
            self.parents_, states, tables, gaussians, self.inference, self._options()
        )

    def _focus(
        self, network: NetworkModel, evidence: Evidence, wanted: Collection[Hashable]
    ) -> tuple[NetworkModel, Evidence]:
        # An approximation would come to depend on the other rows of the call.
        if self.inference == "exact":
            network, evidence = network.pruned(evidence, wanted)
        return network.expecting(evidence), evidence

    def _conditions(self, network: NetworkModel) -> Collection[Hashable]:
        return network.conditional

    def _n_parameters(self) -> int:
        return self.n_parameters_

    def sample(
        self, n_samples: int = 1, evidence: Any = None, *, random_state: Any = None
    ) -> Any:
        """Draw rows, with their hidden nodes.

        Parameters
        ----------
        n_samples : int, default=1
            The number of draws for each row of evidence.
        evidence : dict, DataFrame or array-like, default=None
            What the draws are conditioned on: a dict as in `query`, or a table. It must
            give the conditional nodes.
        random_state : int, RandomState or Generator, default=None
            None uses the estimator's.

        Returns
        -------
        DataFrame or ndarray of shape (n_samples * n_rows, n_nodes)
            `columns_` come first. It is an array if those are positions, or if pandas
            is not installed.
        """
        check_is_fitted(self)
        n_samples = check_integer(n_samples, "n_samples")
        rng = make_rng(self.random_state if random_state is None else random_state)
        network = self._network()
        if evidence is None:
            rows = encode({}, 1, network.states, network.continuous)[0]
        elif isinstance(evidence, Mapping):
            rows = self._read_one(evidence)[1]
        else:
            rows = self._read(evidence)[1]
        draws = network.sample(rows[np.arange(len(rows)).repeat(n_samples)], rng)
        return self._as_output(self._decode(network, draws))

    def d_separated(self, first: Any, second: Any, given: Any = ()) -> bool:
        """Tell whether the graph makes two sets of nodes independent, given a third.

        Parameters
        ----------
        first, second, given : node or list of nodes

        Returns
        -------
        bool
        """
        sets = self._disjoint(first, second, given)
        return bool(nx.is_d_separator(self.to_networkx(), *sets))
