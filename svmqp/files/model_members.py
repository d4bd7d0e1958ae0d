"""An estimator, and the scaler before it, as the named members of a model file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from svmqp import estimators
from svmqp.errors import InputError
from svmqp.estimators.base import BaseSVM
from svmqp.estimators.classifiers import BaseClassifier
from svmqp.estimators.from_result import estimator_of
from svmqp.estimators.machine import Machine
from svmqp.estimators.results import Summary
from svmqp.files.model_values import decode, encode
from svmqp.kernels import Custom, Kernel
from svmqp.kkt import Result

_ESTIMATORS = {name: getattr(estimators, name) for name in estimators.__all__}
_SCALERS = {kind.__name__: kind for kind in (StandardScaler, MinMaxScaler, MaxAbsScaler)}
_SCALER_ARRAYS = {
    "StandardScaler": ("mean_", "var_", "scale_"),
    "MinMaxScaler": ("min_", "scale_", "data_min_", "data_max_", "data_range_"),
    "MaxAbsScaler": ("scale_", "max_abs_"),
}
# About the data file, set by the command line.
_NOTES = ("label_name_", "label_position_", "label_spellings_", "first_index_")
_MACHINE_ARRAYS = [field.name for field in fields(Machine) if field.name != "kernel"]


def split_model(model: Any) -> tuple[Any, BaseSVM]:
    """The scaler, or None, and the fitted estimator of something that can be saved."""
    scaler, estimator = None, estimator_of(model) if isinstance(model, Result) else model
    if isinstance(model, Pipeline) and len(model) == 2 and type(model[0]) in _SCALERS.values():
        scaler, estimator = model[0], model[1]
    if not isinstance(estimator, BaseSVM):
        raise InputError(
            f"cannot save this {type(model).__module__}.{type(model).__name__}: a model is a Result, one of "
            f"svmqp's estimators, or a Pipeline of one scaler ({', '.join(_SCALERS)}) and such an estimator"
        )
    if not estimator.__sklearn_is_fitted__() or not (scaler is None or hasattr(scaler, "n_features_in_")):
        raise InputError("the model is not fitted; call fit before saving it")
    if isinstance(estimator.kernel_, Custom) or estimator._items is not None:
        raise InputError(
            "a model with a callable kernel cannot be saved, as a model file holds no code; "
            "use kernel='precomputed', or pickle"
        )
    return scaler, estimator


def members_of(model: Any) -> dict[str, Any]:
    scaler, estimator = split_model(model)
    parameters = estimator.get_params(deep=False)
    if not isinstance(parameters["backend"], str):  # code; its name stays in the summaries
        parameters["backend"] = "auto"
    if isinstance(parameters.get("random_state"), np.random.RandomState):
        parameters["random_state"] = None
    if isinstance(parameters.get("class_weight"), Mapping):  # such as a Counter
        parameters["class_weight"] = dict(parameters["class_weight"])
    members = {
        "estimator": next(name for name, kind in _ESTIMATORS.items() if isinstance(estimator, kind)),
        "parameters": _encoded(parameters),
        "kernel": encode(estimator.kernel_),
        "columns": int(estimator.n_features_in_),
        "rows": getattr(estimator, "shape_fit_", [None])[0],
        "feature_names": getattr(estimator if scaler is None else scaler, "feature_names_in_", None),
        "notes": _encoded({name: getattr(model, name) for name in _NOTES if hasattr(model, name)}),
        "from_libsvm": getattr(estimator, "from_libsvm_", None),
        "summaries": [_encoded(asdict(summary)) for summary in estimator.summaries_],
        **{name: getattr(estimator._machine, name) for name in _MACHINE_ARRAYS},
    }
    if isinstance(estimator, BaseClassifier):
        members |= {"classes": estimator.classes_, "class_weight": estimator.class_weight_}
        members["sigmoids"] = estimator._sigmoids
    if scaler is not None:
        name = type(scaler).__name__
        members |= {"scaler": name, "steps": list(model.named_steps)}
        members |= {"scaler.parameters": _encoded(scaler.get_params())}
        members["scaler.n_samples_seen_"] = np.asarray(scaler.n_samples_seen_)
        members |= {f"scaler.{array}": getattr(scaler, array) for array in _SCALER_ARRAYS[name]}
    return members


def model_from(members: dict[str, Any]) -> Any:
    model = first_step = _estimator_from(members)
    if "scaler" in members:
        first_step = _scaler_from(members)
        model = Pipeline(list(zip(members["steps"], (first_step, model), strict=True)))
    if "feature_names" in members:
        first_step.feature_names_in_ = _shaped(members, "feature_names", members["columns"])
    for name in set(_NOTES) & set(members["notes"]):
        setattr(model, name, decode(members["notes"][name]))
    return model


def _estimator_from(members: dict[str, Any]) -> BaseSVM:
    estimator = _ESTIMATORS[members["estimator"]](**_decoded(members["parameters"]))
    kernel, classes = decode(members["kernel"]), 1
    if not isinstance(kernel, Kernel) or isinstance(getattr(kernel, "gamma", None), str):
        raise InputError("its kernel is not fully specified")
    if isinstance(estimator, BaseClassifier):
        classes = max(len(members["classes"]), 2)
        estimator.classes_ = _shaped(members, "classes", classes)
        estimator.class_weight_ = _shaped(members, "class_weight", classes)
        if "sigmoids" in members:
            estimator._sigmoids = _shaped(members, "sigmoids", classes if classes > 2 else 1, 2)
    arrays: dict[str, Any] = {name: members.get(name) for name in _MACHINE_ARRAYS}
    machine = Machine(kernel, **arrays)
    machine.require_consistent(members["columns"], classes)
    summaries = [Summary(**_decoded(summary)) for summary in members["summaries"]]
    if len(summaries) not in (0, len(machine.intercept)):
        raise InputError("its summaries do not match its binary problems")
    if any(summary.certified and not summary.gap_bound <= summary.tol for summary in summaries):
        raise InputError("a summary claims a certificate that its own gap denies")
    estimator._adopt(machine, summaries)
    estimator.n_features_in_ = members["columns"]
    if "rows" in members:
        estimator.shape_fit_ = (members["rows"], members["columns"])
    if members.get("from_libsvm"):
        estimator.from_libsvm_ = True
    return estimator


def _scaler_from(members: dict[str, Any]) -> Any:
    scaler = _SCALERS[members["scaler"]](**_decoded(members["scaler.parameters"]))
    scaler.n_features_in_, scaler.n_samples_seen_ = members["columns"], members["scaler.n_samples_seen_"][()]
    with_mean, with_std = getattr(scaler, "with_mean", True), getattr(scaler, "with_std", True)
    is_used = {"mean_": with_mean or with_std, "var_": with_std, "scale_": with_std}
    for name in _SCALER_ARRAYS[members["scaler"]]:
        setattr(
            scaler,
            name,
            _shaped(members, f"scaler.{name}", members["columns"]) if is_used.get(name, True) else None,
        )
    return scaler


def _shaped(members: dict[str, Any], name: str, *shape: int) -> Any:
    array = members[name]
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, not {shape}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"{name} is not finite")
    return array


def _encoded(values: dict[str, Any]) -> dict[str, Any]:
    return {name: encode(value) for name, value in values.items()}


def _decoded(values: dict[str, Any]) -> dict[str, Any]:
    return {name: decode(value) for name, value in values.items()}
