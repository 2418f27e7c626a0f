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

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from .._data import Array, check_parameter
from .._emissions import Emission
from .._emissions._covariance import floor_matrices
from .._emissions._regression import solve_regression
from .._jit.autoregression import add_past
from .._training import Constraints, Parameter, Statistics
from ._dynamics_identify import hold_origin
from ._observation import Observation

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


class StateSpace(Emission):
    """One system or several. A frame's score depends on the past, so has no table."""

    def score(self, *_: Any) -> Any:
        raise TypeError("This needs a score for each frame and state, and has none.")

    statistics = sample = score  # type: ignore[assignment]

    def own_statistics(self, statistics: Statistics) -> Statistics:
        """Keep the moments of the regressors, and give the noises the model's own."""
        result, arrays = {}, self.arrays()
        for part in COEFFICIENTS:
            result[part] = own = statistics[part].copy()
            size = (noise := arrays[f"{part}_covariance"]).shape[-1]
            own[..., :size, :] = own[..., :size] = 0.0
            own[..., :size, :size] = own[..., -1:, -1:] * noise
        return result


@dataclass(frozen=True, eq=False)
class Dynamics(StateSpace):
    """Immutable parameters. Those named in `diagonal` are diagonal matrices.

    With `diffuse`, a very large `initial_covariance` stands for an infinite one.
    """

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
    diffuse: bool = False

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, Any],
        n_states: int,
        n_outputs: int,
        n_inputs: int = 0,
        diagonal: Collection[str] = (),
        diffuse: bool = False,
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
        return cls(**checked, diagonal=frozenset(diagonal), diffuse=diffuse)

    @property
    def n_states(self) -> int:
        return len(self.initial_mean)

    @property
    def n_outputs(self) -> int:
        return len(self.observation_offset)

    @property
    def width(self) -> int:
        return self.n_outputs + self.n_states

    @property
    def n_inputs(self) -> int:
        return self.observation_inputs.shape[1]

    def arrays(self) -> dict[str, Array]:
        """Return the parameters by their public names."""
        return {name: getattr(self, name) for name in NAMES}

    @cached_property
    def roots(self) -> dict[str, Array]:
        return {part: square_root(self.noise(part)) for part in COEFFICIENTS}

    @cached_property
    def observation(self) -> Observation:
        return Observation(self.observation_matrix, self.observation_covariance)

    def shift(self, part: str, inputs: Array) -> Array:
        """Return what the inputs and the offset add to the states or the outputs."""
        _, slopes, offset = (getattr(self, name) for name in COEFFICIENTS[part])
        if self.n_inputs:
            return inputs @ slopes.T + offset
        return offset[None].repeat(len(inputs), axis=0)  # Short rows broadcast slowly.

    def first_moments(self, means: Array, covariances: Array) -> Array:
        """Return the "initial" statistic of each first state."""
        joint = np.ones((len(means), self.n_states + 1))
        joint[:, :-1] = means - self.initial_mean
        moments = joint[:, :, None] * joint[:, None]
        moments[:, :-1, :-1] += covariances
        return moments

    def coefficients(self, part: str) -> Array:
        """Return one regression's coefficients, of shape (n_targets, n_regressors)."""
        return self._coefficients[part]

    @cached_property
    def _coefficients(self) -> dict[str, Array]:
        return {
            part: np.column_stack([getattr(self, name) for name in names])
            for part, names in COEFFICIENTS.items()
        }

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

    def named(self, part: str, coefficients: Array) -> dict[str, Array]:
        """Take one regression's coefficients apart into their arrays."""
        return {
            name: coefficients[:, self._columns(name)]
            .reshape(getattr(self, name).shape)
            .copy()
            for name in COEFFICIENTS[part]
        }

    def noise(self, part: str) -> Array:
        return getattr(self, f"{part}_covariance")

    def noisy(self, part: str) -> Array:
        """Mark a regression's targets that have noise. Training holds all the rest."""
        return self.noise(part).diagonal() > 0

    def entries(self, name: str) -> Array:
        """Mark the entries of an array that are parameters of their own."""
        marks = np.ones(getattr(self, name).shape, bool)
        noisy = self.noisy(name.partition("_")[0])
        marks[~noisy] = False
        if name in self.diagonal:
            return np.diag(noisy)
        return np.triu(marks & noisy) if name.endswith("_covariance") else marks

    def free(self, part: str, frozen: Collection[str]) -> Array:
        """Mark those of a regression's coefficients that training may change."""
        return np.column_stack(
            [self.entries(name) & (name not in frozen) for name in COEFFICIENTS[part]]
        )

    def update(self, statistics: Statistics, constraints: Constraints) -> Dynamics:
        new = self.regressed(statistics, constraints)
        return hold_origin([self], [new], constraints)[0]

    def regressed(self, statistics: Statistics, constraints: Constraints) -> Self:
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
        name, noise, noisy = f"{part}_covariance", self.noise(part), self.noisy(part)
        if not noisy.any():
            return {}
        size, live = len(noise), np.ix_(noisy, noisy)
        free = self.free(part, constraints.frozen)
        step = np.zeros(free.shape)
        if (used := free[noisy]).any():
            # Only rows with different regressors are coupled through the noise.
            root = inverse_root(noise[live]) if (used != used[0]).any() else None
            step[noisy] = solve_regression(
                moments[None, size:, size:],
                moments[None, :size, size:][:, noisy],
                used[None],
                None if root is None else (root @ root.T)[None],
            )[0]
        new = self.named(part, self.coefficients(part) + step)
        if name in constraints.frozen:
            return new
        change = np.hstack([np.eye(size), -step])[noisy]
        scatter = change @ moments @ change.T
        # The state has no units of its own, and the outputs' floor bounds the density.
        floor = 1e-12 * noise.diagonal()[noisy] + 1e-100
        if part == "observation" and len(constraints.floor):
            floor = constraints.floor
        new[name] = np.zeros_like(noise)
        if name in self.diagonal:
            new[name][live] = np.diag(np.maximum(scatter.diagonal(), floor))
        else:
            new[name][live] = floor_matrices(scatter[None], floor)[0]
        return new

    def slopes(
        self, part: str, moments: Array, natural: bool = False
    ) -> tuple[Array, Array]:
        """Return each segment's derivatives by a regression's coefficients and noise.

        `natural` measures them in units of the noise.
        """
        noise, live = self.noise(part), np.ix_(*[self.noisy(part)] * 2)
        size, whitener = len(noise), np.zeros_like(noise)
        try:
            whitener[live] = np.linalg.inv(np.linalg.cholesky(noise[live]))
        except np.linalg.LinAlgError:
            raise ValueError(
                f"These derivatives need a {part}_covariance that is not singular."
            ) from None
        left = whitener if natural else whitener.T @ whitener
        excess = moments[:, :size, :size] - moments[:, -1:, -1:] * noise
        return left @ moments[:, :size, size:], left @ excess @ left.T / 2

    def _gradient(self, name: str, statistics: Statistics, natural: bool) -> Array:
        part = name.partition("_")[0]
        by_coefficients, by_noise = self.slopes(part, statistics[part], natural)
        if name.endswith("_covariance"):
            # An entry off the diagonal moves with its mirror image.
            gradient = by_noise * (2 - np.eye(by_noise.shape[1]))
        else:
            gradient = by_coefficients[:, :, self._columns(name)]
        return gradient.reshape(len(gradient), -1)[:, self.entries(name).ravel()]

    def _labels(
        self, name: str, inputs: Sequence[int], features: list[str]
    ) -> list[str]:
        features = features or [f"x{k}" for k in range(self.n_outputs + self.n_inputs)]
        states = [str(state) for state in range(self.n_states)]
        outputs = [own for k, own in enumerate(features) if k not in inputs]
        rows = outputs if name.startswith("observation") else states
        axes = {"matrix": states, "inputs": [features[k] for k in inputs]}
        columns = axes.get(name.split("_")[1], rows)
        return [
            "_".join(axis[i] for axis, i in zip((rows, columns), entry))
            for entry in np.argwhere(self.entries(name))
        ]

    def described(self, inputs: Sequence[int] = ()) -> list[Parameter]:
        """Describe every array. `inputs` are their places among the features."""
        return [
            Parameter(
                name,
                value,
                partial(self._gradient, name),
                "covariance" if name.endswith("_covariance") else "entries",
                entries=np.flatnonzero(self.entries(name)),
                labels=partial(self._labels, name, inputs),
                is_transition=name.startswith("transition"),
            )
            for name, value in self.arrays().items()
        ]


def draw(
    systems: Sequence[Dynamics],
    regimes: Array,
    times: Array,
    inputs: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Draw outputs and states. Each frame has a system, a time and a row of inputs."""
    states = rng.standard_normal((len(times), systems[0].n_states))
    outputs = rng.standard_normal((len(times), systems[0].n_outputs))
    for k, system in enumerate(systems):
        first, later = (regimes == k) & (times == 0), (regimes == k) & (times > 0)
        states[first] = states[first] @ system.roots["initial"].T + system.initial_mean
        states[later] = states[later] @ system.roots["transition"].T
        states[later] += system.shift("transition", inputs[later])
    matrices = np.array([system.transition_matrix for system in systems], order="C")
    add_past(states, times, regimes, matrices, np.ones(1, np.int64))
    check_growth(states)
    for k, system in enumerate(systems):
        own = regimes == k
        noise = outputs[own] @ system.roots["observation"].T
        noise += system.shift("observation", inputs[own])
        outputs[own] = noise + states[own] @ system.observation_matrix.T
    return outputs, states


def check_growth(*arrays: Array) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError(
            "The state overflows: transition_matrix makes it grow, and no observed "
            "output holds it back."
        )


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


def inverse_root(gram: Array) -> Array:
    """Return a matrix whose product with its transpose is the pseudo-inverse."""
    scaled, units = _unit_diagonal(gram)
    values, vectors = np.linalg.eigh(scaled)
    roots = np.sqrt(np.where(values > 1e-12 * values[-1], values, np.inf))
    return vectors / roots / units[:, None]
