"""How weights, groups and times reach the ``fit`` of another library's estimator."""

import inspect
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from steelyard.runtime.errors import InputError


def fit_arguments(model: Any, weights: Any, groups: Any, time: Any) -> dict[str, Any]:
    """By scikit-learn's metadata routing if that is on, and else to a pipeline's last step."""
    offered = {"sample_weight": weights, "groups": groups, "time": time}
    offered = {name: values for name, values in offered.items() if values is not None}
    if not offered:
        return {}
    if get_config()["enable_metadata_routing"]:
        routing = get_routing_for_object(model)
        if isinstance(routing, MetadataRouter):
            return _requested(model, routing, offered)
    prefix, last = _last_step(model)
    parameters = inspect.signature(last.fit).parameters
    accepted = {*parameters, *["groups"] * _searches_by_group(last)}
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        accepted.add("sample_weight")
    if _loses_rows(model):
        accepted -= {"groups", "time"}
    if weights is not None and "sample_weight" not in accepted:
        raise InputError(f"{type(last).__name__} takes no sample weights. Use another classifier.")
    return {prefix + name: values for name, values in offered.items() if name in accepted}


def _requested(model: Any, routing: MetadataRouter, offered: dict[str, Any]) -> dict[str, Any]:
    wanted = set(routing.consumes("fit", list(offered)))
    if _loses_rows(model):
        wanted -= {"groups", "time"}
    if "sample_weight" in offered and "sample_weight" not in wanted:
        raise InputError(
            f"Metadata routing is on, and no part of this {type(model).__name__} asks for the "
            "weights. Call set_fit_request(sample_weight=True) on its classifier."
        )
    return {name: values for name, values in offered.items() if name in wanted}


def _searches_by_group(model: Any) -> bool:
    is_search = hasattr(model, "param_grid") or hasattr(model, "param_distributions")
    return is_search and bool(get_routing_for_object(model.cv).consumes("split", ["groups"]))


def _last_step(model: Any) -> tuple[str, Any]:
    """The classifier at the end of a pipeline, and the prefix of its arguments to ``fit``."""
    if not hasattr(model, "steps"):
        return "", model
    name, last = model.steps[-1]
    prefix, classifier = _last_step(last)
    return f"{name}__{prefix}", classifier


def _loses_rows(model: Any) -> bool:
    """Another library's pipeline does not carry a row's group or time through its samplers."""
    steps = [] if type(model).__module__.startswith("steelyard.") else getattr(model, "steps", [])
    return any(hasattr(step, "fit_resample") for _, step in steps)
