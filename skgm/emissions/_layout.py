"""The emissions of one model, each bound to its columns of X."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data import Array, Sequences, refuse_frames
from .._emissions import Emission, Part, Streams, column_constraints
from .._training import Constraints


class Member(NamedTuple):
    """An emission with its place. A lone one has the name "".

    `columns` are those of the packed frames that it sees, of which `outputs` are first
    and `inputs` last.
    """

    name: Any
    part: Any
    columns: Array
    outputs: Array
    inputs: Array
    weight: float = 1.0

    def public(self, name: str) -> str:
        return name if self.name == "" else f"{self.name}_{name}"

    def own(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of a model's arrays that are its own, or describe its inputs."""
        names = self.part.array_names()
        found = {k: arrays[self.public(k)] for k in names if self.public(k) in arrays}
        for name in ("input_mean", "input_scale") if "input_mean" in arrays else ():
            found[name] = arrays[name][self.inputs]
        return found

    def whole(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """Undo `own`."""
        return {
            self.public(k): arrays[k] for k in self.part.array_names() if k in arrays
        }

    def build(self, arrays: Mapping[str, Any]) -> Emission:
        try:
            return self.part.build(arrays)
        except ValueError as error:
            if self.name == "":
                raise
            raise ValueError(f"In stream {self.name!r}: {error}") from error

    def describe(self, subset: Sequences) -> list[Any]:
        found = self.part.describe(
            replace(subset, values=subset.frames[:, self.columns])
        )
        return [(x, tuple(map(self.public, held))) for x, held in found]


class Members:
    """Does for several emissions what each does for itself. `width` is a frame's."""

    def __init__(self, members: Sequence[Member], width: int) -> None:
        self.members, lone = members, members[0]
        self.is_plain = lone.name == "" and len(lone.columns) == width
        self.is_plain &= not len(lone.inputs) or bool(
            (np.diff(lone.columns) == 1).all()
        )

    def array_names(self) -> tuple[str, ...]:
        return tuple(m.public(k) for m in self.members for k in m.part.array_names())

    def aliases(self) -> dict[str, str]:
        """Map the name of an array that only one emission has to its full name."""
        pairs = [(k, m.public(k)) for m in self.members for k in m.part.array_names()]
        short = [name for name, _ in pairs]
        return {name: full for name, full in pairs if short.count(name) == 1}

    def name_groups(self) -> dict[str, tuple[str, ...]]:
        """An emission's name stands for all its arrays."""
        groups: dict[str, Any] = {
            name: (full,) for name, full in self.aliases().items()
        }
        for member in self.members:
            own = member.part.name_groups().items()
            groups |= {member.public(k): tuple(map(member.public, v)) for k, v in own}
            if member.name != "":
                groups[member.name] = tuple(
                    map(member.public, member.part.array_names())
                )
        return groups

    def state_axes(self) -> dict[str, tuple[int, ...]]:
        return {
            k: v for m in self.members for k, v in m.whole(m.part.state_axes()).items()
        }

    def check_frozen(self, frozen: frozenset[str]) -> None:
        for member in self.members:
            names = member.part.array_names()
            member.part.check_frozen(
                frozenset(k for k in names if member.public(k) in frozen)
            )

    def check_frames(self, data: Sequences, labels: list[Any]) -> None:
        for member in self.members:
            for is_bad, reason in member.part.faults():
                refuse_frames(data, member.outputs, is_bad, reason, labels)

    def complete(self, given: Mapping[str, Any]) -> dict[str, Any]:
        result = dict(given)
        for member in self.members:
            names = member.part.array_names()
            own = {
                k: given[member.public(k)] for k in names if member.public(k) in given
            }
            result |= member.whole(member.part.complete(own))
        return result

    @property
    def continuous(self) -> Array:
        """The columns of the emissions that have variances, with their lags."""
        own = (
            m.columns[: len(m.columns) - len(m.inputs)]
            for m in self.members
            if m.part.has_variances
        )
        return np.concatenate([np.empty(0, int), *own])

    @property
    def n_mix(self) -> Any:
        """The sizes of the mixtures, as `mix_up` takes them."""
        sizes = {member.name: member.part.n_gaussians for member in self.members}
        return sizes[""] if self.is_plain else sizes

    def join(self, make: Callable[[Member], Emission]) -> Emission:
        if self.is_plain:
            return make(self.members[0])
        return Streams(
            [
                Part(m.name, m.columns, m.weight, make(m), len(m.outputs))
                for m in self.members
            ]
        )

    def build(self, arrays: Mapping[str, Any]) -> Emission:
        return self.join(lambda member: member.build(member.own(arrays)))

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> tuple[Emission, set[str]]:
        """Return an emission whose states are alike, but where `given` locates them.

        The names of the arrays that it took from `given` come with it.
        """
        taken: set[str] = set()

        def make(member: Member) -> Emission:
            own = member.own(given)
            narrow = column_constraints(constraints, member.columns)
            flat = member.part.build_flat(replace(narrow, frozen=frozenset()), own, rng)
            if not own.keys() & member.part.locating_names():
                return flat
            taken.update(member.whole(own))
            return member.build(flat.arrays() | own)

        return self.join(make), taken

    def describe(self, subset: Sequences) -> list[Any]:
        """Put the emissions' features side by side, as `Search` takes them."""
        each = [m.describe(subset) for m in self.members if m.weight]
        each = each or [self.members[0].describe(subset)]
        turns = (
            zip(*(own[k % len(own)] for own in each))
            for k in range(max(map(len, each)))
        )
        return [(np.hstack(tables), sum(held, ())) for tables, held in turns]
