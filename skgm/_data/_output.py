"""Per-frame results as pandas objects, when `set_output` or the global setting asks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Self, TypeVar, cast

import narwhals as nw
import numpy as np
from sklearn import get_config

from ._arrays import ragged
from ._bags import is_bag
from ._checks import check_choice
from ._side import frames_of, has_frames, with_frames
from ._tables import column_names, is_pandas, is_table

F = TypeVar("F", bound=Callable[..., Any])


class FrameOutputMixin:
    """Gives `set_output` to an estimator whose methods are `labelled`."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container of each sequence's per-frame results and forecasts.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            "pandas" gives a DataFrame or Series that has the sequence's index. The
            others give an array, and None changes nothing.

        Returns
        -------
        self
        """
        if transform is not None:
            check_choice(transform, "transform", ("default", "pandas", "polars"))
            # Under this name, scikit-learn's clone keeps the setting.
            self._sklearn_output_config = {"transform": transform}
        return self

    def _column_names(self, kind: str, arguments: Mapping[str, Any]) -> Any:
        """Name the columns of a `labelled` result, or return None for the default."""
        return self.get_feature_names_out() if kind == "transform" else None  # type: ignore[attr-defined]


def labelled(kind: str) -> Callable[[F], F]:
    """Make a method of X return pandas objects on request.

    The method returns an object array with an array a sequence, or a tuple that holds
    some. `kind` says what the columns are: "transform" for `get_feature_names_out`,
    "feature" for those of X, or a word such as "state", which names a lone column and
    numbers several. "forecast" takes arrays (n_samples, n_steps, n_features), the last
    being of states if `return_proba` is given. A table of features becomes a DataFrame.

    It goes above other decorators, but below `available_if`.
    """

    def decorate(method: F) -> F:
        signature = inspect.signature(method)

        @wraps(method)
        def wrapper(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
            result = method(self, X, *args, **kwargs)
            container = _container(self)
            if container == "default" or is_bag(X):
                return result
            # skgm's own estimators call each other, and always compute with arrays.
            frame: Any = inspect.currentframe()
            caller = frame.f_back.f_globals.get("__name__", "")
            del frame
            if caller.startswith("skgm."):
                return result
            if kind == "feature" and getattr(result, "ndim", 0) == 2:
                return _as_table(self, X, result, container)
            if container != "pandas":
                return result
            arguments = signature.bind(self, X, *args, **kwargs).arguments
            if has_frames(result):
                items = _label(self, X, frames_of(result), kind, arguments)
                return with_frames(result, items)
            if not isinstance(result, tuple):
                return _label(self, X, result, kind, arguments)
            kinds = [kind] * len(result)
            if arguments.get("return_proba"):
                kinds[-1] = "state"
            return tuple(
                _label(self, X, *each, arguments) for each in zip(result, kinds)
            )

        return cast(F, wrapper)

    return decorate


def _container(estimator: Any) -> str:
    own = getattr(estimator, "_sklearn_output_config", {}).get("transform")
    return own or get_config()["transform_output"]


def _as_table(estimator: Any, X: Any, cells: Any, container: str) -> Any:
    """Give a table of features the columns of X, and its index."""
    default = [f"x{k}" for k in range(cells.shape[1])]
    names = list(getattr(estimator, "feature_names_in_", default))
    if is_table(X) and not has_frames(X):
        names = column_names(X)
    if container != "pandas":
        columns = dict(zip(map(str, names), cells.T))
        return nw.from_dict(columns, backend=container).to_native()  # type: ignore[arg-type]
    import pandas as pd

    return pd.DataFrame(cells, X.index if is_pandas(X) else None, names)


def label_features(estimator: Any, X: Any, results: Any, names: Any) -> Any:
    """Do as `labelled` does, for a function's results in some columns of X."""
    if _container(estimator) != "pandas":
        return results
    return _label(estimator, X, results, "feature", {}, names)


def _label(
    estimator: Any,
    X: Any,
    results: Any,
    kind: str,
    arguments: Mapping[str, Any],
    names: Any = None,
) -> Any:
    import pandas as pd

    # Scores of whole sequences, and tables, are not per-frame results.
    if results.ndim < 3 and (results.ndim == 2 or results.dtype != object):
        return results
    if names is None:
        names = estimator._column_names(kind, arguments)  # noqa: SLF001
    tables = []
    for item, rows in zip(frames_of(X), results):
        indexed = is_pandas(item)
        if results.ndim > 1:
            index = future_index(item if indexed else None, len(rows))
        else:
            index = item.index if indexed and len(item) == len(rows) else None
        shape, cells = rows.shape[1:], rows.reshape(len(rows), -1)
        choices = [names]
        if kind in ("feature", "forecast"):
            named = indexed and (item.ndim == 2 or item.name is not None)
            choices += [pd.DataFrame(item[:0]).columns if named else None]
            choices += [getattr(estimator, "feature_names_in_", None)]
        prefix = "x" if kind in ("feature", "forecast", "transform") else kind
        choices += [[prefix + "_".join(map(str, at)) for at in np.ndindex(shape)]]
        columns = next(c for c in choices if c is not None and len(c) == cells.shape[1])
        table = pd.DataFrame(cells, index, columns).infer_objects()
        tables.append(table if shape else table.iloc[:, 0])
    return ragged(tables)


def future_index(item: Any, n_steps: int) -> Any:
    """Continue a regular index from the last frame before padding, or count steps."""
    import pandas as pd

    steps = pd.RangeIndex(1, n_steps + 1, name="step")
    if item is None:
        return steps
    index, seen = item.index, pd.DataFrame(item).notna().any(axis=1)
    last = index[np.flatnonzero(seen).max(initial=0)]
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        if (frequency := index.freq or type(index)(index, freq="infer").freq) is None:
            return steps
        make = pd.date_range if index.dtype.kind == "M" else pd.timedelta_range
        options = {"freq": frequency, "name": index.name, "unit": index.unit}
        return make(last, periods=n_steps + 1, **options)[1:]
    is_period = isinstance(index, pd.PeriodIndex)
    if not is_period and index.dtype.kind not in "iuf":
        return steps
    gaps = np.diff(index.asi8 if is_period else index) if len(index) > 1 else [1]
    if not (gaps[0] > 0 and np.allclose(gaps, gaps[0], atol=0)):
        return steps
    # A period such as "2M" spans several of the units that the gaps count.
    gap = gaps[0] * index.freq.base if is_period else gaps[0]
    return pd.Index([last + k * gap for k in steps], name=index.name)
