"""New QPs made from old ones. Each function takes the class from its argument, as `QP` imports this module."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from svmqp.errors import IndefiniteKernelError
from svmqp.qp.structure import MatrixHessian, Rows

if TYPE_CHECKING:
    from svmqp.qp.problem import QP


def lagrangian_dual(qp: QP) -> QP:
    """Dorn's form, which needs no inverse of P, negated so that it minimises."""
    if (eigenvalue := qp._hessian.negative_eigenvalue) is not None:
        raise IndefiniteKernelError(
            f"P is indefinite (eigenvalue {eigenvalue:.6g}), so the Lagrangian is unbounded below", eigenvalue
        )
    P, q, G, h, A, b = qp.matrices(sparse=True)
    rows = np.flatnonzero(np.isfinite(h))
    curved = np.flatnonzero(P.diagonal())  # the other variables would appear nowhere in the dual
    if not len(curved) + len(rows) + len(b):
        curved = np.arange(qp.size)
    flat = sp.csr_array((len(rows) + len(b),) * 2)
    return type(qp)(
        MatrixHessian(sp.csr_array(sp.block_diag([P[curved][:, curved], flat]))),
        np.concatenate([np.zeros(len(curved)), h[rows], b]),
        A=sp.hstack([P[:, curved], G[rows].T, A.T]),
        b=-q,
        lb=np.repeat([-np.inf, 0.0, -np.inf], [len(curved), len(rows), len(b)]),
    )


def with_constraints(qp: QP, G: Any, h: Any, A: Any, b: Any) -> QP:
    added = type(qp)(qp._hessian, qp.q, G, h, A, b)  # checks the shapes and the values
    return type(qp)(
        qp._hessian,
        qp.q,
        _stacked(qp._inequalities, added._inequalities),
        np.concatenate([qp._limits, added._limits]),
        _stacked(qp._equalities, added._equalities),
        np.concatenate([qp.b, added.b]),
        lb=qp.lb,
        ub=qp.ub,
    )


def _stacked(own: Rows, added: Rows) -> Rows:
    if not len(added):
        return own
    return Rows(sp.vstack([own.explicit(), added.explicit()], format="csr"))
