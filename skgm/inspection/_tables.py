"""Tables that print, and show in a notebook."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np


class Tabular:
    """Shows `_columns`, of which the first names the rows, under `_caption`."""

    # The format of the numbers.
    _digits = ".4g"

    def _columns(self) -> dict[str, Any]:
        raise NotImplementedError

    def _caption(self) -> str:
        raise NotImplementedError

    def _cells(self) -> Iterator[tuple[bool, list[str]]]:
        """Yield each column that is not blank, and whether it holds text."""
        for title, values in self._columns().items():
            cells = [
                ("" if np.isnan(v) else f"{v:{self._digits}}")
                if isinstance(v, float)
                else str(v)
                for v in values
            ]
            if any(cells):
                yield isinstance(values[0], str), [title, *cells]

    def __repr__(self) -> str:
        columns = [
            [(c.ljust if is_text else c.rjust)(max(map(len, cells))) for c in cells]
            for is_text, cells in self._cells()
        ]
        rows = ("  ".join(row).rstrip() for row in zip(*columns))
        return "\n".join([self._caption(), "", *rows])

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for k, row in enumerate(zip(*(cells for _, cells in self._cells())))
            for tag in ["td" if k else "th"]
        )
        caption = escape(self._caption()).replace("\n", "<br>")
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table><caption>{caption}</caption>{body}</table>"

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame.

        Returns
        -------
        DataFrame
            The first column is its index.
        """
        import pandas as pd

        columns = self._columns()
        return pd.DataFrame(columns).set_index(next(iter(columns)))
