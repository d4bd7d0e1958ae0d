import math

import numpy as np
import pytest
import scipy.sparse as sp

import svmqp
from svmqp import hinge

# w = 2/5 and b = −3/5 are optimal at C = 1, with hinge losses 8/5 and 4/5.
X, Y, OPTIMUM = np.array([[-2.0], [-1], [0], [1], [4]]), np.array([-1, -1, 1, -1, 1]), 2.48


def test_objective():
    assert hinge.objective(X, Y, [0.4], -0.6) == pytest.approx(OPTIMUM)
    assert hinge.objective(X, Y, [0.4], -0.6, C=2, sample_weight=[1, 1, 0, 3, 1]) == pytest.approx(0.08 + 4.8)


@pytest.mark.parametrize(
    ("convention", "written"),
    [
        ("sum", lambda loss, square, lam: loss + lam * square),
        ("mean", lambda loss, square, lam: loss / 50 + lam * square),
        ("pegasos", lambda loss, square, lam: loss / 50 + lam / 2 * square),
        ("inverse", lambda loss, square, lam: loss + square / lam),
    ],
)
def test_each_convention_weighs_loss_against_norm_as_C_does(convention, written):
    lam = hinge.lambda_from_C(3.0, convention, n=50)
    assert written(1, 0, lam) / written(0, 1, lam) == pytest.approx(3.0 / 0.5)
    assert hinge.C_from_lambda(lam, convention, n=50) == pytest.approx(3.0)


@pytest.mark.parametrize("batch_size", [None, 1, 2])
def test_descent_brackets_the_optimum(batch_size):
    result = hinge.descend(X, Y, batch_size=batch_size, epochs=2000)
    primal, dual = result.history.T
    assert dual.max() <= OPTIMUM + 1e-12
    assert primal.min() >= OPTIMUM - 1e-12
    assert result.primal_objective == pytest.approx(hinge.objective(X, Y, result.w, result.b))
    assert 1 - OPTIMUM / result.primal_objective <= result.gap < 0.02
    assert len(result.history) == result.iterations


@pytest.mark.parametrize("batch_size", [None, 10])
def test_weights_shifts_and_sparse_input(batch_size):
    points, labels = svmqp.datasets.blobs(60)
    points, weights = sp.csr_array(points + 1000), np.arange(60) % 3
    result = hinge.descend(points, labels, 0.5, sample_weight=weights, batch_size=batch_size, epochs=300)
    exact = svmqp.fit(points, labels, 0.5, sample_weight=weights, backend="cvxopt")
    assert result.primal_objective == pytest.approx(exact.primal_objective, rel=0.01)
    assert not result.certified


def test_the_seed_fixes_the_order():
    first, again, other = (hinge.descend(X, Y, batch_size=1, epochs=5, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.history, again.history)
    assert not np.array_equal(first.history, other.history)


def test_it_stops_at_tol_or_time_limit():
    result = hinge.descend(X, Y, tol=0.05)
    assert result.status == "optimal"
    assert result.gap <= 0.05
    assert hinge.descend(X, Y, epochs=10**12, time_limit=1e-9).status == "time_limit"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hinge.descend(X, Y, C=math.inf), "finite C"),
        (lambda: hinge.descend(X, Y, epochs=0), "epochs"),
        (lambda: hinge.descend(X, Y, batch_size=1.5), "batch_size"),
        (lambda: hinge.objective(X, Y, [1, 2], 0), "w has 2"),
        (lambda: hinge.lambda_from_C(1, "mean"), "needs n"),
        (lambda: hinge.C_from_lambda(1, "ridge"), "convention must"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(svmqp.InputError, match=message):
        call()


def test_objective_takes_scikit_learns_shapes():
    # Both margins are ½ ± ¼, so the losses sum to 1, and ½w² is ⅛.
    assert hinge.objective([[-1.0], [1.0]], [-1, 1], np.array([[0.5]]), np.array([0.25])) == 1.125
