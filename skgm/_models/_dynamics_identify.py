"""Changes of the state that no data can show, and that training therefore avoids."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import qr

from .._data import Array
from .._training import Constraints

if TYPE_CHECKING:
    from ._dynamics import Dynamics


def _free_shifts(systems: Sequence[Dynamics], frozen: Collection[str]) -> Array:
    """Return, as columns, the shifts of the state that free parameters can absorb.

    Only a frozen observation matrix gives the state an origin worth keeping.
    """
    n = systems[0].n_states
    is_pinned = "initial_mean" in frozen and not systems[0].diffuse
    if is_pinned or "observation_matrix" not in frozen:
        return np.empty((n, 0))
    held = [rows for name, rows in _shift_effects(systems).items() if name in frozen]
    return _null_space(np.vstack([np.zeros(n), *held]))


def unidentified(
    systems: Sequence[Dynamics], frozen: Collection[str]
) -> dict[str, Array]:
    """Mark, system by system, entries of the offsets that a shift can stand in for."""
    basis, marks = _free_shifts(systems, frozen), {}
    for name, effects in _shift_effects(systems).items():
        if basis.size and name not in frozen:
            rows = _product(effects, basis)
            rest = _null_space(rows)
            pivots = qr(rows.T, pivoting=True)[2][: len(rest) - rest.shape[1]]
            marks[name] = np.isin(np.arange(len(rows)), pivots).reshape(
                len(systems), -1
            )
            basis = basis @ rest
    return marks


def hold_origin(
    old: Sequence[Dynamics], new: Sequence[Dynamics], constraints: Constraints
) -> list[Dynamics]:
    """Shift the new systems' state so that their offsets stay nearest the old ones."""
    basis = _free_shifts(new, constraints.frozen)
    if not basis.size:
        return list(new)
    shift, effects = np.zeros(len(basis)), _shift_effects(new)
    learnt = [name for name in effects if name not in constraints.frozen]
    for name in learnt:
        moves = [getattr(b, name) - getattr(a, name) for a, b in zip(old, new)]
        units = np.ones(len(effects[name]))
        if name == "observation_offset":
            units = np.tile(np.sqrt(constraints.floor), len(new))
        rows = _product(effects[name] / units[:, None], basis)
        rest = (np.concatenate(moves) + effects[name] @ shift) / units
        shift -= basis @ np.linalg.lstsq(rows, rest)[0]
        if not (basis := basis @ _null_space(rows)).size:
            break

    def shifted(system: Dynamics) -> Dynamics:
        own = _shift_effects([system])
        arrays: Any = {k: getattr(system, k) + own[k] @ shift for k in learnt}
        if not system.diffuse:
            arrays["initial_mean"] = system.initial_mean + shift
        return replace(system, **arrays)

    return [shifted(system) for system in new]


def _shift_effects(systems: Sequence[Dynamics]) -> dict[str, Array]:
    """Return the matrices that map a shift of the state to those of the offsets."""
    leaks = np.vstack([np.eye(s.n_states) - s.transition_matrix for s in systems])
    return {
        "observation_offset": -np.vstack([s.observation_matrix for s in systems]),
        "transition_offset": np.where(abs(leaks) > 1e-12, leaks, 0.0),
    }


def _product(rows: Array, basis: Array) -> Array:
    """Multiply by orthonormal columns, with zeros in place of rounding."""
    product = rows @ basis
    return product * (abs(product) > 1e-12 * abs(rows).max(axis=1, keepdims=True))


def _null_space(rows: Array) -> Array:
    sizes = abs(rows).max(axis=1, keepdims=True)
    scaled = rows / np.where(sizes > 0, sizes, 1)
    _, values, right = np.linalg.svd(scaled, len(rows) < rows.shape[1])
    return right[np.count_nonzero(values > 1e-10 * values[:1]) :].T


def _free_basis_changes(system: Dynamics, frozen: Collection[str]) -> Array:
    """Return the E, stacked, for which the state x + E x keeps what training holds."""
    n = system.n_states
    changes = np.eye(n * n).reshape(-1, n, n)
    for name, array in system.arrays().items():
        held = ~system.entries(name) | (name in frozen)
        if name == "transition_covariance":
            held = np.triu(held)
        if not (held.any() and array.any() and len(changes)):
            continue
        if name == "observation_matrix":
            moves = array @ changes
        elif name == "transition_matrix":
            moves = changes @ array - array @ changes
        elif name == "transition_covariance":
            moves = changes @ array + array @ changes.mT
        elif name.startswith("transition"):
            moves = changes @ array
        else:
            continue
        rows = moves[:, held].T
        rows = rows * (abs(rows) > 1e-13 * abs(array).max())
        changes = np.tensordot(_null_space(rows).T, changes, 1)
    return changes


def basis_slopes(system: Dynamics, constraints: Constraints) -> dict[str, Array]:
    """Return the derivatives of what fixes the state's basis, by two regressions.

    A held `initial_covariance` is wide only in the basis that it was set in. In another
    it shrinks to a point, which makes the first frames as likely as one pleases. So
    steps must leave alone how those frames see the state: the observability matrix.
    """
    if "initial_covariance" not in constraints.frozen:
        return {}
    changes = _free_basis_changes(system, constraints.frozen)
    if not len(changes):
        return {}
    units, n = np.sqrt(constraints.floor)[:, None], system.n_states
    views = [system.observation_matrix / units]
    for _ in range(n - 1):
        views.append(views[-1] @ system.transition_matrix)
    duals = np.split(np.linalg.pinv(np.vstack(views)).T, n)
    by_view, by_transition = duals[-1] @ changes, np.zeros_like(changes)
    for view, dual in zip(views[-2::-1], duals[-2::-1]):
        by_transition += view.T @ by_view
        by_view = dual @ changes + by_view @ system.transition_matrix.T
    others = (0, 0), (0, 0), (0, system.n_inputs + 1)
    return {
        "observation": np.pad(by_view / units, others),
        "transition": np.pad(by_transition, others),
    }
