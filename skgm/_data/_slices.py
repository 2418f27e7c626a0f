"""Sequences that are runs of rows of one pandas object."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ._arrays import Array
from ._tables import as_array

# On a copy, these would seem to work and change nothing.
_IN_PLACE = "fill", "flat", "partition", "put", "resize", "sort"


class Slices(NDArrayOperatorsMixin):
    """A 1-D object array of DataFrames or Series, each made when it is first read.

    Making one takes pandas many times as long as a model takes to score a short
    sequence, so estimators read the rows directly. `numpy.asarray` gives a real array.

    Parameters
    ----------
    rows : DataFrame or Series
    bounds : ndarray of shape (n_sequences, 2)
        Where each sequence starts and stops.
    made : object ndarray of shape (n_sequences,), default=None
        A list for each sequence, which holds it once made. Selections share these, so
        an edit of a sequence shows in all.
    """

    ndim, dtype = 1, np.dtype(object)

    def __init__(self, rows: Any, bounds: Array, made: Array | None = None) -> None:
        if made is None:
            made = np.fromiter(([] for _ in range(len(bounds))), object, len(bounds))
        self._rows, self._bounds, self._made = rows, bounds, made

    def __len__(self) -> int:
        return len(self._bounds)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __getitem__(self, key: Any) -> Any:
        made = self._made[key]
        if isinstance(made, np.ndarray):
            if made.ndim != 1:
                return np.asarray(self)[key]
            return Slices(self._rows, self._bounds[np.arange(len(self))[key]], made)
        if not made:
            made.append(self._rows.iloc[slice(*self._bounds[key])])
        return made[0]

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, int | np.integer):
            self._made[key] = [value]
            return
        items = np.asarray(self)
        items[key] = value
        for index in np.arange(len(self))[key].ravel():
            self._made[index] = [items[index]]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.fromiter(self, object, len(self)).astype(dtype or object, copy=False)

    def __array_ufunc__(self, ufunc: Any, method: Any, *args: Any, **kw: Any) -> Any:
        def real(values: Any) -> tuple[Any, ...]:
            return tuple(np.asarray(x) if isinstance(x, Slices) else x for x in values)

        out = {"out": real(kw["out"])} if "out" in kw else {}
        result = getattr(ufunc, method)(*real(args), **kw | out)
        for target, values in zip(kw.get("out", ()), out.get("out", ())):
            if isinstance(target, Slices):
                target[:] = values
        return result

    def __copy__(self) -> Slices:
        return Slices(self._rows, self._bounds, self._made.copy())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in _IN_PLACE or not hasattr(np.ndarray, name):
            raise AttributeError(
                f"These sequences have no attribute {name!r}. numpy.asarray makes them "
                "an ordinary array."
            )
        return getattr(np.asarray(self), name)

    def __repr__(self) -> str:
        return f"<{len(self)} sequences from a {type(self._rows).__name__}>"

    def unlabelled(self, numbers: bool) -> list[Any]:
        """List the sequences, with arrays for all but the first of those not yet made.

        If `numbers` are wanted and there are none, all are made, for the error's sake.
        """
        cells = as_array(self._rows)
        if numbers and cells.dtype.kind not in "fiub":
            return list(self)
        runs, items = zip(self._made, *self._bounds.T.tolist()), []
        source = self._rows.iloc
        for made, start, stop in runs:
            items.append(made[0] if made else source[start:stop])
            source = source if made else cells
        return items


def unlabelled(items: Any, *, numbers: bool) -> list[Any]:
    """Return a list of sequences in the form that is quickest to pack."""
    return items.unlabelled(numbers) if isinstance(items, Slices) else items
