"""Real problems on every backend, judged in long double by code that shares nothing with the package."""

import itertools
import warnings
from collections import Counter, defaultdict

import numpy as np
from sklearn import datasets

from benchmarks import problems, solvers
from benchmarks.measure import show
from tests import judge

_ROWS, _EXACT = 400, 1e-9
_COSTS = (0.01, 1.0, 100.0, 1e4)
_MOST_LIBSVM_STEPS = 2_000_000  # without a limit, it runs for hours on some of these


def _data_sets():
    X, y = datasets.load_iris(return_X_y=True)
    sets = {"iris": (X[y > 0], y[y > 0] == 2), "breast cancer": datasets.load_breast_cancer(return_X_y=True)}
    X, y = datasets.load_wine(return_X_y=True)
    sets["wine"] = (X, y == 1)
    X, y = datasets.load_digits(return_X_y=True)
    sets["digits"] = (X, y % 2)
    for name in ("german.numer", "svmguide1", "svmguide3", "magic", "a1a"):
        try:
            sets[name] = problems.read(name)
        except problems.Absent as reason:
            print(f"Left out: {reason}")
    for name, (X, y) in sets.items():
        rows = np.random.default_rng(0).permutation(len(y))[:_ROWS]
        X, y = judge.dense(X[rows]), np.where(y[rows] == np.unique(y)[1], 1.0, -1.0)
        yield f"{name}, raw", X, y
        yield f"{name}, standardised", problems.standardised(X), y


def _kernels(X):
    gamma = 1 / (X.shape[1] * X.var())
    yield {"kernel": "linear"}, None
    yield {"kernel": "rbf", "gamma": gamma}, judge.rbf_matrix(X, gamma)
    yield (
        {"kernel": "poly", "degree": 3, "gamma": gamma, "coef0": 1.0},
        judge.polynomial_matrix(X, 3, gamma, 1.0),
    )


def _attempt(solver, settings, X, y, C, kernel, K):
    """The true gap, and whether the solver gave the user any sign of trouble."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            answer = solver(X, y, C, kernel, **settings)
        except Exception:  # a crash is an outcome to count
            return np.inf, True, False
    if K is None:
        gap = judge.linear_gap(X, y, C, answer.alpha, answer.w, answer.b)
    else:
        gap = judge.kernel_gap(K, y, C, answer.alpha, answer.b)
    return gap, bool(caught), bool(answer.certified)


def robustness():
    entrants = {
        f"svmqp, {name}": (solvers.ours, {"backend": name})
        for name in ("ipm", "smo", "cvxopt", "osqp", "cvxpy")
    }
    entrants["scikit-learn's SVC"] = (solvers.libsvm, {"max_iter": _MOST_LIBSVM_STEPS})
    entrants["CVXOPT recipe"] = (solvers.recipe, {})
    tallies, gaps = defaultdict(Counter), defaultdict(list)
    for name, X, y in _data_sets():
        for (kernel, K), C, label in itertools.product(_kernels(X), _COSTS, entrants):
            gap, has_warned, is_certified = _attempt(*entrants[label], X, y, C, kernel, K)
            is_exact = gap <= _EXACT
            gaps[label].append(gap)
            tallies[label].update(
                exact=bool(is_exact),
                certified=is_certified,
                warned=not is_exact and has_warned,
                silent=gap > 1e-2 and not has_warned,
                wrong=is_certified and not is_exact,
            )
            if label.startswith("svmqp") and not (is_exact and is_certified):
                print(f"{label} on {name}, {kernel}, C={C:g}: gap {gap:.1e}, certified: {is_certified}")
    names = [
        "solver",
        "problems",
        "gap ≤ 1e-9",
        "certified",
        "inexact, and said so",
        "over 1% off, silently",
        "wrongly certified",
        "median gap",
    ]
    rows = [
        [
            label,
            len(gaps[label]),
            *(int(tally[key]) for key in ("exact", "certified", "warned", "silent", "wrong")),
            f"{np.median(gaps[label]):.0e}",
        ]
        for label, tally in tallies.items()
    ]
    show("Robustness", names, rows)
