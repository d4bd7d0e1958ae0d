"""Dense linear algebra that several methods share, called with little overhead."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from svmqp.runtime.arrays import EPS, TINY, Array, Matrix, dense

_CHUNK_ENTRIES = 2**16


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
    total = np.zeros((columns, columns))
    if is_worth_keeping_sparse(matrix):
        from svmqp.runtime.sparse_gram import add_outer_products

        matrix = matrix.tocsr()
        add_outer_products(matrix.indptr, matrix.indices, matrix.data, weights, total)
        return total + total.T
    used = np.flatnonzero(weights)
    step = max(_CHUNK_ENTRIES // columns, 2 * columns)
    for start in range(0, len(used), step):
        chunk = used[start : start + step]
        part = matrix if len(chunk) == rows else matrix[chunk]
        part = dense(part) * np.sqrt(weights[chunk])[:, None]
        total += part.T @ part
    return total


def is_worth_keeping_sparse(matrix: Matrix) -> bool:
    """Whether sparse loops beat BLAS on this matrix by enough to justify loading a compiler."""
    rows, columns = matrix.shape
    return bool(sp.issparse(matrix) and matrix.nnz < 0.2 * rows * columns and rows * columns**2 > 1e7)


def dot(left: Array, right: Array) -> float:
    """An inner product that does not wake BLAS's threads, which would then spin beside ours."""
    return float(left @ right if len(left) < 4096 else np.einsum("i,i", left, right))
