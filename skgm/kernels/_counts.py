"""The marginalised count space."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, hstack, vstack
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted

from .._base import Engine, atomic
from .._data import Array, Sequences, check_choice, check_flag, check_weights
from .._emissions import Categorical
from .._models import ChainModel
from .._training import parallel_map
from ..sequence import CategoricalHMM
from ._base_space import deviations, own_base
from ._whitening import Whitener, fit_whitener, whiten

# Larger alphabets get columns only for the pairs of symbols that `fit` saw.
_ALL_PAIRS_UP_TO = 32
# The most counts that a result stores: 6 GB.
_MAX_STORED = 500_000_000


class MarginalizedCountSpace(TransformerMixin, MetaEstimatorMixin, BaseEstimator):
    """Map each sequence of tokens to expected counts under one hidden Markov model.

    First-order counts are of a state with a symbol. Second-order ones are of a pair of
    states with a pair of symbols, at adjacent frames. Missing tokens count nothing.

    Parameters
    ----------
    estimator : CategoricalHMM, default=None
        Fitted without labels, unless it is in a `FrozenEstimator`. None is
        `CategoricalHMM(random_state=0)`. One state gives plain n-gram counts.
    order : {1, 2, (1, 2)}, default=1
        Which counts to give; (1, 2) puts them side by side.
    metric : {"identity", "diagonal", "block", "full"}, default="identity"
        "diagonal" gives each column unit variance in training. "block" also
        decorrelates the columns of each state or transition, and "full" all of them;
        those two fill in the zeros.
    sparse_output : bool, default=True
        Whether `transform` returns a sparse array.

    Attributes
    ----------
    estimator_ : CategoricalHMM
    pairs_ : ndarray of shape (n_pairs, 2)
        The pairs of symbols that are counted, as columns of `emissionprob_`: all, for
        up to 32 symbols, and otherwise those seen in `fit`. Each has a column for each
        transition that the model allows.
    scale_ : ndarray of shape (n_features_out,) or None
    whiteners_ : list
        These two hold the metric, as in `GenerativeScoreSpace`.
    n_features_in_ : int
        Always 1.

    See Also
    --------
    FisherScoreSpace : Derivatives in place of counts.

    Notes
    -----
    Counts grow with length, so put a `Normalizer` after this if lengths vary.

    References
    ----------
    .. [1] K. Tsuda, T. Kin and K. Asai, "Marginalized kernels for biological
       sequences", Bioinformatics 18, 2002.
    .. [2] M. Gales and M. Layton, "Augmented statistical models for speech
       recognition", Trajectory Models for Speech Processing Workshop, 2005.

    Examples
    --------
    >>> from skgm.kernels import MarginalizedCountSpace
    >>> from skgm.sequence import CategoricalHMM
    >>> space = MarginalizedCountSpace(CategoricalHMM(1, alphabet="ab"), order=2)
    >>> space.fit_transform(["abab", "aab"]).toarray()
    array([[0., 2., 1., 0.],
           [1., 1., 0., 0.]])
    >>> space.get_feature_names_out().tolist()
    ['0_0_a_a', '0_0_a_b', '0_0_b_a', '0_0_b_b']
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        order: int | tuple[int, int] = 1,
        metric: str = "identity",
        sparse_output: bool = True,
    ) -> None:
        self.estimator = estimator
        self.order = order
        self.metric = metric
        self.sparse_output = sparse_output

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(CategoricalHMM()).input_tags
        return tags

    @atomic
    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model, and choose the pairs of symbols.

        Parameters
        ----------
        X : n_samples sequences of tokens, as `CategoricalHMM` takes them
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        orders = self._orders()
        check_choice(self.metric, "metric", ("identity", "diagonal", "block", "full"))
        check_flag(self.sparse_output, "sparse_output")
        base, frozen = own_base(
            CategoricalHMM(random_state=0) if self.estimator is None else self.estimator
        )
        if not isinstance(base, CategoricalHMM):
            raise TypeError(f"estimator must be a CategoricalHMM, not {base!r}.")
        self.estimator_ = base if frozen else base.fit(X, None, sample_weight)
        emission = _emission(Engine(self.estimator_).model())
        data = Engine(self.estimator_).pack(X)
        weights = check_weights(sample_weight, len(data))
        data = data.take(weights > 0)
        size = emission.n_symbols
        keys = np.arange(0)
        if 2 in orders and size <= _ALL_PAIRS_UP_TO:
            keys = np.arange(size**2)
        elif 2 in orders:
            keys = np.setdiff1d(_pair_keys(emission, data), -1)
        self.pairs_ = np.column_stack(np.divmod(keys, size))
        self.n_features_in_ = 1
        self.scale_: Array | None = None
        self.whiteners_: list[Whitener] = []
        if self.metric != "identity":
            self._fit_metric(self._counts(X), weights)
        return self

    def _fit_metric(self, counts: csr_array, weights: Array) -> None:
        proportions = weights / weights.sum()
        squares = proportions @ counts.power(2)
        self.scale_ = (squares > 0) / deviations(squares - (proportions @ counts) ** 2)
        if self.metric == "diagonal":
            return
        n_states, n_symbols = self.estimator_.emissionprob_.shape
        n_edges = np.count_nonzero(self.estimator_.transmat_)
        runs = {1: [n_symbols] * n_states, 2: [len(self.pairs_)] * n_edges}
        sizes = [size for order in self._orders() for size in runs[order]]
        blocks = np.repeat(np.arange(len(sizes)), sizes) * (self.metric == "block")
        rows, used = _dense(counts), squares > 0
        self.whiteners_ = [
            fit_whitener(
                rows, np.flatnonzero(used & (blocks == b)), self.scale_, weights
            )
            for b in np.unique(blocks[used])
        ]

    def _measured(self, X: Any) -> csr_array:
        counts = self._counts(X)
        if self.scale_ is not None:
            counts.data *= self.scale_[counts.indices]
        if not self.whiteners_:
            return counts
        rows = _dense(counts)
        whiten(rows, self.whiteners_)
        return csr_array(rows)

    def transform(self, X: Any) -> Any:
        """Compute each sequence's expected counts.

        Parameters
        ----------
        X : n_samples sequences of tokens

        Returns
        -------
        sparse CSR array or ndarray of shape (n_samples, n_features_out)
        """
        counts = self._measured(X)
        return counts if self.sparse_output else _dense(counts)

    def gram(self, X: Any, Y: Any = None) -> Array:
        """Compute the marginalised count kernel, for `SVC(kernel="precomputed")`.

        Parameters
        ----------
        X : n_samples_X sequences of tokens
        Y : n_samples_Y sequences of tokens, default=None
            None means X.

        Returns
        -------
        ndarray of shape (n_samples_X, n_samples_Y)
        """
        left = self._measured(X)
        right = left if Y is None else self._measured(Y)
        return safe_sparse_dot(left, right.T, dense_output=True)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the columns, as state_symbol or state_state_symbol_symbol.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        object ndarray of shape (n_features_out,)
        """
        check_is_fitted(self)
        model = Engine(self.estimator_).model()
        symbols = _emission(model).symbol_labels()
        names: list[str] = []
        if 1 in self._orders():
            names += model.gradient_labels([])["emissionprob"]
        if 2 in self._orders():
            cells = product(np.argwhere(model.chain.transmat), self.pairs_)
            names += [f"{i}_{j}_{symbols[a]}_{symbols[b]}" for (i, j), (a, b) in cells]
        return np.array(names, object)

    def _orders(self) -> tuple[int, ...]:
        orders = tuple(np.ravel(self.order).tolist())
        if orders not in ((1,), (2,), (1, 2)):
            raise ValueError(f"order must be 1, 2 or (1, 2), not {self.order!r}.")
        return orders

    def _counts(self, X: Any) -> csr_array:
        check_is_fitted(self)
        model, orders = Engine(self.estimator_).model(), self._orders()
        emission, graph = _emission(model), model.chain.graph
        size, n_edges = emission.n_symbols, len(graph.sources)
        keys = self.pairs_ @ [size, 1]
        by_source = np.lexsort((graph.targets, graph.sources))
        width = model.width + 3 * n_edges * (2 in orders)

        def count(block: Sequences) -> csr_array:
            posteriors, parts = model.posteriors(block), []
            owners = np.repeat(np.arange(len(block)), block.lengths)
            if 1 in orders:
                codes = emission.codes(block)
                seen = codes < size
                shape = len(block), size
                parts.append(_tally(posteriors[seen], owners[seen], codes[seen], shape))
            if 2 in orders:
                pairs, shape = _pair_keys(emission, block), (len(block), len(keys))
                total = csr_array((len(block), n_edges * len(keys)))
                for frames, masses in model.chain.edge_posteriors(
                    emission.score(block)[0],
                    block.offsets,
                    posteriors,
                    np.flatnonzero(np.isin(pairs, keys)),
                ):
                    places = np.searchsorted(keys, pairs[frames])
                    total += _tally(masses[:, by_source], owners[frames], places, shape)
                parts.append(total)
            return hstack(parts, format="csr")

        data = Engine(self.estimator_).pack(X)
        return parallel_map(count, data.blocks(width), _stack)


def _emission(model: ChainModel) -> Categorical:
    assert isinstance(model.emission, Categorical)
    return model.emission


def _pair_keys(emission: Categorical, data: Sequences) -> Array:
    """Number the pair of symbols that ends at each frame; -1 where there is none."""
    codes, size = emission.codes(data), emission.n_symbols
    before = np.roll(codes, 1)
    before[data.offsets[:-1]] = size
    return np.where((before < size) & (codes < size), before * size + codes, -1)


def _tally(
    masses: Array, owners: Array, places: Array, shape: tuple[int, int]
) -> csr_array:
    """Add masses[t, k] to row owners[t], at places[t] in the k-th run of columns."""
    cells, merged = np.unique(owners * shape[1] + places, return_inverse=True)
    frames = np.arange(len(merged))
    adder = csr_array(
        (np.ones(len(frames)), (merged, frames)), (len(cells), len(frames))
    )
    sums = adder @ masses
    cell, run = np.nonzero(sums)
    rows, columns = np.divmod(cells[cell], shape[1])
    return csr_array(
        (sums[cell, run], (rows, run * shape[1] + columns)),
        (shape[0], masses.shape[1] * shape[1]),
    )


def _stack(parts: Iterator[csr_array]) -> csr_array:
    kept, n_stored = [], 0
    for part in parts:
        n_stored += part.nnz
        _check_size(n_stored)
        kept.append(part)
    counts = vstack(kept, format="csr")
    if counts.shape[1] < 2**31:  # scikit-learn's SVMs take only 32-bit indices.
        counts.indices = counts.indices.astype(np.int32, copy=False)
        counts.indptr = counts.indptr.astype(np.int32, copy=False)
    return counts


def _dense(counts: csr_array) -> Array:
    _check_size(counts.shape[0] * counts.shape[1])
    return counts.toarray()


def _check_size(n_stored: int) -> None:
    if n_stored > _MAX_STORED:
        raise ValueError(
            f"The result would store more than {_MAX_STORED} counts. Use fewer states, "
            "order=1, sparse_output=True, or fewer sequences at a time."
        )
