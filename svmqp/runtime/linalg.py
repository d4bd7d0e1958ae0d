"""Dense linear algebra that several methods share, called with little overhead."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from svmqp.runtime.arrays import EPS, TINY, Array, Matrix, dense, scaled

_CHUNK_ENTRIES = 2**19


class RidgeCholesky:
    """Cholesky of matrix + diag(shift), with the least ridge on top that lets it succeed."""

    def __init__(self, matrix: Array, shift: Array | float = 0.0) -> None:
        diagonal = matrix.diagonal() + shift
        floor = np.maximum(diagonal, TINY + EPS * diagonal.max(initial=0.0) * (diagonal <= 0))
        self._factor = np.empty_like(matrix, order="C")
        for ridge in (0.0, 1e-14, 1e-12, 1e-9, 1e-6):
            self._factor[...] = matrix
            self._factor.flat[:: len(matrix) + 1] = diagonal + ridge * floor
            failed = lapack.dpotrf(self._factor.T, lower=True, overwrite_a=True, clean=False)[1]
            if not failed and np.isfinite(self._factor.trace()):
                return
        raise ArithmeticError("the matrix is not positive definite")

    def solve(self, right: Array) -> Array:
        return lapack.dpotrs(self._factor.T, right, lower=True)[0]


def weighted_gram(matrix: Matrix, weights: Array) -> Array:
    """matrixᵀ · diag(weights) · matrix, for weights ≥ 0, without a full-size temporary."""
    rows, columns = matrix.shape
    roots = np.sqrt(weights)
    if sp.issparse(matrix) and matrix.nnz < 0.03 * rows * columns:
        part = scaled(matrix, rows=roots)
        return dense(part.T @ part)
    step = max(_CHUNK_ENTRIES // columns, 2 * columns)
    total = np.zeros((columns, columns))
    for start in range(0, rows, step):
        part = (
            dense(matrix if rows <= step else matrix[start : start + step])
            * roots[start : start + step, None]
        )
        total += part.T @ part
    return total


def dot(left: Array, right: Array) -> float:
    """An inner product that does not wake BLAS's threads, which would then spin beside ours."""
    return float(left @ right if len(left) < 4096 else np.einsum("i,i", left, right))
