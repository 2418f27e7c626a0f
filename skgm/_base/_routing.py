"""Metadata for the estimators inside a meta-estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sklearn import get_config
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter

from .._data import Array

_ENABLE = "sklearn.set_config(enable_metadata_routing=True)"


def fit_router(owner: Any, inner: Mapping[str, Any]) -> MetadataRouter:
    """Return a router from the owner's ways of fitting to each inner `fit`."""
    mapping = MethodMapping().add(caller="fit", callee="fit")
    mapping.add(caller="fit_transform", callee="fit")
    router = MetadataRouter(owner=owner).add_self_request(owner)
    return router.add(method_mapping=mapping, **inner)


def routed(
    owner: Any,
    inner: Mapping[str, Any],
    params: Mapping[str, Any],
    refusal: type[Exception] = ValueError,
) -> dict[str, dict[str, Any]]:
    """Return the arguments for each inner `fit`, or for `split` of one named "cv".

    Without routing, every estimator gets `sample_weight`, and a splitter `groups`.
    `refusal` is raised for one that takes no weights.
    """
    params = {name: value for name, value in params.items() if value is not None}
    if get_config()["enable_metadata_routing"]:
        found = process_routing(owner, "fit", **params)
        return {
            name: dict(found[name]["split" if name == "cv" else "fit"])
            for name in inner
        }
    if unknown := params.keys() - {"sample_weight", "cv" in inner and "groups"}:
        raise TypeError(
            f"{type(owner).__name__}.fit passes on {sorted(unknown)} only after "
            f"{_ENABLE}."
        )
    arguments = {}
    for name, each in inner.items():
        key = "groups" if name == "cv" else "sample_weight"
        arguments[name] = {key: params[key]} if key in params else {}
        if arguments[name] and name != "cv" and not has_fit_parameter(each, key):
            raise refusal(
                f"{type(each).__name__}.fit takes no sample_weight, so {name!r} cannot "
                f"honour it. To reach the steps of a Pipeline, call {_ENABLE}, and "
                "their set_fit_request."
            )
    return arguments


def for_rows(params: Mapping[str, Any], n_samples: int, rows: Array) -> dict[str, Any]:
    """Index the arguments that have an entry for each sample."""

    def take(value: Any) -> Any:
        listed = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
        aligned = listed and len(value) == n_samples
        return _safe_indexing(value, rows) if aligned else value

    return {name: take(value) for name, value in params.items()}
