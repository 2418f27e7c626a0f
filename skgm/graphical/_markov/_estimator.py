"""Undirected models and factor graphs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from itertools import combinations
from math import prod
from numbers import Integral
from typing import Any, Self

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._base import atomic
from ..._data import (
    Array,
    check_integer,
    check_parameter,
    check_real,
    check_weights,
    make_rng,
)
from ..._training import threads, warn
from .._columns import Column, brief
from .._inference._engines import make_engine
from .._inference._factor_graph import log_table
from .._static._base import BaseNetwork
from .._static._evidence import check_node, encode
from .._static._frames import as_table, read_columns
from .._static._kinds import is_countable
from ._model import MarkovModel, choose_objective

Clique = tuple[Hashable, ...]

# L-BFGS keeps about 50 numbers for each entry.
_MAX_ENTRIES = 2**21


def _clique(nodes: Any, where: str) -> Clique:
    if isinstance(nodes, str) or not isinstance(nodes, Iterable):
        raise TypeError(f"Each clique in {where} must be a tuple of nodes: {nodes!r}.")
    clique = tuple(
        sorted(nodes, key=repr) if isinstance(nodes, set | frozenset) else nodes
    )
    if not clique or len(set(clique)) < len(clique):
        raise ValueError(f"The clique {clique} in {where} is empty or repeats a node.")
    return clique


def _cliques(structure: Any) -> list[Clique]:
    if isinstance(structure, nx.Graph):
        if structure.is_directed():
            raise TypeError(
                "structure is a directed graph. Use BayesianNetwork, or pass "
                "networkx.moral_graph(structure)."
            )
        structure = [*((node,) for node in structure), *structure.edges()]
    # An iterator would be empty at the next fit.
    if isinstance(structure, str | Mapping) or not hasattr(structure, "__len__"):
        raise TypeError(
            "structure must be a list of edges or cliques, or a networkx Graph, not "
            f"{structure!r}."
        )
    return [_clique(nodes, "structure") for nodes in structure]


def _declared(states: Any, what: str = "states") -> dict[Hashable, list[Any]]:
    if not isinstance(states, Mapping | None):
        raise TypeError(f"{what} must be a dict by node, not {states!r}.")
    declared = {}
    for name, given in (states or {}).items():
        if isinstance(given, Integral | str) or not isinstance(given, Iterable):
            given = range(check_integer(given, f"{what}[{name!r}]"))
        names = declared[name] = list(given)
        if not names or len(set(names)) < len(names):
            raise ValueError(f"{what}[{name!r}] is empty or repeats a state: {names}.")
    return declared


def _found_states(column: Column, weights: Array, is_target: bool) -> list[Any]:
    used = column[weights > 0]
    if not (is_countable(column, weights) or (is_target and used.is_whole)):
        raise ValueError(
            f"Column {column.name!r} is continuous, but MarkovNetwork is discrete. Bin "
            "it with KBinsDiscretizer(encode='ordinal'), or list its values in states."
        )
    if not (states := used.states()):
        raise ValueError(f"Column {column.name!r} is all missing; declare its states.")
    return states


class MarkovNetwork(BaseNetwork):
    """A distribution over discrete nodes that is a product of potentials.

    Parameters
    ----------
    structure : list of tuples or networkx.Graph, default=None
        The edges or cliques that get a potential. A Graph gives one to each edge, and
        every node has one of its own. None joins `target`, if any, to each column.
    states : dict, default=None
        A node's states, as their number or their names. A node listed here that is no
        column of X is hidden. Other nodes take their states from the data.
    categories : dict, default=None
        The same for columns, but a value outside them is an error only in `fit`.
    target : node, default=None
        Makes this a classifier of that node, which is a column of X or else y.
    alpha : float, default=0.1
        Training takes alpha / 2 times the sum of the squared log potentials from the
        total log likelihood. That keeps unseen combinations possible.
    inference : {"exact", "loopy", "mean-field", "gibbs"}, default="exact"
        With an approximation, `fit` maximises the pseudo-likelihood or, if nodes are
        hidden or often missing, the likelihood as loopy propagation estimates it.
    inference_options : dict, default=None
        `memory_limit` in bytes for "exact". For the others, `max_iter`, `tol`,
        `damping` and `n_sweeps`.
    max_iter : int, default=1000
        Steps of L-BFGS.
    tol : float, default=1e-4
        Training stops when the model's probability of each entry of each clique is
        this near the data's, allowing for the penalty.
    n_init : int, default=3
        Random starts, if there are hidden nodes.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the starts, `sample` and Gibbs sampling.

    Attributes
    ----------
    potentials_ : dict
        From each clique, a tuple of nodes, to a table with an axis for each of them.
    states_ : dict
        Each node's states, in the order of the tables.
    log_partition_ : float
        The log of the sum of the product of the potentials, computed when read.
    columns_ : list
        The nodes that the columns of an array stand for.
    n_samples_seen_ : float
        The total weight, in units of the lightest row if that is under 1.
    history_ : ndarray of shape (n_iter_,)
        The penalised objective of a row after each step.
    n_iter_ : int
    converged_ : bool

    See Also
    --------
    BayesianNetwork : A directed graph, which may have continuous nodes.

    Notes
    -----
    For a potential on each maximal clique, pass ``list(networkx.find_cliques(graph))``.
    A structure may have 2,097,152 table entries. `aic` and `bic` overcount the
    parameters of a model with hidden nodes.

    A step of training costs one pass of inference, and one more for each distinct row
    that has a missing value. With nothing missing or hidden, the objective has one
    maximum.

    The pseudo-likelihood is the sum over nodes of log p(node | the rest). It leaves out
    a term where the node or a neighbour is missing, so gaps that depend on the data can
    bias it. If any node would lose over a fifth of its rows, or is hidden, `fit` uses
    loopy propagation's estimate of the likelihood instead. That works on trees, but
    with strong loops it can stall at a poor model, with a `ConvergenceWarning`.

    In `inference_options`, `damping` (0.2) is the share of its old value that a log
    message keeps. `max_iter` (1000) and `tol` (1e-6) stop loopy propagation and mean
    field. `n_sweeps` (250) counts the sweeps of each of 8 Gibbs chains, after a fifth
    as many that are dropped. Gibbs sampling warns if a standard error is over 0.05.

    Mean field gives a lower bound on log Z, and the other two Bethe's estimate. All
    three find `most_probable` by max-product and then local improvement, which is exact
    on trees. Each first searches for a joint state that no zero forbids, and stops with
    an error after 100,000 dead ends.

    References
    ----------
    .. [1] S. L. Lauritzen, "Graphical Models", Oxford, 1996.
    .. [2] J. Besag, "Statistical analysis of non-lattice data", The Statistician,
       24(3), 179-195, 1975.

    Examples
    --------
    >>> from skgm.graphical import MarkovNetwork
    >>> agree = [[3, 1], [1, 3]]
    >>> chain = MarkovNetwork.from_params({("a", "b"): agree, ("b", "c"): agree})
    >>> round(chain.query("c", {"a": 1})["c"][1], 3)
    0.625
    >>> X = chain.sample(5000, random_state=0)
    >>> fitted = MarkovNetwork([("a", "b"), ("b", "c")]).fit(X)
    >>> round(fitted.query("c", {"a": 1})["c"][1], 1)
    0.6
    """

    def __init__(
        self,
        structure: Any = None,
        *,
        states: Any = None,
        categories: Any = None,
        target: Any = None,
        alpha: float = 0.1,
        inference: str = "exact",
        inference_options: Any = None,
        max_iter: int = 1000,
        tol: float = 1e-4,
        n_init: int = 3,
        random_state: Any = None,
    ) -> None:
        self.structure = structure
        self.states = states
        self.categories = categories
        self.target = target
        self.alpha = alpha
        self.inference = inference
        self.inference_options = inference_options
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    @classmethod
    def from_params(cls, potentials: Any, states: Any = None, **params: Any) -> Self:
        """Make a ready model from its potentials, such as a factor graph's.

        Parameters
        ----------
        potentials : dict, or list of pairs
            From a tuple of nodes to a non-negative table with an axis for each. Tables
            given for the same tuple are multiplied.
        states : dict, default=None
            The names of a node's states, which are otherwise 0, 1, ...
        **params
            Other parameters of the estimator.

        Returns
        -------
        MarkovNetwork
            An array's columns are the nodes in order of first mention, or in numerical
            order if they are numbers.
        """
        found, tables = _declared(states), dict[Clique, Any]()
        pairs = potentials.items() if isinstance(potentials, Mapping) else potentials
        for nodes, given in pairs:
            clique = _clique([nodes] if np.isscalar(nodes) else nodes, "potentials")
            label = f"The potential of {clique}"
            table = check_parameter(given, label)
            if table.ndim != len(clique):
                raise ValueError(f"{label} has {table.ndim} axes, not one a node.")
            for name, size in zip(clique, table.shape):
                if len(found.setdefault(name, list(range(size)))) != size:
                    raise ValueError(
                        f"{label} has {size} states for {name!r}, which has "
                        f"{len(found[name])}."
                    )
            if (table < 0).any() or not table.any():
                raise ValueError(f"{label} has a negative entry, or no positive one.")
            tables[clique] = tables.get(clique, 1.0) * table
        if not tables:
            raise ValueError("potentials is empty.")
        names: Any = dict.fromkeys(name for clique in tables for name in clique)
        for name in found:
            check_node(name, names, "states")
        if all(isinstance(name, Integral) for name in names):
            names = sorted(names)
        model = cls(list(tables), states={n: found[n] for n in names}, **params)
        model.potentials_, model.states_ = tables, {n: found[n] for n in names}
        model.columns_ = list(names)
        model._options()
        return model

    def _network(self) -> MarkovModel:
        check_is_fitted(self)
        number = {name: k for k, name in enumerate(self.states_)}
        return MarkovModel(
            self.states_,
            tuple(tuple(number[n] for n in clique) for clique in self.potentials_),
            [log_table(table) for table in self.potentials_.values()],
            self.inference,
            self._options(),
        )

    def _categories(
        self, columns: dict[Hashable, Column], weights: Array
    ) -> dict[Hashable, list[Any]]:
        """Return the states of each column that `states` leaves open."""
        declared = _declared(self.states)
        given = _declared(self.categories, "categories")
        for name in given:
            check_node(name, columns, "categories")
            if name in declared:
                raise ValueError(f"Both categories and states describe {name!r}.")
        return {
            name: given.get(name) or _found_states(column, weights, name == self.target)
            for name, column in columns.items()
            if name not in declared
        }

    def _for_classes(self, X: Any, weights: Array) -> Self:
        """Settle each column's states on all classes, so that scores compare."""
        table = as_table(X)
        columns = read_columns(table, range(table.shape[1]))
        return clone(self).set_params(categories=self._categories(columns, weights))

    def _layout(self, columns: dict[Hashable, Column], weights: Array) -> list[Clique]:
        """Set the nodes' states, and return the cliques."""
        declared, found = _declared(self.states), self._categories(columns, weights)
        self.open_nodes_ = list(found)
        self.states_ = dict.fromkeys(columns) | found | declared
        if self.structure is not None:
            cliques = _cliques(self.structure)
        elif self.target is not None:
            cliques = [(self.target, name) for name in columns if name != self.target]
        else:
            cliques = []
        named = dict.fromkeys(name for clique in cliques for name in clique)
        if unknown := [name for name in named if name not in self.states_]:
            raise ValueError(
                f"structure names {brief(unknown)}, but the columns are "
                f"{brief(columns)}. To make a node hidden, give it an entry in states."
            )
        for name in declared:
            check_node(name, columns | named, "states")
        distinct: dict[frozenset[Hashable], Clique] = {}
        for clique in [*zip(self.states_), *cliques]:
            distinct.setdefault(frozenset(clique), clique)
        sizes = {c: prod(len(self.states_[n]) for n in c) for c in distinct.values()}
        if sum(sizes.values()) > _MAX_ENTRIES:
            largest = max(sizes, key=sizes.__getitem__)
            raise ValueError(
                f"structure needs {sum(sizes.values()):,} table entries, and the limit "
                f"is {_MAX_ENTRIES:,}. The largest clique is {brief(largest)}."
            )
        return list(sizes)

    @atomic
    @threads()
    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the potentials by penalised maximum likelihood.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            States of any type. NaN and None are missing.
        y : array-like of shape (n_samples,), default=None
            The values of `target`, if it is no column of X.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        alpha, tol = check_real(self.alpha, "alpha"), check_real(self.tol, "tol")
        max_iter = check_integer(self.max_iter, "max_iter")
        n_init = check_integer(self.n_init, "n_init")
        options, rng = self._options(), make_rng(self.random_state)
        columns, n_rows = self._training_columns(X, y)
        weights = check_weights(sample_weight, n_rows)
        rows = weights > 0
        cliques = self._layout(columns, weights)
        evidence, unseen = encode(
            columns, n_rows, self.states_, open_nodes=self.open_nodes_
        )
        for name, own in unseen.items():
            if rows[own].any():
                raise ValueError(f"Column {name!r} has values that categories lacks.")
        rows = self._count_rows(evidence, weights)
        evidence, weights = evidence[rows].distinct(weights[rows])
        number = {name: k for k, name in enumerate(self.states_)}
        # Mean field's bound can be raised without limit, and samples are too noisy.
        engine = make_engine(
            "exact" if self.inference == "exact" else "loopy",
            map(len, self.states_.values()),
            [[number[name] for name in clique] for clique in cliques],
            **options,
        )
        likelihood = choose_objective(engine, evidence.codes, weights, alpha)
        # Equal potentials are a saddle point if a node is never seen.
        hidden = bool((evidence.codes < 0).all(axis=0).any())
        starts = rng.normal(0, 0.5 * hidden, (n_init**hidden, likelihood.ends[-1]))
        tables, history, self.converged_ = max(
            (likelihood.maximize(start, max_iter, tol) for start in starts),
            key=lambda fit: fit[1][-1],
        )
        self.potentials_ = {c: np.exp(table) for c, table in zip(cliques, tables)}
        self.history_, self.n_iter_ = np.array(history), len(history)
        if not self.converged_:
            stalled = self.inference != "exact" and self.n_iter_ < max_iter
            warn(
                f"MarkovNetwork stopped after {self.n_iter_} of max_iter={max_iter} "
                f"iterations, with marginals more than tol={tol:g} from the data's."
                + stalled
                * ' The fit may be poor: try inference="exact" or more alpha.',
                ConvergenceWarning,
                stacklevel=4,
            )
        return self

    @property
    def log_partition_(self) -> float:
        """The log normaliser: exact, the Bethe estimate, or mean field's bound."""
        return self._network().log_partition

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draw rows: exactly if `inference` is, or else from a Gibbs chain each.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, Generator, RandomState or None, default=None
            None uses the estimator's.

        Returns
        -------
        DataFrame or ndarray of shape (n_samples, n_nodes)
            Hidden nodes come last.
        """
        network = self._network()
        rng = make_rng(self.random_state if random_state is None else random_state)
        draws = network.sample(check_integer(n_samples, "n_samples"), rng)
        return self._as_output(self._decode(network, draws))

    def to_networkx(self) -> nx.Graph:
        """Return the graph that joins each two nodes that share a potential."""
        check_is_fitted(self)
        graph = nx.empty_graph(self.states_)
        for clique in self.potentials_:
            graph.add_edges_from(combinations(clique, 2))
        return graph

    def is_separated(self, first: Any, second: Any, given: Any = ()) -> bool:
        """Tell whether every path from `first` to `second` meets a node of `given`.

        If so, they are independent given those nodes, whatever the potentials.

        Parameters
        ----------
        first, second, given : node or list of nodes

        Returns
        -------
        bool
        """
        a, b, known = self._disjoint(first, second, given)
        graph = self.to_networkx()
        graph.remove_nodes_from(known)
        return not any(a & part and b & part for part in nx.connected_components(graph))

    def _n_parameters(self) -> int:
        # One interaction for each subset of a clique, however many cliques share it.
        free = {n: len(states) - 1 for n, states in self.states_.items()}
        terms = {
            frozenset(subset)
            for clique in self.potentials_
            for size in range(1, len(clique) + 1)
            for subset in combinations([n for n in clique if free[n]], size)
        }
        return sum(prod(free[name] for name in term) for term in terms)
