"""The dynamic Bayesian network."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from ..._base import NamedParts, atomic, by_partition
from ..._data import (
    Array,
    FrameOutputMixin,
    Sequences,
    check_alphabet,
    check_integer,
    extrapolate,
    labelled,
    ragged,
)
from ..._training import Tolerance, parallel_map
from .._bayesian._estimator import BayesianNetwork
from .._nodes import Node, split_parent
from ._inference import DynamicInference, chosen_nodes
from ._model import DynamicModel
from ._start import has_values
from ._template import check_template, find_columns


class DynamicBayesianNetwork(  # type: ignore[call-arg]
    NamedParts, TransformerMixin, DynamicInference, auto_wrap_output_keys=None
):
    """A Bayesian network that repeats in every frame, with edges from earlier frames.

    Inference is exact, and takes time in proportion to the length. A template with
    over 50,000 reachable joint states, or 4 million ways between them, is refused.

    Parameters
    ----------
    structure : list of Node, default=None
        A parent `(name, -lag)` is in an earlier frame, and all parents are discrete.
        A discrete node is observed if it is named for a column, and hidden otherwise.
        One emission may go without `columns`, and takes all that are left. Nodes hold
        their own starting values and `frozen`, and their settings are parameters, such
        as ``structure__state__states``. None is a Gaussian HMM with two states.
    end : "any" or dict, default="any"
        The state, or list of states, that some nodes must have in the last frame. The
        likelihood is then that of the sequence and of this ending.
    init : {"auto", "random"}, default="auto"
        "auto" cuts sequences into equal parts for a node that never moves back, and
        races several clusterings for the other parents of observed nodes.
    prior : float, default=0.01
        The `prior` of observed discrete nodes that set none. Unless it is 0, a Gaussian
        for the first frames also gets one imagined frame, spread as the data are.
    variance_floor : float, default=1e-6
    max_iter : int, default=1000
    tol : "auto" or float, default="auto"
    n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.

    Attributes
    ----------
    states_ : dict of node to list
        The states of each discrete node.
    tables_ : dict of node to ndarray of shape (*parents' states, n_states)
    initial_tables_ : dict of node to ndarray
        The tables that hold until a node's lagged parents are all there.
    emissions_ : dict of node to dict
        The arrays of an HMM with that emission, such as "means". It has a state for
        each configuration of the parents, the last parent changing fastest. If any is
        lagged, those of the parents in the same frame follow, for the first frames.
    columns_ : dict of node to ndarray
        The positions of each observed node's columns.
    alphabets_ : dict of node to ndarray
        The states of the observed discrete nodes.
    history_, n_iter_, converged_, n_features_in_
        As in `GaussianHMM`.

    See Also
    --------
    Node : One variable of the template.
    BayesianNetwork : A network over the columns of a table.
    skgm.sequence.FactorialHMM : Many independent chains, at a lower cost.

    Notes
    -----
    M fully connected chains of K states have K^2M ways between their joint states;
    `FactorialHMM` moves one chain at a time, and goes further. An observed parent is
    part of the joint state, so its number of states counts towards the limit. Emissions
    are tied by a deterministic parent, not `share`.

    A token that training lacked counts as missing, and `score_samples` charges log(1e6)
    for it. If the node declares its states, it is an error. So is a column of fractions
    with no `emission`.

    `decode` is the likeliest assignment of all the hidden nodes. `filter`, `stream` and
    `forecast` do not know when the sequence ends, so they ignore `end`.

    References
    ----------
    .. [1] G. Zweig and S. Russell, "Speech recognition with dynamic Bayesian networks",
       AAAI, 1998.
    .. [2] J. Bilmes and G. Zweig, "The Graphical Models Toolkit: An open source
       software system for speech and time-series processing", ICASSP, 2002.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.graphical import DynamicBayesianNetwork, Node
    >>> template = [
    ...     Node("level", ("level", -1), ["low", "high"]),
    ...     Node("reading", "level", emission="gaussian"),
    ... ]
    >>> X = [np.array([0.1, -0.1, 0.0, 5.1, 4.9, 5.0])]
    >>> model = DynamicBayesianNetwork(template, random_state=0).fit(X)
    >>> model.predict(X, "level")[0].tolist()
    ['low', 'low', 'low', 'high', 'high', 'high']
    """

    set_output = FrameOutputMixin.set_output

    _parts_parameter = "structure"

    def __init__(
        self,
        structure: Any = None,
        *,
        end: Any = "any",
        init: str = "auto",
        prior: float = 0.01,
        variance_floor: float = 1e-6,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        n_init: int = 1,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.structure = structure
        self.end = end
        self.init = init
        self.prior = prior
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _named_parts(self) -> dict[str, Node]:
        items = self.structure if isinstance(self.structure, list | tuple) else ()
        return {str(node.name): node for node in items if isinstance(node, Node)}

    @classmethod
    def from_params(
        cls,
        *,
        structure: Any,
        columns: int | list[str],
        tables: Mapping[Any, ArrayLike] | None = None,
        initial_tables: Mapping[Any, ArrayLike] | None = None,
        emissions: Mapping[Any, Mapping[str, ArrayLike]] | None = None,
        end: Any = "any",
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        structure : list of Node
            Discrete nodes must declare their states.
        columns : int or list of str
            How many columns X has, or their names.
        tables, initial_tables, emissions : dict by node, default=None
            As the attributes, for nodes that lack a `table`, `initial` or `init` of
            their own. An emission's arrays may have an axis for each parent.
        end : "any" or dict, default="any"

        Returns
        -------
        DynamicBayesianNetwork
        """
        model, nodes = cls(structure, end=end), check_template(structure)
        labels: list[Any] = [*(range(columns) if isinstance(columns, int) else columns)]
        if not isinstance(columns, int):
            model.feature_names_in_ = np.array(labels, object)
        model.columns_, model.alphabets_ = find_columns(nodes, labels), {}
        for name in model.columns_:
            if nodes[name].emission is None:
                if nodes[name].states is None:
                    raise ValueError(f"Node {name!r} must declare its states.")
                model.alphabets_[name] = check_alphabet(nodes[name].states)
        template = model._template()
        arrays: dict[str, Any] = {}
        for first, (kind, own) in enumerate(
            {"tables": tables or {}, "initial_tables": initial_tables or {}}.items()
        ):
            wanted = {
                n: v for (n, stage), v in template.tabled.items() if stage == first
            }
            _refuse_others(kind, own, wanted)
            if lacking := [
                n for n in wanted if not (n in own or has_values(wanted[n]))
            ]:
                shared = {v.share for n, v in wanted.items() if n not in lacking} - {
                    None
                }
                if lacking := [n for n in lacking if wanted[n].share not in shared]:
                    raise TypeError(f"from_params also needs {kind} for {lacking}.")
            arrays[kind] = own
        _refuse_others("emissions", emissions or {}, template.emitters)
        arrays["emissions"] = {
            name: {**(nodes[name].init or {}), **(emissions or {}).get(name, {})}
            for name in template.emitters
        }
        return model._adopt(arrays, len(labels))

    @atomic
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        states: Mapping[Any, Any] | None = None,
    ) -> Self:
        """Estimate the parameters by expectation-maximisation.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
            NaN marks a missing entry. Later DataFrames may lack a discrete column.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
        states : dict of hidden node to n_samples items, default=None
            Known states: for each sequence, one for all its frames or an array of shape
            (n_frames,). None and -1 mean unknown.

        Returns
        -------
        self
        """
        data = self._weighted(X, sample_weight, reset=not self._is_warm())
        columns = self.columns_
        self._fit(data if states is None else self._with_labels(data, states))
        self.columns_, self.floor_ = columns, self.floor_[: data.n_features]
        return self

    @labelled("transform")
    @by_partition
    def transform(self, X: Any) -> Array:
        """Give the hidden nodes' posteriors, side by side, as new sequences.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_features_out).
        """
        return self._features(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of `transform`, as "node=state"."""
        names = chosen_nodes(self, None)
        return np.array([f"{n}={s}" for n in names for s in self.states_[n]], object)

    @labelled("feature")
    @by_partition
    def impute(self, X: Any) -> Array:
        """Fill each missing number with its expectation, and the states jointly.

        A sequence gets the states of its Viterbi path, or each gap's own best state if
        those are likelier together. So the result is always possible.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_features), and dtype object if some states
            are not numbers. A token that training lacked counts as missing.
        """
        model = self._model()
        data, filled = self._possible(model, X), super().impute(X)
        if places := [self.columns_[name][0] for name in self.alphabets_]:
            run = partial(_with_states, model, places)
            known = replace(data, values=np.concatenate(run(data)))
            for frames, own in zip(filled, extrapolate(known, run)):
                frames[:, places] = own[:, places]
        return ragged([self._with_tokens(frames) for frames in filled])

    def sample(
        self,
        n_samples: int = 1,
        n_frames: int = 100,
        *,
        node: Any = None,
        random_state: Any = None,
    ) -> tuple[Array, Array]:
        """Draw sequences with their hidden states, given their length and `end`.

        A conditional node is drawn uniformly.

        Parameters
        ----------
        n_samples : int, default=1
        n_frames : int, default=100
        node : name or list of names, default=None
            Whose states to return, as in `predict`.
        random_state : int, RandomState, Generator or None, default=None
            None uses the estimator's.

        Returns
        -------
        X : object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_features).
        paths : object ndarray of shape (n_samples,)
            As from `predict`.
        """
        model, rng = self._assigning(node), self._rng(random_state)
        n_samples = check_integer(n_samples, "n_samples")
        n_frames = check_integer(n_frames, "n_frames")
        path = np.concatenate(
            [model.chain.sample_given_length(n_frames, rng) for _ in range(n_samples)]
        )
        edges = model.space.edges_along(path, np.arange(n_samples + 1) * n_frames)
        states = self._read_routes(model, model.chain.draw_routes(edges, rng), node)
        frames = self._with_tokens(model.emission.sample(path, rng))
        return ragged(np.split(frames, n_samples)), ragged(np.split(states, n_samples))

    def unroll(self, n_frames: int) -> BayesianNetwork:
        """Write a template of discrete nodes out as a static network.

        Parameters
        ----------
        n_frames : int

        Returns
        -------
        BayesianNetwork
            Node "a" in frame 3 is "a_3". `end` is not included: it is evidence.
        """
        model = self._model()
        template, nodes, tables = model.template, [], {}
        if template.emitters:
            raise ValueError(
                f"unroll needs discrete nodes, and {[*template.emitters]} have "
                "emissions."
            )
        for t in range(check_integer(n_frames, "n_frames")):
            for name, family in template.families.items():
                key = name, any(lag > t for _, lag in family.parents)
                parents = map(split_parent, template.tabled[key].parents)
                node = Node(
                    f"{name}_{t}",
                    [f"{parent}_{t - lag}" for parent, lag in parents],
                    template.states[name],
                    conditional=template.nodes[name].conditional,
                )
                nodes.append(node)
                if not node.conditional:
                    tables[node.name] = model.tables[key].table
        states = {node.name: node.states for node in nodes}
        return BayesianNetwork.from_params(
            structure=nodes, states=states, tables=tables
        )


def _with_states(model: DynamicModel, places: list[int], data: Sequences) -> Array:
    def run(block: Sequences) -> Array:
        return block.split(model.fill_states(block, places))

    return np.concatenate(parallel_map(run, data.blocks(model.width)))


def _refuse_others(kind: str, given: Mapping[Any, Any], known: Any) -> None:
    if others := [name for name in given if name not in known]:
        raise ValueError(f"{kind} names {others}, but is for the nodes {list(known)}.")
