"""One Gaussian as a sparse Bayesian network."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .._base import BaseDensity, GaussianFamily, atomic, shape_of
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_integer,
    check_parameter,
    check_weights,
    labelled,
    make_rng,
    ragged,
)
from .._emissions import Gaussians
from .._emissions._directed import Directed, DirectedCovariance
from .._emissions._graphs import (
    check_graph,
    check_limit,
    feature_index,
    topological_order,
)
from .._models import IndependentModel
from .._training import Constraints, Fit, ParameterMap
from ._graph_search import (
    Search,
    discriminative_graph,
    likeliest_graph,
    residual_floor,
    unfitted,
)


def _by_public_names(arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {"location" if k == "means" else k: v for k, v in arrays.items()}


class SparseDirectedGaussian(
    GaussianFamily,
    OneToOneFeatureMixin,
    TransformerMixin,
    BaseDensity[IndependentModel],
    EmpiricalCovariance,
):
    """A Gaussian in which each feature is regressed on a few others, its parents.

    The precision is (I - B)' D (I - B), with B sparse and D diagonal. NaN marks a
    missing value. Features may be given by position, or by a DataFrame's columns.
    `partial_fit` keeps the graph that its first batch chose.

    Parameters
    ----------
    parents : dict, list of lists or boolean matrix, default=None
        Each feature's parents, or a matrix [child, parent]. None learns them, as the
        next three parameters say.
    max_parents : int or None, default=3
        The most parents that a feature may learn. None sets no limit.
    selection : {"bic", "likelihood", "ear"}, default="bic"
        "bic" keeps the edges that pay for their parameter, and "likelihood" fills the
        budget. "ear" needs `y`, and keeps the edges that tell classes apart: it
        maximises I(child; parents | class) - I(child; parents), less a BIC penalty.
    order : "search" or list of features, default="search"
        Parents come before their children in this order.
    variance_floor : float, default=1e-6
        The least residual variance, relative to the feature's variance or, if its
        parents explain over 99% of that, to what they leave.
    max_iter : int, default=100
        The most EM iterations. Only missing values need more than three.
    tol : float, default=1e-6
        EM stops when the log likelihood gains less than this for each row.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
    coefficients_ : ndarray of shape (n_features, n_features)
        B. Row i holds the slopes of feature i on its parents.
    noise_variance_ : ndarray of shape (n_features,)
        The residual variances, 1 / diag(D).
    adjacency_ : boolean ndarray of shape (n_features, n_features)
        True at [child, parent].
    parents_ : object ndarray of shape (n_features,)
        The indices of each feature's parents.
    order_ : ndarray of shape (n_features,)
        The features, with parents before children.
    covariance_, precision_ : ndarray of shape (n_features, n_features)
    history_ : ndarray of shape (n_iter_,)
        The total log likelihood as each iteration on the final graph began.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    Directed : The same structure, for the Gaussians of a mixture or an HMM.
    skgm.graphical.BayesianNetwork : Also has discrete and hidden nodes.
    sklearn.covariance.GraphicalLasso : A sparse undirected Gaussian.

    Notes
    -----
    For a given order, each feature adds its best earlier feature until the gain or
    `max_parents` runs out, and then drops those that became redundant. Unless you give
    `order`, a search moves one feature at a time, by up to 48 places, from three
    starting orders. It finds a local optimum; with `max_parents=1` that is the best
    tree. With hundreds of features this search takes most of the time. With missing
    values, it is repeated on the expected moments of each EM step, and then EM
    converges on the final graph.

    With selection="ear" the result is still one Gaussian. To classify, give its
    `parents_` to the class models, as ``covariance_type=Directed(parents)``.

    References
    ----------
    .. [1] J. A. Bilmes, "Factored sparse inverse covariance matrices", ICASSP, 2000.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.covariance import SparseDirectedGaussian
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> X[:, 0] += X[:, 1] - X[:, 2]
    >>> [p.tolist() for p in SparseDirectedGaussian().fit(X).parents_]
    [[1, 2], [], []]
    """

    # One Gaussian has one start, so these settings of the base classes are fixed.
    _init_methods, covariance_type = ("auto",), "directed"
    init, frozen, n_init, warm_start = "auto", (), 1, False
    random_state, n_jobs, verbose = 0, None, 0
    order_: Array
    # Set in a copy that trains again under a lower floor.
    _floor: Array | None = None

    def __init__(
        self,
        parents: Any = None,
        *,
        max_parents: int | None = 3,
        selection: str = "bic",
        order: Any = "search",
        variance_floor: float = 1e-6,
        max_iter: int = 100,
        tol: float = 1e-6,
    ) -> None:
        self.parents = parents
        self.max_parents = max_parents
        self.selection = selection
        self.order = order
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol

    @classmethod
    def from_params(
        cls, *, location: ArrayLike, coefficients: ArrayLike, noise_variance: ArrayLike
    ) -> Self:
        """Make a ready model, whose edges are the coefficients that are not 0.

        Parameters
        ----------
        location, noise_variance : array-like of shape (n_features,)
        coefficients : array-like of shape (n_features, n_features)

        Returns
        -------
        SparseDirectedGaussian
        """
        (size,) = shape_of(location, "means", "n_features")
        graph = check_parameter(coefficients, "coefficients", (size, size)) != 0
        model = cls()
        model.order_ = topological_order(graph, "coefficients")
        arrays = location, coefficients, noise_variance, graph
        return model._adopt(dict(zip(model._parameter_names(), arrays)), size)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.selection == "ear"
        return tags

    @atomic
    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Choose the graph, unless it is given, and estimate the Gaussian.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), default=None
            Class labels, used only if `selection` is "ear".
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts a row twice, in the BIC too.

        Returns
        -------
        self
        """
        data = self._pack(X, reset=True)
        data = replace(data, weights=check_weights(sample_weight, len(data)))
        if self.selection == "ear" and y is not None:
            y = column_or_1d(y, warn=True)
            check_consistent_length(data.values, y)
            check_classification_targets(y)
            data = replace(data, states=np.unique(y, return_inverse=True)[1])
        # Empty rows would count in the BIC, and slow EM down.
        shown = np.asarray(~np.isnan(data.values).all(axis=1))
        return self._fit(data.take(shown) if data.weights[shown].any() else data)

    def _gaussian_shape(self) -> tuple[int, ...]:
        return ()

    def _parameter_names(self) -> tuple[str, ...]:
        return ("location", *DirectedCovariance.names, "adjacency")

    def _build(self, arrays: Mapping[str, Any]) -> IndependentModel:
        shape = (self.n_features_in_,)
        location = check_parameter(arrays["location"], "location", shape)
        covariance = DirectedCovariance.from_arrays(
            arrays, shape, Directed(arrays["adjacency"])
        )
        return IndependentModel(Gaussians(location[None], covariance, shape))

    def _constraints(self, data: Sequences, constraints: Constraints) -> Constraints:
        found = super()._constraints(data, constraints)
        return found if self._floor is None else replace(found, floor=self._floor)

    def _train(self, data: Sequences) -> tuple[Fit[IndependentModel], Constraints]:
        fit, constraints = super()._train(data)
        floor = residual_floor(fit.model, data, constraints)
        if np.array_equal(floor, constraints.floor):
            return fit, constraints
        self._floor = floor
        try:
            return super()._train(data)
        finally:
            del self._floor

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        graph, self.order_ = self._graph(data, constraints)
        arrays = unfitted(graph, constraints).arrays()
        return {"location": arrays.pop("means"), "adjacency": graph, **arrays}

    def _graph(self, data: Sequences, constraints: Constraints) -> tuple[Array, Array]:
        check_integer(self.max_iter, "max_iter")
        check_choice(self.selection, "selection", ("bic", "likelihood", "ear"))
        size, total = data.n_features, data.total_weight
        # Small weights are no counts, but give an effective number of rows.
        n_rows = max(total, 1 / ((data.weights / total) ** 2).sum())
        constraints = replace(constraints, one_frame=total / n_rows)
        penalty = 0 if self.selection == "likelihood" else np.log(n_rows) / (2 * n_rows)
        limit = check_limit(self.max_parents, size)
        search = Search(limit, float(penalty), self._given_order())
        if self.parents is not None:
            if search.order is not None or self.selection != "bic":
                raise ValueError("order and selection apply only if parents is None.")
            graph = check_graph(self.parents, size, self._columns())
            return graph, topological_order(graph, "parents")
        if self.selection != "ear":
            return likeliest_graph(data, search, constraints)
        if data.states is None:
            raise ValueError(
                "selection='ear' requires y to be passed, but the target y is None."
            )
        if not np.ptp(data.states):
            raise ValueError("selection='ear' needs 2 classes, but y has one class.")
        return discriminative_graph(data, data.states, search, constraints)

    def _given_order(self) -> Array | None:
        if np.ndim(self.order) == 0:
            check_choice(self.order, "order, unless it is a list,", ("search",))
            return None
        order = self._indices(self.order, "order")
        if len(order) < self.n_features_in_:
            raise ValueError(f"order must list all {self.n_features_in_} features.")
        return order

    def _columns(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", ()))

    def _indices(self, features: Any, name: str) -> Array:
        size, columns = self.n_features_in_, self._columns()
        indices = [feature_index(item, name, size, columns) for item in features]
        if len(set(indices)) < len(indices):
            raise ValueError(f"{name} repeats a feature.")
        return np.array(indices, np.int64)

    def _store(self, fit: Fit[IndependentModel]) -> None:
        order, gaussian = self.order_, fit.model.emission
        assert isinstance(gaussian, Gaussians)
        assert isinstance(gaussian.covariance, DirectedCovariance)
        super()._store(fit)
        self.adjacency_, self.order_ = gaussian.covariance.edges[0], order

    def _set_arrays(self, arrays: Mapping[str, Any]) -> None:
        super()._set_arrays(_by_public_names(arrays))

    def _parameter_map(self) -> ParameterMap:
        found, graph = super()._parameter_map(), {"adjacency": self.adjacency_}
        found.build = lambda arrays: self._build(_by_public_names(arrays) | graph)
        return found

    def _gaussian(self) -> Gaussians:
        gaussian = self._model().emission
        assert isinstance(gaussian, Gaussians)
        return gaussian

    @property
    def parents_(self) -> Array:
        """The indices of each feature's parents."""
        return ragged([np.flatnonzero(row) for row in self.adjacency_])

    @property
    def covariance_(self) -> Array:
        """The covariance matrix."""
        return self._gaussian().covariance.dense()[0]

    @property
    def precision_(self) -> Array:
        """The inverse of the covariance matrix."""
        return self._gaussian().covariance.precisions[0]

    def get_precision(self) -> Array:
        """Return `precision_`."""
        return self.precision_

    @labelled("feature")
    def impute(self, X: ArrayLike) -> Array:
        """Replace each NaN by its expectation, given the rest of its row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            After `set_output`, a DataFrame with the columns and index of X.
        """
        gaussian = self._gaussian()
        return gaussian.impute(data := self._pack(X, reset=False), data.weights[None])

    def condition(self, evidence: Mapping[Any, float]) -> tuple[Array, Array]:
        """Give the distribution of the other features, once some are known.

        Parameters
        ----------
        evidence : dict or Series
            From features to their values.

        Returns
        -------
        mean : ndarray of shape (n_others,)
        covariance : ndarray of shape (n_others, n_others)
            The other features keep their order in X.
        """
        precision, evidence = self.precision_, dict(evidence)
        known = self._indices(evidence, "evidence")
        values = check_parameter(list(evidence.values()), "evidence", known.shape)
        rest = np.setdiff1d(np.arange(len(precision)), known)
        units = np.sqrt(np.outer(*[precision.diagonal()[rest]] * 2))
        covariance = np.linalg.inv(precision[np.ix_(rest, rest)] / units) / units
        pull = precision[np.ix_(rest, known)] @ (values - self.location_[known])
        return self.location_[rest] - covariance @ pull, covariance

    def transform(self, X: ArrayLike) -> Array:
        """Compute each feature's residual, in units of its own deviation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Residuals that depend on a missing value are replaced by their expectations.
        """
        whitener = self._gaussian().covariance.whiteners[0]
        return (self.impute(X) - self.location_) @ whitener.T

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Map whitened residuals back to features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        factor, white = self._gaussian().covariance.cholesky[0], check_array(X)
        if white.shape[1] != len(factor):
            raise ValueError(f"X has {white.shape[1]} features, not {len(factor)}.")
        return white @ factor.T + self.location_

    def mahalanobis(self, X: ArrayLike) -> Array:
        """Compute squared Mahalanobis distances, over the features that are present.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return (np.asarray(self.transform(X)) ** 2).sum(axis=1)

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> Array:
        """Draw independent rows.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState, Generator or None, default=None

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        states = np.zeros(check_integer(n_samples, "n_samples"), int)
        return self._gaussian().sample(states, make_rng(random_state))
