"""Decomposition methods for a box and a few sums. Importing this module loads numba."""

from __future__ import annotations

import numpy as np

from svmqp.backends.box_form import BoxForm
from svmqp.backends.coordinate_descent import CoordinateDescent
from svmqp.backends.monitor import Monitor
from svmqp.backends.request import Request
from svmqp.backends.two_level import TwoLevel
from svmqp.qp import QP, Solution, Status
from svmqp.runtime import memory

_GAP_FOR_REFINEMENT = 1e-6  # by then, few variables are on the wrong bound
_WIDE = 1000  # a low-rank P with more rows and columns than this goes to coordinate descent


def solve(qp: QP, request: Request) -> Solution:
    options = request.counts("smo", working_set=1024, max_iter=2**62)
    form = BoxForm(qp)
    box = form.box
    beta = box.repair(np.zeros(qp.size) if request.start is None else request.start * form.coefficients)
    if (
        form.is_empty
        or (np.abs(box.shortfall(beta)) > 1e-9 * (np.abs(beta).sum() + np.abs(box.totals))).any()
    ):
        return Solution.without_point(qp.size, Status.INFEASIBLE)
    features = form.gram.features
    method: CoordinateDescent | TwoLevel
    if features is not None and min(features.shape) > _WIDE:  # its free set is too large to refine
        monitor = Monitor(request.tol, request.deadline, options["max_iter"], patience=60)
        method = CoordinateDescent(form, monitor)
    else:
        size = max(
            2, int((memory.kernel_budget(8.0 * min(options["working_set"], qp.size + 31) ** 2) / 8) ** 0.5)
        )
        tol = max(request.tol, _GAP_FOR_REFINEMENT) if request.will_refine else request.tol
        patience = (30 if request.will_refine else 150) + 12 * qp.size // min(size, 256)
        monitor = Monitor(tol, request.deadline, options["max_iter"], patience)
        method = TwoLevel(form, monitor, size)
    with np.errstate(over="ignore", invalid="ignore"):
        beta, residuals, offsets = method.run(beta)
    status = monitor.status
    if status == Status.UNBOUNDED:
        return Solution.without_point(qp.size, status, iterations=monitor.iterations)
    if status == Status.OPTIMAL and monitor.gap > request.tol:
        status = Status.INACCURATE
    return form.solution(beta, residuals, offsets, status, monitor.iterations, monitor.history)
