"""Transformers of tables, applied to sequences."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.pipeline import Pipeline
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
    column_names,
    is_pandas,
    is_table,
    labelled,
    repad,
    unpadded,
    with_frames,
)
from .._training import quiet
from ._splice import SpliceFrames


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
    aligner : hidden Markov model or Recognizer, default=None
        If given, the transformer's classes are HMM states. A clone is fitted to the
        sequences of each label in `y`, or to all if there is no `y`, and each frame's
        class is its label together with its state on the best path. A clone of a
        `Recognizer`, or of a Pipeline that ends in one, is fitted to the transcripts
        in `y`, and the classes are its tied states.
    context : int or (int, int), default=0
        The transformer also sees this many frames on each side, as from
        `SpliceFrames`. The aligner does not.

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone.
    aligners_ : list of estimators
        The fitted HMM of each label, in sorted order; empty without `aligner`. A
        recogniser is the only entry.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the sequences had column names.

    See Also
    --------
    SpliceFrames : Lets the transformer see several frames at once.

    Notes
    -----
    `y` may hold one label for each sequence, or an array of labels for each.
    `sample_weight` is repeated for each sequence's frames. Sparse output is made dense.
    The fitted aligners are kept in `aligners_`, and `transform` does not use them.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from skgm.datasets import load_japanese_vowels
    >>> from skgm.preprocessing import Framewise
    >>> Framewise(PCA(3)).fit_transform(load_japanese_vowels().data)[0].shape
    (20, 3)
    """

    context: Any = 0  # For stored models that lack it.

    def __init__(
        self,
        transformer: Any,
        *,
        aligner: Any = None,
        context: int | tuple[int, int] = 0,
    ) -> None:
        self.transformer = transformer
        self.aligner = aligner
        self.context = context

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.transformer, BaseEstimator):
            inner = get_tags(self.transformer)
            tags.input_tags.allow_nan = inner.input_tags.allow_nan
            tags.target_tags.required = _recognizes(self.aligner) or (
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
            label a frame. With `aligner`, only the former, or transcripts.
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
        data, options = self._begin_fit(X, sample_weight, params)
        if _recognizes(self.aligner):
            self._fit_to_states(X, y, data, sample_weight, options)
        else:
            labels = self._labels(data, y, sample_weight)
            self.transformer_.fit(self._table(X, data), labels, **options)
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
            If X is a DataFrame with a column "frames", a copy of it holds them. A
            pandas one also gets a recogniser's alignments, in a column "alignment",
            from which a later `Recognizer` starts.
        """
        data, options = self._begin_fit(X, sample_weight, params)
        if _recognizes(self.aligner):
            found = self._fit_to_states(X, y, data, sample_weight, options)
            result = _split(X, data, self.transformer_.transform(self._table(X, data)))
            return result.assign(alignment=found) if is_pandas(result) else result
        labels, table = self._labels(data, y, sample_weight), self._table(X, data)
        if hasattr(self.transformer, "fit_transform"):
            return _split(
                X, data, self.transformer_.fit_transform(table, labels, **options)
            )
        self.transformer_.fit(table, labels, **options)
        return _split(X, data, self.transformer_.transform(self._table(X, data)))

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that `fit` passes metadata to the transformer.

        Returns
        -------
        MetadataRouter
        """
        return fit_router(self, {"transformer": self.transformer})

    def _begin_fit(
        self, X: Any, sample_weight: ArrayLike | None, params: dict[str, Any]
    ) -> tuple[Sequences, dict[str, Array]]:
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
        return data, options

    def _labels(
        self, data: Sequences, y: Any, sample_weight: ArrayLike | None
    ) -> Array | None:
        if y is not None and _are_transcripts(_entries(y, len(data)), data.lengths):
            if self.aligner is not None or _needs_classes(self.transformer):
                raise ValueError(
                    "y holds transcripts, and each distinct sentence would become a "
                    "class. Pass aligner=Recognizer(...), whose states are then the "
                    "classes. If these are names of classes, number them with "
                    "LabelEncoder."
                )
            y = None  # They are meant for a later step of a Pipeline.
        if self.aligner is not None:
            return self._align(data, y, sample_weight)
        return None if y is None else _frame_labels(y, data)

    def _fit_to_states(
        self, X: Any, y: Any, data: Sequences, weights: Any, options: dict[str, Array]
    ) -> Array:
        """Fit the recogniser and then the transformer, and return the alignments."""
        aligner, inputs = clone(self.aligner), X
        last = aligner
        while isinstance(last, Pipeline):
            inputs = last[:-1].fit_transform(inputs, y) if len(last) > 1 else inputs
            last = last[-1]
        last.fit(inputs, y, sample_weight=weights)
        with quiet(UserWarning):  # The fit has named the utterances that are too short.
            found = last.align(inputs, y)
        self.aligners_ = [aligner]
        states = np.full(data.n_frames, -1)
        for alignment, first, length in zip(found, data.offsets, data.lengths):
            if alignment.states and alignment.states[-1].end != length:
                raise ValueError("The aligner's steps must keep the number of frames.")
            for name, start, end, _ in alignment.states:
                states[first + start : first + end] = name
        kept = np.flatnonzero(states >= 0)
        options = for_rows(options, data.n_frames, kept)
        self.transformer_.fit(self._table(X, data, kept), states[kept], **options)
        return found

    def _table(self, X: Any, data: Sequences, rows: Any = slice(None)) -> Any:
        """Return the frames with their context, as a table of X's own kind."""
        first: Any = next(filter(is_table, as_sequence_list(X)), None)
        names = None if first is None else column_names(first)
        if self.context != 0:
            splicer = SpliceFrames(self.context).fit(list(data.split(data.frames)))
            spliced = splicer.transform(list(data.split(data.frames)))
            frames = np.concatenate(spliced)[rows]
            if names is not None:
                names = list(splicer.get_feature_names_out(list(map(str, names))))
        else:
            # A copy, because a transformer may work in place or return its input.
            frames = np.array(data.values, np.float64)[rows]
        if is_pandas(first):
            return type(first)(frames, columns=names)
        if first is not None:
            backend = nw.from_native(first).implementation
            return nw.from_numpy(frames, names, backend=backend).to_native()
        return frames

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
        return _split(X, data, self.transformer_.transform(self._table(X, data)))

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
        if self.context != 0:
            input_features = None  # Those of the spliced frames were given in fit.
        return self.transformer_.get_feature_names_out(input_features)


def _recognizes(aligner: Any) -> bool:
    while isinstance(aligner, Pipeline):
        aligner = aligner[-1]
    return hasattr(aligner, "align")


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
