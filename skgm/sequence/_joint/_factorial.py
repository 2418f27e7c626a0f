"""The factorial hidden Markov model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._base import (
    Engine,
    GaussianFamily,
    by_partition,
    shape_of,
)
from ..._chains import allowed_transitions, check_irreducible, uninformed_chain
from ..._chains._product import ProductChain
from ..._data import (
    Array,
    Sequences,
    check_choice,
    check_integer,
    check_parameter,
    labelled,
    ragged,
)
from ..._emissions import Full, covariance_structure
from ..._emissions._additive import Additive, SummedSources
from ..._models import check_paths_exist
from ..._models._factorial import FactorialModel, MeanFieldModel
from ..._models._factorial_start import race_starts, random_means, residual_means
from ..._models._labels import check_chain_states
from ..._training import Constraints, Tolerance
from .._base import BaseStates
from .._presets._gaussian import GaussianHMM

# The M-step solves a system with one row for each state of each chain.
_MAX_UNITS = 5000


class FactorialHMM(GaussianFamily, BaseStates, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Independent hidden chains, whose states' means add up to that of a Gaussian.

    Parameters
    ----------
    n_states : int or sequence of int, default=2
        Number of states in every chain, or in each. Arrays are padded with zeros to
        the largest.
    n_chains : int, default=2
    covariance_type : str or structure object, default="tied"
        The structure, as in `GaussianHMM`, of the one covariance that all states
        share; so "full" equals "tied". `compose` makes models of type "additive",
        which cannot be trained: each state has a full matrix, and these add.
    inference : {"exact", "variational"}, default="exact"
        "exact" allows 65,536 joint states. "variational" is linear in the chains, and
        its log likelihoods are lower bounds. It can be changed on a fitted model.
        Its `decode` gives a good path, and not always the likeliest.
    n_sweeps : int, default=4
        Variational passes over the chains, after four that anneal.
    topology : {"ergodic", "left-right", "bakis"} or array-like, default="ergodic"
        The transitions that each chain allows, as in `GaussianHMM`.
    init : {"auto", "kmeans", "random"} or dict, default="auto"
        With "kmeans", each chain clusters what the earlier ones leave. "auto" trains
        2 to 34 starts briefly on part of the data, and keeps the best. A dict gives
        any of "startprob", "transmat", "means" and "covariances".
    frozen : collection of str, default=()
        Names, as in `init`, of parameters that keep their starting values.
    variance_floor : float, default=1e-6
        The least variance, as a share of each feature's variance.
    max_iter, tol, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.
    start : {"free", "stationary"}, default="free"
        As in `HMM`.

    Attributes
    ----------
    startprob_ : ndarray of shape (n_chains, n_states)
    transmat_ : ndarray of shape (n_chains, n_states, n_states)
    means_ : ndarray of shape (n_chains, n_states, n_features)
        The data fix each chain's means only up to a constant.
    covariances_ : ndarray
        Of shape (n_features, n_features) if "tied", (n_features,) if "diag", () if
        "spherical" and (n_chains, n_states, n_features, n_features) if "additive".
    state_occupancy_ : ndarray of shape (n_chains, n_states)
    history_, n_iter_, converged_, n_features_in_, feature_names_in_
        As in `GaussianHMM`.

    See Also
    --------
    MixedMemoryHMM : Chains that depend on each other.

    Notes
    -----
    With M chains of K states, exact inference costs M K^(M + 1) for each frame, and
    smooths or decodes a sequence of up to 1e8 frames times joint states. `filter` and
    `stream` are always exact. Variational inference (Ghahramani and Jordan, 1997) costs
    M K^2 for each sweep, and allows 5,000 states over all chains.

    The variational bound is loose when chains can stand in for each other, as with one
    feature. It can also fall between iterations. Training ends after five with no gain
    on the best bound, and keeps the model that had it.

    Local maxima are common beyond two states in a chain. Larger models get fewer
    starting runs, and may need `n_init`. There are no exits, and no derivatives
    above the first order.

    References
    ----------
    .. [1] Z. Ghahramani and M. Jordan, "Factorial hidden Markov models", Machine
       Learning 29, 1997.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import FactorialHMM
    >>> t = np.arange(300)
    >>> power = 5.0 * (t % 60 < 30) + 2.0 * (t % 14 < 7) + 0.1 * np.sin(t * t)
    >>> model = FactorialHMM(2, n_chains=2, random_state=0).fit([power])
    >>> np.sort(np.ptp(model.means_, axis=1).ravel()).round(1)
    array([2., 5.])
    """

    _init_methods = ("auto", "kmeans", "random")

    def __init__(
        self,
        n_states: int | Sequence[int] = 2,
        n_chains: int = 2,
        *,
        covariance_type: Any = "tied",
        inference: str = "exact",
        n_sweeps: int = 4,
        topology: str | ArrayLike = "ergodic",
        start: str = "free",
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: Any = (),
        variance_floor: float = 1e-6,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        n_init: int = 1,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_states = n_states
        self.n_chains = n_chains
        self.covariance_type = covariance_type
        self.inference = inference
        self.n_sweeps = n_sweeps
        self.topology = topology
        self.start = start
        self.init = init
        self.frozen = frozen
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_params(
        cls,
        *,
        means: ArrayLike,
        covariance_type: Any = "tied",
        inference: str = "exact",
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        means : array-like of shape (n_chains, n_states, n_features)
        covariance_type : str, default="tied"
        inference : {"exact", "variational"}, default="exact"
        **arrays : array-like
            `startprob`, `transmat` and `covariances`, shaped as the attributes are.

        Returns
        -------
        FactorialHMM
        """
        shape = shape_of(means, "means", "n_chains", "n_states", "n_features")
        model = cls(shape[1], shape[0], covariance_type=covariance_type)
        model.inference = inference
        return model._adopt({"means": means, **arrays}, shape[2])

    @classmethod
    def compose(cls, estimators: Sequence[GaussianHMM]) -> Self:
        """Make the model of a sum of independent sources: means and covariances add.

        Parameters
        ----------
        estimators : list of fitted GaussianHMM
            One for each source, with the same features and end="any".

        Returns
        -------
        FactorialHMM
        """
        if not len(estimators) or not all(
            isinstance(e, GaussianHMM) for e in estimators
        ):
            raise TypeError("estimators must be a list of fitted GaussianHMM.")
        models: list[Any] = [Engine(each).model() for each in estimators]
        if any(model.chain.has_exits for model in models):
            raise ValueError("estimators must all have end='any'.")
        widths = [estimator.n_features_in_ for estimator in estimators]
        names = {tuple(getattr(e, "feature_names_in_", ())) for e in estimators} - {()}
        if len(set(widths)) > 1 or len(names) > 1:
            found = sorted(names) if len(names) > 1 else widths
            raise ValueError(f"estimators must have the same features, not {found}.")
        product, each = ProductChain([m.chain for m in models]), []
        for model in models:
            matrices = model.emission.covariance.dense()
            each.append(
                np.resize(matrices, (model.chain.n_states, *matrices.shape[1:]))
            )
        means = np.vstack([model.emission.means for model in models])
        sources = SummedSources(means, Full(np.vstack(each)), product)
        result = cls(
            tuple(product.sizes.tolist()), len(models), covariance_type="additive"
        )
        if names:
            result.feature_names_in_ = np.array(names.pop(), object)
        return result._adopt(product.arrays() | sources.arrays(), widths[0])

    def _sizes(self) -> list[int]:
        n_chains, sizes = check_integer(self.n_chains, "n_chains"), self.n_states
        if not isinstance(sizes, list | tuple | np.ndarray):
            sizes = [check_integer(sizes, "n_states")] * min(n_chains, _MAX_UNITS + 1)
        sizes = [check_integer(size, "n_states") for size in sizes]
        if sum(sizes) > _MAX_UNITS:
            raise ValueError(
                f"n_states must sum to at most {_MAX_UNITS} over n_chains."
            )
        if len(sizes) != n_chains:
            raise ValueError(
                f"n_states has {len(sizes)} sizes for n_chains={n_chains}."
            )
        return sizes

    def _gaussian_shape(self) -> tuple[int, ...]:
        return len(self._sizes()), max(self._sizes())

    def _name_groups(self) -> dict[str, tuple[str, ...]]:
        additive = self.covariance_type == "additive"
        return {"covariances": ("covariances",)} if additive else super()._name_groups()

    def _parameter_names(self) -> tuple[str, ...]:
        self._sizes()
        check_choice(self.inference, "inference", ("exact", "variational"))
        check_integer(self.n_sweeps, "n_sweeps")
        return ("startprob", "transmat", "means", *self._name_groups()["covariances"])

    def _build(self, arrays: Mapping[str, Any]) -> FactorialModel:
        product = ProductChain.from_arrays(arrays, self._sizes())
        size = self.n_features_in_
        if check_choice(self.start, "start", ("free", "stationary")) == "stationary":
            for chain in product.chains:
                check_irreducible(chain.transmat > 0)
            product = product.settled()
        shape, live = (*product.live.shape, size), product.live
        means = check_parameter(arrays["means"], "means", shape)[live]
        if self.covariance_type == "additive":
            if self.inference != "exact":
                raise ValueError("covariance_type='additive' needs inference='exact'.")
            each = check_parameter(arrays["covariances"], "covariances", (*shape, size))
            own = Full.from_arrays({"covariances": each[live]}, means.shape, None)
            return FactorialModel(product, SummedSources(means, own, product))
        structure, settings = covariance_structure(self.covariance_type)
        noise = structure.from_arrays(arrays, (size,), settings)
        if self.inference == "exact":
            return FactorialModel(product, Additive(means, noise, product))
        return MeanFieldModel(product, Additive(means, noise, product), self.n_sweeps)

    def _constraints(self, data: Sequences, constraints: Constraints) -> Constraints:
        if self.covariance_type == "additive":
            raise ValueError(SummedSources.refusal)
        return super()._constraints(data, constraints)

    def _blank_chains(self, mean_length: float) -> ProductChain:
        masks = (allowed_transitions(self.topology, size) for size in self._sizes())
        return ProductChain([uninformed_chain(m, False, mean_length) for m in masks])

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        summary = constraints.summary
        assert summary is not None
        blank = self._blank_chains(data.total_weight / data.weights.sum())
        structure, settings = covariance_structure(self.covariance_type)
        variances = np.maximum(summary.std**2 * summary.varies / 2, constraints.floor)
        noise = structure.from_variances(variances[None], settings)

        def build(means: Array, chains: ProductChain = blank) -> FactorialModel:
            start = chains.arrays() | Additive(means, noise, blank).arrays()
            return self._build(start | dict(given))

        method = self.init if isinstance(self.init, str) else "auto"
        find = residual_means if method == "kmeans" else random_means
        model = build(find(blank.sizes, summary, rng))
        if model.product.transmat[blank.transmat == 0].any() and not self._is_warm():
            raise ValueError("transmat has transitions that topology forbids.")
        if data.states is not None:
            for chain, known in zip(model.product.chains, data.states.T):
                check_paths_exist(chain, replace(data, states=known))
            # Means that are all alike leave it to the labels to name the states.
            means = model.emission.means
            return build(0.01 * means + 0.99 * summary.mean / self.n_chains).arrays()
        if method != "auto" or "means" in given:
            return model.arrays()
        held = replace(constraints, frozen=constraints.frozen | given.keys())
        start = race_starts(blank, build, data, held, rng).arrays()
        # A transition that the pieces lack may yet occur in the rest.
        return start | {"transmat": 0.99 * start["transmat"] + 0.01 * blank.transmat}

    def _known_states(self, states: Any, data: Sequences) -> Array | None:
        known = check_chain_states(states, data, self._sizes())
        return known if known.max() >= 0 else None

    @labelled("contribution")
    @by_partition
    def contributions(self, X: Any) -> Array:
        """Separate the sources: give each chain's expected part of each frame.

        The parts add up to the frame less its noise or, in a composed model, to the
        frame itself.

        Returns
        -------
        object ndarray of n_samples arrays (n_frames, n_chains, n_features)
        """

        def separate(model: FactorialModel, block: Sequences) -> Array:
            posteriors = model.unit_posteriors(block)
            return model.emission.contributions(block, *posteriors)

        return self._map_frames(X, separate)

    def sample(
        self, n_samples: int = 1, n_frames: int = 100, *, random_state: Any = None
    ) -> tuple[Array, Array]:
        """Draw sequences with their states. random_state=None uses the estimator's.

        Returns
        -------
        X : object ndarray of n_samples arrays (n_frames, n_features)
        paths : object ndarray of n_samples arrays (n_frames, n_chains)
        """
        model, rng = self._model(), self._rng(random_state)
        check_integer(n_frames, "n_frames")
        paths = [
            np.column_stack([c.sample(n_frames, rng) for c in model.product.chains])
            for _ in range(check_integer(n_samples, "n_samples"))
        ]
        frames = model.emission.sample(np.concatenate(paths), rng)
        return ragged(np.split(frames, n_samples)), ragged(paths)
