"""HTK's text model files, as skgm's HMMs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._base import Engine
from .._chains import allowed_transitions
from .._data import Array, check_real
from .._data._files import FilePath, quote, write_lines
from .._emissions import Mixture
from ..sequence import GMMHMM, GaussianHMM
from ._htk_features import kind_code, kind_name
from ._htk_parser import Definition, Parser

# Each model gets its own copy of what it shares: 4 GB at this many numbers.
_MAX_NUMBERS = 500_000_000


def read_htk_models(
    path: FilePath, *more_paths: FilePath, encoding: str = "utf-8"
) -> dict[str, GaussianHMM | GMMHMM]:
    """Read HTK's text model files (MMFs, prototypes or single definitions).

    Parameters
    ----------
    path, *more_paths : str or path-like
        Read in order, as HTK's -H options are, so files of macros come first. A name
        that ends in .gz or .xz is decompressed.
    encoding : str, default="utf-8"

    Returns
    -------
    dict of str to GaussianHMM or GMMHMM
        Fitted models with end="last", which hold the emitting states only. A state
        with fewer Gaussians than the others is padded with weights of 0. Each model
        has two more attributes. `skipprob_` is the probability of going straight from
        entry to exit; the model's scores are given that this does not happen. `htk_`
        holds the parameter "kind", and the macro names of "states" and "transitions".

    Notes
    -----
    Each model gets a copy of the macros that it uses, and trains alone. Writing shares
    states and transitions again where they are still equal; other ties and unused
    macros are not written. States with fewer Gaussians are padded with weights of 0. A
    tee becomes `skipprob_`, and scores are given that the model is not skipped; add
    ``log(1 - skipprob_)`` for HTK's. `<InvCovar>` in any state gives full covariances.
    Probabilities that sum to within 0.01 of 1 are scaled, and `<GConst>` is computed
    anew. A set may hold 500 million numbers once macros are expanded.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skgm.io import read_htk_models
    >>> text = '''~h "a" <BeginHMM> <NumStates> 3 <State> 2 <Mean> 1 0 <Variance> 1 1
    ... <TransP> 3  0 1 0  0 0.75 0.25  0 0 0 <EndHMM>'''
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "hmmdefs").write_text(text)
    ...     read_htk_models(f"{folder}/hmmdefs")["a"].endprob_
    array([0.25])
    """
    parser = Parser(encoding)
    for each in (path, *more_paths):
        parser.parse(each)
    files = ", ".join(os.fspath(each) for each in (path, *more_paths))
    if not parser.models:
        raise ValueError(f"{files}: there are macros, but no model (<BEGINHMM>).")
    n_numbers = 0
    for definition in parser.models.values():
        n_mix, shape = _layout(definition)
        size = len(definition.states)
        n_numbers += size * (size + n_mix * (shape[0] + int(np.prod(shape))))
        if n_numbers > _MAX_NUMBERS:
            raise ValueError(
                f"{files}: with macros expanded, the models pass the limit of "
                f"{_MAX_NUMBERS:,} numbers."
            )
    models = {}
    for name, definition in parser.models.items():
        try:
            models[name] = _estimator(definition, parser.options.get("parameter kind"))
        except ValueError as error:
            raise ValueError(f"{files}, model {name!r}: {error}") from error
    return models


def _layout(definition: Definition) -> tuple[int, tuple[int, ...]]:
    """Return the number of Gaussians, and the shape of a covariance, that fit all."""
    states = {id(state): state.gaussians for state in definition.states}.values()
    shapes = (covariance.shape for state in states for _, covariance in state)
    return max(map(len, states)), max(shapes, key=len)


def _estimator(definition: Definition, kind: str | None) -> Any:
    n_mix, shape = _layout(definition)
    size, matrix = len(definition.states), definition.transitions.matrix
    weights = np.zeros((size, n_mix))
    means = np.empty((size, n_mix, shape[0]))
    covariances = np.empty((size, n_mix, *shape))
    for i, state in enumerate(definition.states):
        weights[i, : len(state.weights)] = state.weights
        for j in range(n_mix):
            means[i, j], spread = state.gaussians[j % len(state.gaussians)]
            covariances[i, j] = spread if spread.shape == shape else np.diag(spread)
    common: dict[str, Any] = {
        "covariance_type": "diag" if len(shape) == 1 else "full",
        "startprob": matrix[0, 1:-1] / matrix[0, 1:-1].sum(),
        "transmat": matrix[1:-1, 1:-1].copy(),
        "endprob": matrix[1:-1, -1].copy(),
    }
    model: Any = (
        GaussianHMM.from_params(
            means=means[:, 0], covariances=covariances[:, 0], **common
        )
        if n_mix == 1
        else GMMHMM.from_params(
            weights=weights, means=means, covariances=covariances, **common
        )
    )
    # So that a clone is trained with the same transitions allowed.
    model.topology = mask = model.transmat_ > 0
    for name in ("ergodic", "bakis", "left-right"):
        if (allowed_transitions(name, size) == mask).all():
            model.topology = name
    model.skipprob_ = float(matrix[0, -1])
    model.htk_ = {
        "kind": kind,
        "states": [state.macro for state in definition.states],
        "transitions": definition.transitions.macro,
    }
    return model


def write_htk_models(
    path: FilePath, models: Mapping[str, Any], *, kind: str | None = None
) -> None:
    """Write HMMs as one HTK text model file.

    States and transitions that were read from a shared macro are shared again, if they
    are still equal. Gaussians of weight 0 are left out.

    Parameters
    ----------
    path : str or path-like
        A name that ends in .gz or .xz is compressed. A failure leaves any old file.
    models : dict of str to GaussianHMM or GMMHMM
        Fitted, with end="last". Unless all have "diag" or "spherical" covariances,
        all are written with full matrices.
    kind : str, default=None
        HTK's parameter kind. None means the one the models were read with, or "USER".

    Examples
    --------
    >>> import tempfile
    >>> from skgm.io import read_htk_models, write_htk_models
    >>> from skgm.sequence import GaussianHMM
    >>> model = GaussianHMM.from_params(
    ...     startprob=[1], transmat=[[0.9]], means=[[2]], covariances=[[1]], end="last"
    ... )
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_htk_models(f"{folder}/hmmdefs", {"a": model})
    ...     read_htk_models(f"{folder}/hmmdefs")["a"].means_
    array([[2.]])
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError("models must be a dict of names to at least one HMM.")
    for name, model in models.items():
        if not isinstance(model, GaussianHMM | GMMHMM):
            raise TypeError(
                f"{name!r} is a {type(model).__name__}, not a GaussianHMM or GMMHMM."
            )
        if model.end != "last":
            raise ValueError(
                f"{name!r} has no exit, which HTK needs. Fit it with end='last'."
            )
        Engine(model).model()
    sizes = {model.n_features_in_ for model in models.values()}
    if len(sizes) > 1:
        raise ValueError(f"The models differ in their features: {sorted(sizes)}.")
    if kind is None:
        kinds = {k for model in models.values() if (k := _origin(model).get("kind"))}
        if len(kinds) > 1:
            raise ValueError(f"The models differ in kind: {sorted(kinds)}. Pass kind.")
        kind = kinds.pop() if kinds else "USER"
    # Compression and checksums describe a feature file, not the frames in it.
    kind = kind_name(kind_code(kind)).replace("_C", "").replace("_K", "")
    write_lines(path, _file(models, sizes.pop(), kind))


def _origin(model: Any) -> dict[str, Any]:
    return getattr(model, "htk_", {})


def _is_diagonal(model: Any) -> bool:
    return model.covariance_type in ("diag", "spherical")


def _file(models: Mapping[str, Any], n_features: int, kind: str) -> Iterator[str]:
    # HTK takes one kind of covariance for a whole set.
    diagonal = all(map(_is_diagonal, models.values()))
    structure = "DIAGC" if diagonal else "FULLC"
    yield f"~o\n<STREAMINFO> 1 {n_features}"
    yield f"<VECSIZE> {n_features}<NULLD><{kind}><{structure}>"
    macros: dict[str, str] = {}
    for name, model in models.items():
        origin, states = _origin(model), list(_states(model, diagonal))
        names = dict(enumerate(origin.get("states", ())))
        parts = [
            (f"<STATE> {i + 2}\n", "~s", names.get(i), body)
            for i, body in enumerate(states)
        ]
        parts.append(("", "~t", origin.get("transitions"), _transitions(model)))
        lines = [f"~h {quote(name, always=True)}", "<BEGINHMM>"]
        lines.append(f"<NUMSTATES> {len(states) + 2}")
        for heading, symbol, macro, body in parts:
            if macro is not None:
                reference = f"{symbol} {quote(macro, always=True)}"
                if reference not in macros:
                    macros[reference] = body
                    yield f"{reference}\n{body}"
                if macros[reference] == body:
                    body = reference
            lines.append(heading + body)
        yield from (*lines, "<ENDHMM>")


def _block(tag: str, rows: Any) -> str:
    """Spell each number in full, so that it reads back the same."""
    lines = (" " + " ".join(map(repr, row.tolist())) for row in rows)
    return "\n".join([f"<{tag}> {len(rows[0])}", *lines])


def _states(model: Any, diagonal: bool) -> Iterator[str]:
    gaussians = Engine(model).model().emission
    weights: Array = np.ones((model.n_states, 1))
    if isinstance(gaussians, Mixture):
        weights, gaussians = gaussians.weights, gaussians.components
    covariance, is_diagonal = gaussians.covariance, _is_diagonal(model)
    spreads = covariance.variances if is_diagonal else covariance.precisions
    for state, row in enumerate(weights):
        kept = np.flatnonzero(row)
        lines = [f"<NUMMIXES> {len(kept)}"] if len(kept) > 1 else []
        for number, mix in enumerate(kept, 1):
            if len(kept) > 1:
                lines.append(f"<MIXTURE> {number} {float(row[mix])!r}")
            index = state * len(row) + mix
            lines.append(_block("MEAN", [gaussians.means[index]]))
            spread = spreads[index % len(spreads)]
            if is_diagonal and not diagonal:
                spread = np.diag(1 / spread)
            if diagonal:
                lines.append(_block("VARIANCE", [spread]))
            else:
                lines.append(_block("INVCOVAR", [r[i:] for i, r in enumerate(spread)]))
        yield "\n".join(lines)


def _transitions(model: Any) -> str:
    skip = check_real(getattr(model, "skipprob_", 0.0), "skipprob_", maximum=1 - 1e-12)
    matrix = np.zeros((model.n_states + 2, model.n_states + 2))
    matrix[0, 1:] = [*np.multiply(model.startprob_, 1 - skip), skip]
    matrix[1:-1, 1:] = np.column_stack([model.transmat_, model.endprob_])
    return _block("TRANSP", matrix)
