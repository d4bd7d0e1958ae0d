"""Smaller problems in which several variables act as one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp.formulations.hinge_problem import HingeProblem, Point
from svmqp.kernels import Gram
from svmqp.runtime.arrays import Array, Matrix


class Merge:
    """Variables with one label share a β in proportion to their costs; those labelled −1 stay at zero.

    `members` names one variable for each label.
    """

    def __init__(self, whole: HingeProblem, labels: Array, members: Array, gram: Gram | None = None) -> None:
        self.whole, self.labels, self.members = whole, labels, members
        self.is_identity = len(members) == whole.size
        if self.is_identity:
            self.problem = whole
            return
        self.problem = replace(
            whole,
            gram=gram or whole.gram.take(members),
            signs=whole.signs[members],
            targets=whole.targets[members],
            costs=self.gather(whole.costs),
            groups=whole.groups[members],
        )

    @classmethod
    def identity(cls, whole: HingeProblem) -> Merge:
        return cls(whole, np.arange(whole.size), np.arange(whole.size))

    @classmethod
    def of_duplicates(cls, whole: HingeProblem) -> Merge:
        """Merge equal rows, and drop those of zero weight. The optimum does not change."""
        is_live, first = whole.costs > 0, np.arange(whole.size)
        if whole.gram.points is not None:
            first = first_equal_rows(whole.gram.points, whole.signs, whole.targets, is_live)
        is_member = is_live & (first == np.arange(whole.size))
        labels = np.where(is_live, (np.cumsum(is_member) - 1)[first], -1)
        return cls(whole, labels, np.flatnonzero(is_member))

    def gather(self, values: Array) -> Array:
        """The sum over each label."""
        if self.is_identity:
            return values.copy()
        return np.bincount(self.labels + 1, values, len(self.members) + 1)[1:]

    def split(self, point: Point) -> Point:
        """A point of the merged problem as one of the whole."""
        if self.is_identity:
            return point
        whole, merged = self.whole, self.problem
        counts = self.gather(np.ones(whole.size))
        if whole.is_hard:
            shares = self._spread(1 / counts)
            beta = self._spread(point.beta) * shares
        else:
            shares = whole.costs * self._spread(1 / merged.costs)
            # Through the fraction of the cost, so that a bound of the sum is a bound of each part.
            parts = self._spread(point.beta / merged.costs) * whole.costs
            beta = np.where(self._spread(counts) == 1, self._spread(point.beta), parts)
        believed = point.believed_residuals
        return Point(
            beta,
            point.offsets,
            point.w,
            xi=None if point.xi is None else self._spread(point.xi, absent=np.nan),
            mu=None if point.mu is None else self._spread(point.mu) * shares,
            believed_residuals=None if believed is None else self._spread(believed),
        )

    def _spread(self, values: Array, absent: float = 0.0) -> Array:
        return np.append(values, absent)[self.labels]


def first_equal_rows(points: Matrix, *tags: Array) -> Array:
    """For each row, the first that equals it in every column and tag."""
    count = points.shape[0]
    weights = np.cos(np.arange(1.0, points.shape[1] + 1) ** 1.5)
    # einsum sums every row in the same order, which BLAS does not promise.
    keys = points @ weights if sp.issparse(points) else np.einsum("ij,j->i", points, weights)
    first, unsettled = np.arange(count), np.arange(count)
    for attempt in range(4):  # rows can share a key without being equal; they meet again next time
        order = unsettled[np.argsort(keys[unsettled])]
        is_new = np.append(True, np.diff(keys[order]) != 0)
        leaders = np.minimum.reduceat(order, np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
        rows, leaders = order[order != leaders], leaders[order != leaders]
        if not len(rows):
            break
        differs = np.asarray((points[rows] != points[leaders]).sum(axis=1)).ravel() > 0
        for tag in tags:
            differs |= tag[rows] != tag[leaders]
        first[rows[~differs]], unsettled = leaders[~differs], rows[differs]
        if len(unsettled) < 2:
            break
        if attempt == 1:  # perhaps one huge column hides the others
            sizes = np.ravel(abs(points[unsettled]).sum(axis=0))
            part = points[unsettled]
            weights = weights / np.where(sizes > 0, sizes, 1)
            keys[unsettled] = part @ weights if sp.issparse(part) else np.einsum("ij,j->i", part, weights)
    return first
