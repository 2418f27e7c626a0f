"""The parameters of a linear dynamical system, their M-step and their derivatives.

x[0] = initial_mean + noise
x[t] = transition_matrix x[t-1] + transition_inputs u[t] + transition_offset + noise
y[t] = observation_matrix x[t] + observation_inputs u[t] + observation_offset + noise

Each line is a regression, and has one statistic: the weighted sum of E[z z'], where z
is the line's noise under the current parameters, followed by its regressors.

    name           z                           summed over
    "initial"      [noise, 1]                  first frames
    "transition"   [noise, x[t-1], u[t], 1]    all other frames
    "observation"  [noise, x[t], u[t], 1]      frames that are not wholly missing

Each has shape (n_segments, len(z), len(z)), and its last entry is the count. The noise
of a missing output is hidden, like the state. Moments of the noise, unlike those of the
target, do not cancel when the data lie far from zero.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data import Array, check_parameter
from .._emissions._covariance import floor_matrices
from .._training import Constraints, Statistics

# The coefficients of each regression, in the order of its regressors.
COEFFICIENTS = {
    "observation": ("observation_matrix", "observation_inputs", "observation_offset"),
    "transition": ("transition_matrix", "transition_inputs", "transition_offset"),
    "initial": ("initial_mean",),
}
NAMES = tuple(
    name for part, own in COEFFICIENTS.items() for name in (*own, f"{part}_covariance")
)
# These are zero unless they are given.
OPTIONAL = tuple(name for name in NAMES if name.endswith(("_inputs", "_offset")))
SQUARE = ("transition_matrix", *(f"{part}_covariance" for part in COEFFICIENTS))


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Immutable parameters. Those named in `diagonal` are diagonal matrices."""

    observation_matrix: Array
    observation_inputs: Array
    observation_offset: Array
    observation_covariance: Array
    transition_matrix: Array
    transition_inputs: Array
    transition_offset: Array
    transition_covariance: Array
    initial_mean: Array
    initial_covariance: Array
    diagonal: frozenset[str] = frozenset()

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, Any],
        n_states: int,
        n_outputs: int,
        n_inputs: int = 0,
        diagonal: Collection[str] = (),
    ) -> Self:
        """Validate the arrays. The state's two covariances may be singular."""
        checked = {}
        for name, shape in shapes(n_states, n_outputs, n_inputs).items():
            absent = name in OPTIONAL and name not in arrays
            array = check_parameter(
                np.zeros(shape) if absent else arrays[name], name, shape
            )
            if name in diagonal and (array != np.diag(array.diagonal())).any():
                raise ValueError(f"{name} is named in diagonal, but is not diagonal.")
            is_covariance = name.endswith("_covariance")
            checked[name] = _check_covariance(array, name) if is_covariance else array
        return cls(**checked, diagonal=frozenset(diagonal))

    @property
    def n_states(self) -> int:
        return len(self.initial_mean)

    @property
    def n_outputs(self) -> int:
        return len(self.observation_offset)

    @property
    def n_inputs(self) -> int:
        return self.observation_inputs.shape[1]

    def arrays(self) -> dict[str, Array]:
        """Return the parameters by their public names."""
        return {name: getattr(self, name) for name in NAMES}

    def coefficients(self, part: str) -> Array:
        """Return one regression's coefficients, of shape (n_targets, n_regressors)."""
        return np.column_stack([getattr(self, name) for name in COEFFICIENTS[part]])

    def about_noise(self, part: str, moments: Array) -> Array:
        """Turn moments of [target, regressors] into those of [noise, regressors]."""
        coefficients = self.coefficients(part)
        change = np.eye(moments.shape[-1])
        change[: len(coefficients), len(coefficients) :] = -coefficients
        return change @ moments @ change.T

    def _columns(self, name: str) -> slice:
        """Return where a coefficient's regressors lie among its regression's."""
        if name.endswith("_matrix"):
            return slice(self.n_states)
        return slice(self.n_states, -1) if name.endswith("_inputs") else slice(-1, None)

    def _entries(self, name: str) -> Array:
        """Mark the entries of an array that are parameters of their own."""
        shape = getattr(self, name).shape
        if name in self.diagonal:
            return np.eye(shape[0], dtype=bool)
        every = np.ones(shape, bool)
        return np.triu(every) if name.endswith("_covariance") else every

    def n_parameters(self, frozen: Collection[str]) -> int:
        """Count the entries that training may change."""
        return sum(int(self._entries(n).sum()) for n in NAMES if n not in frozen)

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        """The M-step, from pooled statistics; the floor is that of the outputs.

        A regression whose statistic is absent, or has no weight, stays as it is.
        """
        new: dict[str, Any] = {}
        for part in COEFFICIENTS:
            if part in statistics and statistics[part][0, -1, -1] > 1e-100:
                moments = statistics[part][0]
                new |= self._regress(part, moments / moments[-1, -1], constraints)
        return replace(self, **new)

    def _regress(
        self, part: str, moments: Array, constraints: Constraints
    ) -> dict[str, Array]:
        names, noise = COEFFICIENTS[part], f"{part}_covariance"
        old = getattr(self, noise)
        size = len(old)
        free = np.column_stack(
            [self._entries(name) & (name not in constraints.frozen) for name in names]
        )
        step = _least_squares(moments[size:, size:], moments[:size, size:], old, free)
        moved = self.coefficients(part) + step
        new = {
            name: moved[:, self._columns(name)]
            .reshape(getattr(self, name).shape)
            .copy()
            for name in names
        }
        if noise in constraints.frozen:
            return new
        change = np.hstack([np.eye(size), -step])
        scatter = change @ moments @ change.T
        return new | {noise: self._floored(part, scatter, constraints)}

    def _floored(self, part: str, scatter: Array, constraints: Constraints) -> Array:
        noise = f"{part}_covariance"
        # The state has no units of its own, and the outputs' floor bounds the density.
        floor = 1e-12 * getattr(self, noise).diagonal() + 1e-100
        if part == "observation" and len(constraints.floor):
            floor = constraints.floor
        if noise in self.diagonal:
            return np.diag(np.maximum(scatter.diagonal(), floor))
        return floor_matrices(scatter[None], floor)[0]

    def chart(
        self, trail: Sequence[Self], statistics: Statistics, constraints: Constraints
    ) -> tuple[Array, Callable[[Array], Self]]:
        """Give nearby parameters coordinates about these, for extrapolation.

        Distances are those of the Fisher information with the states known. Covariances
        move by their logarithms, and so stay positive.
        """
        points, moves, logs = [np.zeros((len(trail), 1))], {}, {}
        for part, names in COEFFICIENTS.items():
            noise, moments = f"{part}_covariance", statistics[part][0]
            try:
                root = np.linalg.cholesky(getattr(self, noise))
            except np.linalg.LinAlgError:
                continue
            whitener, size = np.linalg.inv(root), len(root)
            for name in names:
                moves[name] = [getattr(d, name) - getattr(self, name) for d in trail]
            changes = [d.coefficients(part) - self.coefficients(part) for d in trail]
            points.append(whitener @ changes @ square_root(moments[size:, size:]))
            if noise not in constraints.frozen:
                ratios = whitener @ [getattr(d, noise) for d in trail] @ whitener.T
                log = _of_spectrum(lambda v: np.log(np.maximum(v, 1e-12)), ratios)
                logs[part] = root, log
                points.append(log * np.sqrt(moments[-1, -1] / 2))

        def combine(weights: Array) -> Any:
            new: dict[str, Any] = {
                name: getattr(self, name) + np.tensordot(weights, move, 1)
                for name, move in moves.items()
            }
            for part, (root, log) in logs.items():
                # EM is slow to raise a noise that a jump has made too small.
                ratio = _of_spectrum(
                    lambda v: np.exp(v.clip(-2, 2)), np.tensordot(weights, log, 1)
                )
                scatter = root @ ratio @ root.T
                new[f"{part}_covariance"] = self._floored(part, scatter, constraints)
            return replace(self, **new)

        return np.hstack([p.reshape(len(trail), -1) for p in points]), combine

    def gradient(self, statistics: Statistics, name: str, natural: bool) -> Array:
        """Return the derivatives (n_segments, n_labels) by one of the arrays.

        `natural` measures them in units of the noise. An entry off the diagonal of a
        covariance moves with its mirror image.
        """
        part = name.partition("_")[0]
        moments, covariance = statistics[part], getattr(self, f"{part}_covariance")
        size = len(covariance)
        try:
            whitener = np.linalg.inv(np.linalg.cholesky(covariance))
        except np.linalg.LinAlgError:
            raise ValueError(
                f"Derivatives by {name} need a {part}_covariance that is not singular."
            ) from None
        left = whitener if natural else whitener.T @ whitener
        if name.endswith("_covariance"):
            excess = moments[:, :size, :size] - moments[:, -1:, -1:] * covariance
            gradient = left @ excess @ left.T * (1 - np.eye(size) / 2)
        else:
            gradient = left @ moments[:, :size, size:][:, :, self._columns(name)]
        return gradient.reshape(len(moments), -1)[:, self._entries(name).ravel()]

    def gradient_labels(
        self, outputs: list[str], inputs: list[str] | None = None
    ) -> dict[str, list[str]]:
        """Label the derivatives by each array. Empty lists number the features."""
        states = [str(state) for state in range(self.n_states)]
        outputs = outputs or [f"x{index}" for index in range(self.n_outputs)]
        inputs = inputs or [f"u{index}" for index in range(self.n_inputs)]
        labels = {}
        for name in NAMES:
            rows = outputs if name.startswith("observation") else states
            columns = {"matrix": states, "inputs": inputs}.get(name.split("_")[1], rows)
            if len(entries := np.argwhere(self._entries(name))):
                labels[name] = [
                    "_".join(axis[i] for axis, i in zip((rows, columns), entry))
                    for entry in entries
                ]
        return labels


def shapes(n_states: int, n_outputs: int, n_inputs: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of each array."""
    result = {}
    for name in NAMES:
        part, kind = name.split("_")
        size = n_outputs if part == "observation" else n_states
        widths = {"matrix": (n_states,), "inputs": (n_inputs,), "covariance": (size,)}
        result[name] = (size, *widths.get(kind, ()))
    return result


def _unit_diagonal(matrix: Array) -> tuple[Array, Array]:
    """Return a symmetric matrix free of its variables' units, and those units."""
    units = np.sqrt(abs(matrix.diagonal()))
    units[units == 0] = 1.0
    return matrix / units / units[:, None], units


def _of_spectrum(function: Callable[[Array], Array], matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * function(values)[..., None, :] @ vectors.mT


def square_root(covariance: Array) -> Array:
    """Return a matrix whose product with its transpose is the covariance."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        scaled, units = _unit_diagonal(covariance)
        values, vectors = np.linalg.eigh(scaled)
        values[values < 1e-14] = 0.0
        return np.ascontiguousarray(units[:, None] * vectors * np.sqrt(values))


def _check_covariance(matrix: Array, name: str) -> Array:
    scaled = _unit_diagonal(matrix)[0]
    if abs(scaled - scaled.T).max() > 1e-6:
        raise ValueError(f"{name} must be symmetric.")
    strict = name == "observation_covariance"
    try:
        np.linalg.cholesky(matrix if strict else scaled + 1e-10 * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        kind = "definite" if strict else "semi-definite"
        raise ValueError(f"{name} must be positive {kind}.") from None
    return (matrix + matrix.T) / 2


def pseudo_inverse(gram: Array) -> Array:
    """Invert second moments, but for directions that rounding hides."""
    scaled, units = _unit_diagonal(gram)
    return np.linalg.pinv(scaled, 1e-12, hermitian=True) / units / units[:, None]


def _least_squares(gram: Array, cross: Array, covariance: Array, free: Array) -> Array:
    """Return the best change of the free coefficients, given the noise's covariance."""
    step = np.zeros(free.shape)
    if (free != free[0]).any():
        # Rows with different regressors are coupled through the noise.
        precision, (rows, columns) = pseudo_inverse(covariance), np.nonzero(free)
        curvature = precision[np.ix_(rows, rows)] * gram[np.ix_(columns, columns)]
        step[free] = pseudo_inverse(curvature) @ (precision @ cross)[free]
    elif (used := free[0]).any():
        step[:, used] = cross[:, used] @ pseudo_inverse(gram[np.ix_(used, used)])
    return step
