"""Nested parameters for an estimator made of named ones."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator


class NamedMembers(BaseEstimator):
    """Has the parameter `estimators`, a list of (name, estimator)."""

    estimators: Any

    def _members(self) -> dict[str, Any]:
        """Return the members by name, or none if `estimators` is malformed."""
        try:
            return {name: m for name, m in self.estimators if hasattr(m, "get_params")}
        except (TypeError, ValueError):
            return {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, with each member and its own if `deep`."""
        params = super().get_params(deep=False)
        for name, member in self._members().items() if deep else ():
            params[name] = member
            params |= {f"{name}__{k}": v for k, v in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters; a member's name replaces that member."""
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & self._members().keys():
            self.estimators = [(n, params.pop(n, m)) for n, m in self.estimators]
        return super().set_params(**params)

    def _named_members(self, kind: str) -> dict[str, Any]:
        """Return the members by name, once the list and the names are checked."""
        members = self._members()
        if not members or len(members) != len(self.estimators):
            raise ValueError(
                f"estimators must be a list of (name, {kind}) with distinct names."
            )
        for name in members:
            if (
                not isinstance(name, str)
                or "__" in name
                or name in self.get_params(False)
            ):
                raise ValueError(f"estimators cannot use the name {name!r}.")
        return members


class NamedParts:
    """One parameter holds named parts, whose settings are `parameter__name__key`."""

    _parts_parameter: ClassVar[str]

    def _named_parts(self) -> dict[str, Any]:
        """Return the parts by name, or none if the parameter is malformed."""
        raise NotImplementedError

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters; with `deep`, those of each stream or node too."""
        params = super().get_params(deep)  # type: ignore[misc]
        for name, part in self._named_parts().items() if deep else ():
            prefix = f"{self._parts_parameter}__{name}__"
            params |= {prefix + key: value for key, value in part.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, a stream's or node's too, by their names in `get_params`."""
        prefix = f"{self._parts_parameter}__"
        nested = {k: params.pop(k) for k in list(params) if k.startswith(prefix)}
        super().set_params(**params)  # type: ignore[misc]
        if hasattr(getattr(self, self._parts_parameter, None), "set_params"):
            return super().set_params(**nested)  # type: ignore[misc]
        parts = self._named_parts()
        for key, value in nested.items():
            name, _, setting = key.removeprefix(prefix).partition("__")
            if not (setting and name in parts):
                raise ValueError(
                    f"Invalid parameter {key!r}: nothing in {self._parts_parameter} "
                    "has it."
                )
            parts[name].set_params(**{setting: value})
        return self
