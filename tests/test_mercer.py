import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import svmqp
from svmqp.datasets import blobs

X, y = blobs(80)
INDEFINITE = [svmqp.Sigmoid(1.0), svmqp.Polynomial(2, 1.0, -1.0), lambda A, B: -abs(A[:, :1] - B[:, :1].T)]


def test_rounding_noise_is_not_indefiniteness():
    raw, labels = load_breast_cancer(return_X_y=True)
    report = svmqp.check_mercer(raw, "linear")
    assert report.ok
    assert report.least_eigenvalue < 0
    assert svmqp.fit(raw @ raw.T, labels, 1e-3, "precomputed").certified


def test_a_small_fault_is_not_hidden_by_a_large_row():
    report = svmqp.check_mercer([[1e18, 0, 0], [0, 1, 2], [0, 2, 1]])
    assert not report.ok
    assert "indefinite" in str(report)


def test_a_matrix_in_float32_is_not_certified_and_the_cause_is_named():
    K = (X @ X.T).astype(np.float32)
    assert "float32" in str(svmqp.check_mercer(K))
    assert "float32" not in str(svmqp.check_mercer(X, svmqp.Sigmoid(1.0)))
    with pytest.warns(svmqp.UncertifiedWarning, match="float32"):
        svmqp.fit(K, y, kernel="precomputed")
    with pytest.raises(svmqp.IndefiniteKernelError, match="float32"):
        svmqp.fit(K, y, kernel="precomputed", backend="ipm")


def test_asymmetry():
    assert not svmqp.check_mercer([[2, 1], [0, 2]]).symmetric
    with pytest.raises(svmqp.InputError, match="not symmetric: row 0, column 1"):
        svmqp.fit([[2, 1], [0, 2]], [0, 1], kernel="precomputed")


@pytest.mark.parametrize("kernel", INDEFINITE)
@pytest.mark.parametrize("backend", ["ipm", "cvxopt", "osqp", "cvxpy"])
def test_convex_backends_refuse(kernel, backend):
    with pytest.raises(svmqp.IndefiniteKernelError) as caught:
        svmqp.fit(X, y, kernel=kernel, backend=backend)
    assert caught.value.eigenvalue == pytest.approx(np.linalg.eigvalsh(kernel(X, X))[0])
    with pytest.raises(svmqp.IndefiniteKernelError):
        svmqp.solve(svmqp.KernelDual(X, y, kernel=kernel).qp, backend)


@pytest.mark.parametrize("kernel", INDEFINITE)
@pytest.mark.parametrize("backend", ["smo", "auto"])
def test_smo_finds_a_stationary_point_and_warns(kernel, backend):
    with pytest.warns(svmqp.UncertifiedWarning, match="indefinite"):
        result = svmqp.fit(X, y, kernel=kernel, backend=backend)
    assert not result.certified
    residuals = y - kernel(X, X) @ (result.alpha * y)
    may_rise, may_fall = result.alpha != (y > 0), result.alpha != (y < 0)
    assert residuals[may_rise].max() <= residuals[may_fall].min() + 1e-8
