"""The values of ν that the classes of a `NuSVC` allow."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.estimators.machine import class_pairs
from svmqp.formulations import NuDual
from svmqp.runtime.arrays import EPS, Array, Matrix, as_number

_DEFAULT_NU = 0.5


def check_nu(nu: Any, classes: Array, totals: Array, class_weights: Array) -> None:
    """Refuse an infeasible ν, or warn that some pairs will have a lower one. `totals` are sample weights.

    scikit-learn's contract needs two cases to fit: class weights of any ratio, and the default ν on
    several classes of which one is small.
    """
    nu, pairs = as_number(nu, "nu"), class_pairs(len(classes))
    plain, weighted = (_largest_nu(*each[pairs].T) for each in (totals, totals * class_weights))
    is_too_large = nu > weighted * (1 + 4 * EPS)
    if nu > 0 and not is_too_large.any():
        return
    first, second = classes[pairs[weighted.argmin()]].tolist()
    message = (
        f"nu={nu:g} is infeasible: the feasible range is 0 < nu <= {weighted.min():.6g}, "
        f"twice the smaller share of the weight of the classes {first!r} and {second!r}"
    )
    unweighted_limit = plain.max() if nu == _DEFAULT_NU else plain.min()
    if not 0 < nu <= unweighted_limit * (1 + 4 * EPS):
        raise InputError(message)
    warnings.warn(
        f"{message}; {is_too_large.sum()} of {len(pairs)} class pairs are trained at their largest feasible nu",
        stacklevel=5,
    )


def feasible_nu_dual(X: Matrix, y: Array, nu: float, kernel: Any, sample_weight: Array) -> NuDual:
    """One pair's problem, at ν or else at the largest value that it allows."""
    is_first = y == y[0]
    largest = _largest_nu(sample_weight[is_first].sum(), sample_weight[~is_first].sum())
    return NuDual(X, y, min(nu, largest), kernel, sample_weight)


def _largest_nu(first: Any, second: Any) -> Any:
    return 2 * np.minimum(first, second) / (first + second)
