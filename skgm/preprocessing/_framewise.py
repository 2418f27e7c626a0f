"""Transformers of tables, applied to sequences."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.utils import Tags, assert_all_finite, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from .._base import SequenceInputMixin, atomic, fit_router, for_rows, routed
from .._data import (
    Array,
    Sequences,
    as_sequence_list,
    check_weights,
    is_pandas,
    is_table,
    labelled,
    repad,
    unpadded,
    with_frames,
)


class Framewise(
    SequenceInputMixin,
    MetaEstimatorMixin,
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Apply a scikit-learn transformer to every frame of every sequence.

    Parameters
    ----------
    transformer : transformer of tables
        A clone is fitted to all the frames: as a pandas DataFrame if the sequences are.
    aligner : hidden Markov model, default=None
        If given, the transformer's classes are HMM states. A clone is fitted to the
        sequences of each label in `y`, or to all if there is no `y`, and each frame's
        class is its label together with its state on the best path.

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone.
    aligners_ : list of estimators
        The fitted HMM of each label, in sorted order; empty without `aligner`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the sequences had column names.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from skgm.datasets import load_japanese_vowels
    >>> from skgm.preprocessing import Framewise
    >>> Framewise(PCA(3)).fit_transform(load_japanese_vowels().data)[0].shape
    (20, 3)
    """

    def __init__(self, transformer: Any, *, aligner: Any = None) -> None:
        self.transformer = transformer
        self.aligner = aligner

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.transformer, BaseEstimator):
            inner = get_tags(self.transformer)
            tags.input_tags.allow_nan = inner.input_tags.allow_nan
            tags.target_tags.required = (
                inner.target_tags.required and self.aligner is None
            )
        return tags

    @atomic
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the transformer to all the frames.

        Parameters
        ----------
        X : n_sequences sequences of shape (n_frames, n_features)
        y : array-like of shape (n_sequences,), default=None
            For each sequence a label, which all its frames get, or an array of one
            label a frame. With `aligner`, only the former.
        sample_weight : array-like of shape (n_sequences,), default=None
            Each frame gets its sequence's weight. Refused if the transformer's `fit`
            takes none.
        **params
            With metadata routing, what the transformer asks for.
            What has an entry for each sequence is repeated for its frames.

        Returns
        -------
        self
        """
        data, labels, options = self._begin_fit(X, y, sample_weight, params)
        self.transformer_.fit(_table(X, data), labels, **options)
        return self

    @labelled("transform")
    @atomic
    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Any:
        """Fit and transform, by the transformer's own `fit_transform` if it has one.

        Parameters
        ----------
        X, y, sample_weight, **params
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_sequences,) and dtype object
            Dense sequences of shape (n_frames, n_features_out).
            If X is a DataFrame with a column "frames", a copy of it holds them.
        """
        if not hasattr(self.transformer, "fit_transform"):
            return self.fit(X, y, sample_weight, **params).transform(X)
        data, labels, options = self._begin_fit(X, y, sample_weight, params)
        table = _table(X, data)
        return _split(
            X, data, self.transformer_.fit_transform(table, labels, **options)
        )

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that `fit` passes metadata to the transformer.

        Returns
        -------
        MetadataRouter
        """
        return fit_router(self, {"transformer": self.transformer})

    def _begin_fit(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, params: dict[str, Any]
    ) -> tuple[Sequences, Array | None, dict[str, Array]]:
        if not all(hasattr(self.transformer, name) for name in ("fit", "transform")):
            raise TypeError(
                f"transformer must have fit and transform, unlike {self.transformer!r}."
            )
        data = self._pack(X, reset=True)
        if sample_weight is not None:
            params = params | {"sample_weight": check_weights(sample_weight, len(data))}
        inner = {"transformer": self.transformer}
        options = routed(self, inner, params, TypeError)["transformer"]
        owners = np.repeat(np.arange(len(data)), data.lengths)
        options = for_rows(options, len(data), owners)
        self.transformer_ = clone(self.transformer)
        self.aligners_: list[Any] = []
        if y is not None and _are_transcripts(_entries(y, len(data)), data.lengths):
            if self.aligner is not None or _needs_classes(self.transformer):
                raise ValueError(
                    "y holds transcripts, and each distinct sentence would become a "
                    "class. Give one label a frame, such as the states that "
                    "Recognizer.align finds. If these are names of classes, number "
                    "them with LabelEncoder."
                )
            y = None  # They are meant for a later step of a Pipeline.
        if self.aligner is not None:
            return data, self._align(data, y, sample_weight), options
        return data, None if y is None else _frame_labels(y, data), options

    def _align(self, data: Sequences, y: Any, sample_weight: ArrayLike | None) -> Array:
        """Fit `aligners_`, and number each frame's pair of a label and a state."""
        if (
            not hasattr(self.aligner, "decode")
            or get_tags(self.aligner).input_tags.two_d_array
        ):
            raise TypeError(
                "aligner must be one hidden Markov model, which is cloned for each "
                f"label, not {self.aligner!r}."
            )
        labels = np.zeros(len(data)) if y is None else y
        if any(np.ndim(item) for item in _entries(labels, len(data))):
            raise ValueError("With an aligner, y must have one label a sequence.")
        labels = np.asarray(labels)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        weights = check_weights(sample_weight, len(data))
        sequences = data.split(data.frames)
        classes, n_classes = np.zeros(data.n_frames, int), 0
        for label in np.unique(labels[weights > 0]):
            chosen = labels == label
            aligner = clone(self.aligner)
            aligner.fit(sequences[chosen], sample_weight=weights[chosen])
            states = np.concatenate(aligner.decode(sequences[chosen])[1])
            classes[np.repeat(chosen, data.lengths)] = n_classes + states
            n_classes += states.max() + 1
            self.aligners_.append(aligner)
        return classes

    @labelled("transform")
    def transform(self, X: Any) -> Any:
        """Transform each frame.

        Parameters
        ----------
        X : n_sequences sequences of shape (n_frames, n_features)

        Returns
        -------
        ndarray of shape (n_sequences,) and dtype object
            Dense sequences of shape (n_frames, n_features_out).
            If X is a DataFrame with a column "frames", a copy of it holds them.
        """
        check_is_fitted(self)
        data = self._pack(X, reset=False)
        return _split(X, data, self.transformer_.transform(_table(X, data)))

    def _column_names(self, kind: str, arguments: Mapping[str, Any]) -> Any:
        is_named = hasattr(self.transformer_, "get_feature_names_out")
        return self.get_feature_names_out() if is_named else None

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the output's columns, as the transformer does.

        Parameters
        ----------
        input_features : array-like of shape (n_features,), default=None

        Returns
        -------
        ndarray of shape (n_features_out,)
        """
        check_is_fitted(self)
        return self.transformer_.get_feature_names_out(input_features)


def _table(X: Any, data: Sequences) -> Any:
    # A copy, because a transformer may work in place or return its input.
    frames = np.array(data.values, np.float64)
    first: Any = next(filter(is_table, as_sequence_list(X)), None)
    if is_pandas(first):
        return type(first)(frames, columns=first.columns)
    if first is not None:
        table = nw.from_native(first)
        return nw.from_numpy(
            frames, table.columns, backend=table.implementation
        ).to_native()
    return frames


def _split(X: Any, data: Sequences, table: Any) -> Any:
    rows = table.toarray() if issparse(table) else np.asarray(table)
    if len(rows) != data.n_frames:
        raise ValueError(
            f"The transformer made {len(rows)} rows of {data.n_frames} frames, but "
            "must make one of each."
        )
    return with_frames(X, repad(data, data.split(rows)))


def _entries(y: Any, n_sequences: int) -> list[Any]:
    items = list(y if isinstance(y, list | tuple) else np.atleast_1d(np.asarray(y)))
    if len(items) != n_sequences:
        raise ValueError(f"y has {len(items)} entries for {n_sequences} sequences.")
    return items


def _are_transcripts(items: list[Any], lengths: Array) -> bool:
    """Tell sentences from labels of frames, and from names like "left hand"."""
    if not all(isinstance(item, str) for item in items):
        return all(
            np.ndim(item) == 1
            and len(item) < length
            and all(isinstance(word, str) for word in item)
            for item, length in zip(items, lengths)
        )
    sentences = {tuple(item.split()) for item in items}
    placed = {pair for words in sentences for pair in enumerate(words)}
    n_words = len({word for _, word in placed})
    # Sentences seldom recur, or else are made by reordering a few words.
    return max(map(len, sentences)) > 1 and (
        2 * len(sentences) > len(items) or n_words < min(len(sentences), len(placed))
    )


def _needs_classes(transformer: Any) -> bool:
    if not isinstance(transformer, BaseEstimator):
        return True
    return any(
        isinstance(part, BaseEstimator) and get_tags(part).target_tags.required
        for part in (transformer, *transformer.get_params().values())
    )


def _frame_labels(y: Any, data: Sequences) -> Array:
    items, lengths = _entries(y, len(data)), data.lengths
    if all(np.ndim(item) == 0 for item in items):
        return np.repeat(np.asarray(y), lengths)
    items = unpadded(data, items)
    for index, (item, length) in enumerate(zip(items, lengths)):
        if np.shape(item)[:1] != (length,):
            raise ValueError(
                f"Entry {index} of y has shape {np.shape(item)}, but its sequence has "
                f"{length} frames. Give one label a sequence, or one a frame."
            )
    return np.concatenate(items)
