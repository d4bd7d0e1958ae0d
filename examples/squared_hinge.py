"""Check a derivation of the squared-hinge SVM's dual, and catch a wrong one.

The primal is: minimise ½‖w‖² + C·Σξ² subject to y(w·x + b) ≥ 1 − ξ.
Stationarity in ξ gives ξ = α/(2C), so the dual gains I/(2C) in P and has no upper bound on α.
"""

import numpy as np

import svmqp

C = 2.0


def primal(X, y):
    n, d = X.shape
    P = np.diag(np.concatenate([np.ones(d), [0.0], np.full(n, 2 * C)]))  # over (w, b, ξ)
    G = -np.column_stack([y[:, None] * X, y, np.eye(n)])
    return svmqp.QP(P, np.zeros(d + 1 + n), G, -np.ones(n))


def dual(X, y, ridge=1 / (2 * C)):
    n = len(y)
    P = np.outer(y, y) * (X @ X.T) + ridge * np.eye(n)
    return svmqp.QP(P, -np.ones(n), A=[y], b=[0.0], lb=0.0)


def wrong_dual(X, y):
    """I/C belongs to the primal with (C/2)·Σξ², which many books use."""
    return dual(X, y, ridge=1 / C)


right = svmqp.verify_duality(primal, dual)
print(right)
assert right.ok

wrong = svmqp.verify_duality(primal, wrong_dual)
print(wrong)
assert not wrong.ok
assert len(wrong.counterexample[1]) == 2
