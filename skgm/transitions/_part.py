"""What an HMM asks of a chain's settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from .._base import BasePart
from .._chains import Chain, allowed_transitions, check_irreducible, is_left_right
from .._data import Array, Sequences
from .._training import Constraints, Inputs


class TransitionsPart(BasePart):
    """Checks its arrays, and makes the engine's `Chain`.

    `columns_` has the positions of what `input_columns` names, and also of the modelled
    columns as "outputs". The arrays passed to it hold "input_mean" and "input_scale",
    with an entry for every column of X.
    """

    topology_: Any
    end_: str
    start_: str
    columns_: dict[str, Array]

    # Whether a sequence can end by leaving the last state.
    has_exits: ClassVar[bool] = False
    # Whether it has one table of transitions, to which priors add counts.
    takes_priors: ClassVar[bool] = False
    takes_stickiness: ClassVar[bool] = True

    @property
    def input_columns(self) -> dict[str, Any]:
        """Name the columns of X that it reads, by the setting that holds them."""
        return {}

    def allowed(self) -> Array:
        """Return the mask of the transitions."""
        return allowed_transitions(self.topology_, self.n_states_)

    def is_ordered(self, chain: Any) -> bool:
        """Tell whether a chain from `build_flat` moves on, and never back."""
        return is_left_right(chain.rates() > 0)

    def is_symmetric(self) -> bool:
        """Tell whether no setting distinguishes one state from another."""
        return self.end_ == "any" and bool(self.allowed().all())

    def check_frames(self, data: Sequences, labels: list[Any]) -> None:
        """Refuse inputs that it cannot use. `labels` name the columns of X."""

    def inputs_of(self, setting: str, arrays: Mapping[str, Any]) -> Inputs:
        columns = self.columns_[setting]
        return Inputs(
            columns, *(arrays[k][columns] for k in ("input_mean", "input_scale"))
        )

    def build_free(self, arrays: Mapping[str, Any]) -> Chain:
        """Validate the arrays, and make the chain that starts by "startprob"."""
        raise NotImplementedError

    def build(self, arrays: Mapping[str, Any]) -> Any:
        chain = self.build_free(arrays)
        return chain if self.start_ == "free" else self.settle(chain)

    def settle(self, chain: Any) -> Chain:
        """Return the chain that starts in its stationary distribution."""
        check_irreducible(chain.rates() > 0)
        return chain.settled()

    def build_flat(self, data: Sequences, given: Mapping[str, Any]) -> Any:
        """Return the chain, with a free start, on which to look for the states."""
        raise NotImplementedError

    def finish(
        self,
        model: Any,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
    ) -> tuple[Any, dict[str, Any]]:
        """Return the model found, and any starting arrays that replace its chain's."""
        return model, {}

    def complete(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """Fill in what the arguments of `from_params` leave to be understood."""
        return arrays
