"""Check a derivation of the dual of the SVM with no intercept, and catch a wrong one.

The primal is: minimise ½‖w‖² + C·Σξ subject to y·(w·x) ≥ 1 − ξ and ξ ≥ 0.
Σαy = 0 comes from stationarity in b, so without b it goes.
"""

import numpy as np

import svmqp

C = 1.0


def primal(X, y):
    n, d = X.shape
    P = np.diag(np.concatenate([np.ones(d), np.zeros(n)]))  # over (w, ξ)
    q = np.concatenate([np.zeros(d), np.full(n, C)])
    G = -np.column_stack([y[:, None] * X, np.eye(n)])
    return svmqp.QP(P, q, G, -np.ones(n), lb=np.concatenate([np.full(d, -np.inf), np.zeros(n)]))


def dual(X, y):
    return svmqp.QP(np.outer(y, y) * (X @ X.T), -np.ones(len(y)), lb=0.0, ub=C)


def wrong_dual(X, y):
    """The equality is carried over from the usual SVM."""
    return dual(X, y).with_constraints(A=[y], b=[0.0])


right = svmqp.verify_duality(primal, dual)
print(right)
assert right.ok

wrong = svmqp.verify_duality(primal, wrong_dual)
print(wrong)
assert not wrong.ok
assert wrong.dual_value < wrong.primal_value  # an extra constraint can only lower a maximum
