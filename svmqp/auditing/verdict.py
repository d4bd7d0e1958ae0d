"""Whether an answer is right: it is feasible, and its duality gap is shown to be within the tolerance."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from svmqp.auditing.answer import Answer
from svmqp.auditing.report import MOST_NAMED, Finding, Violation, listing
from svmqp.formulations import Classification, Point
from svmqp.kkt import Conditions, Evaluation, Result
from svmqp.kkt.certificate import Certificate
from svmqp.kkt.conditions import breaches, check_conditions
from svmqp.kkt.kinds import BOUND_SV, KIND_NAMES, MARGIN_SV, NON_SV, complementary_kinds
from svmqp.runtime.arrays import EPS, TINY, Array
from svmqp.runtime.linalg import dot
from svmqp.runtime.tables import Table

_FLOAT32_EPS = float(np.finfo(np.float32).eps)
_ONE_SIDED = 20.0
_ON_MARGIN = 1e-3  # without α, kinds are read from margins, which solvers leave about this far out


class Verdict:
    """An answer beside the optimum, which supplies whichever side of the gap the answer lacks.

    Attributes:
        given: The answer, evaluated.
        best: The optimum, evaluated.
        infeasibilities: Findings that make the answer wrong whatever its gap.
        gap: The relative duality gap.
        bound: The most that the gap can be, with rounding allowed for.
        notes: Any allowance that was made for rounding.
    """

    def __init__(self, problem: Classification, answer: Answer, optimum: Result, tol: float) -> None:
        self.problem, self.answer, self.optimum, self.tol = problem, answer, optimum, tol
        self.best = Evaluation(problem._problem, Point(optimum._beta, optimum.offsets, optimum.w))
        self.given = Evaluation(problem._problem, answer.point(problem, optimum._beta))
        self.is_dual_only = answer.w is None and answer.b is None
        self._slack = max(tol, 64 * EPS)  # floats can be no more feasible than this
        self.notes: list[str] = []
        self.gap, self.bound = self._gap()
        self._breaches = breaches(self.given, optimum.primal_objective)
        self.infeasibilities = self._infeasibilities()

    @property
    def is_right(self) -> bool:
        return self.bound <= self.tol and not self.infeasibilities

    @property
    def has_optimal_alpha(self) -> bool:
        is_feasible = not any(finding.code.startswith("alpha") for finding in self.infeasibilities)
        return is_feasible and self._dual_gap()[1] <= self.tol

    @property
    def conditions(self) -> Conditions:
        return check_conditions(self.given, self.optimum.primal_objective, self.tol, self.problem.X.shape[0])

    def _gap(self) -> tuple[float, float]:
        own = self.given.certificate(self.tol)
        if self.is_dual_only:
            return min((own.gap, own.bound), self._dual_gap(), key=lambda pair: pair[1])
        if own.bound > self.tol:
            for other in (self._stretched(), self._with_exact_w()):
                if other is not None and other.bound <= self.tol:
                    self.notes.append(
                        f"Rounding, multiplied by C, makes the gap of these very digits {own.gap:.1e}; "
                        "the gap above is with that rounding taken out."
                    )
                    return other.gap, other.bound
            if (
                own.gap**2 <= self.tol
                and self._has_only_float32_noise()
                and (dual := self._dual_gap())[1] <= self.tol
            ):
                self.notes.append(
                    "The gap above is α's. The margins are off by no more than the rounding of a float32 "
                    "kernel, which LIBSVM and scikit-learn use; with that counted, the classifier's gap is "
                    f"{own.gap:.1e}."
                )
                return dual
        return own.gap, own.bound

    def _dual_gap(self) -> tuple[float, float]:
        """The optimal primal value less this α's dual value, in a form that does not cancel."""
        gram, scale = self.problem._problem.gram, abs(self.optimum.primal_objective)
        change = self.given.feasible_beta - self.best.feasible_beta
        moved = np.flatnonzero(change)
        change = change[moved]
        loss = dot(change, gram.product(change, moved, moved) / 2 - self.best.residuals[moved])
        error = dot(
            np.abs(change), gram.product_error(change, moved, moved) + self.best.violation_errors[moved]
        )
        if not math.isfinite(loss + error + scale):
            return math.inf, math.inf
        return max(self.optimum.gap + loss / scale, 0.0), self.optimum.gap_bound + (loss + error) / scale

    def _stretched(self) -> Certificate | None:
        """Margins a hair short of 1 cost C each. Stretching w and b by less than tol removes that."""
        point, shortfalls = self.given.point, self.given.violations + self.given.violation_errors
        shortfalls = shortfalls[(shortfalls > 0) & (shortfalls < self.tol)]
        if self.problem._problem.is_hard or not len(shortfalls):
            return None
        factor = 1 + 1.01 * shortfalls.max() + 2 * self.given.violation_errors.max()
        offsets = factor * self.given.outer_offsets
        if point.w is None:
            return self._certificate(Point(factor * point.beta, offsets), self.given.feasible_beta)
        return self._certificate(replace(point, offsets=offsets, w=factor * point.w))

    def _with_exact_w(self) -> Certificate | None:
        """Σαyx can cancel so badly that rounding α moves it. The optimum's w stands in if that is all."""
        if self.answer.w is not None or self.optimum.w is None:
            return None
        if not self._is_sum_of_rows(self.optimum.w):
            return None
        return self._certificate(replace(self.given.point, w=self.optimum.w))

    def _is_sum_of_rows(self, w: Array) -> bool:
        """Whether w = Σαyx, up to the rounding of that sum."""
        X, beta = self.problem.X, self.given.point.beta
        return bool((np.abs(w - X.T @ beta) <= 64 * EPS * (abs(X).T @ np.abs(beta))).all())

    def _has_only_float32_noise(self) -> bool:
        """Whether α and b would be exactly optimal for a kernel matrix rounded to float32."""
        if self.answer.alpha is None or (
            self.answer.w is not None and not self._is_sum_of_rows(self.answer.w)
        ):
            return False
        beta, residuals, box = self.given.point.beta, self.given.residuals, self.problem._problem.box
        lengths = self.problem._textbook_problem.gram.lengths
        rounding = 2 * _FLOAT32_EPS * lengths.max() * np.linalg.norm(beta * lengths)
        too_low, too_high = (
            residuals[beta < box.upper].max(initial=0),
            -residuals[beta > box.lower].min(initial=0),
        )
        # Noise pulls b both ways. A pull one way only is an error in b.
        return bool(max(too_low, too_high) <= min(rounding, _ONE_SIDED * min(too_low, too_high)))

    def _certificate(self, point: Point, feasible_beta: Array | None = None) -> Certificate:
        evaluation = Evaluation(self.problem._problem, point)
        if feasible_beta is not None:  # the primal point is built from one β, and the dual point is another
            evaluation.feasible_beta = feasible_beta
        return evaluation.certificate(self.tol)

    def _infeasibilities(self) -> list[Finding]:
        alpha, w, findings = self.answer.alpha, self.answer.w, []
        if alpha is not None:
            findings += self._rows("alpha_negative", "alpha_nonnegative", "α ≥ 0", "α", alpha)
            findings += self._rows("alpha_above_c", "mu_nonnegative", "α ≤ C·weight", "α", alpha)
            if abs(balance := math.fsum(self.given.point.beta)) > self._slack * np.abs(alpha).max():
                findings.append(Finding("alpha_unbalanced", f"Σαy = 0 fails: the sum is {balance:.6g}."))
        if alpha is not None and w is not None:
            X, beta = self.problem.X, self.given.point.beta
            implied, terms = X.T @ beta, abs(X).T @ np.abs(beta)
            # Two answers within tol of the optimum may differ in w by about √tol.
            excess = np.abs(w - implied) - self._slack * terms - math.sqrt(2 * self.tol * dot(w, w))
            if len(worst := _worst(excess, 0.0)):
                places = (f"w[{j}] is {w[j]:.6g}, not {implied[j]:.6g}" for j in worst)
                message = f"w = Σαyx fails: {listing(places, int((excess > 0).sum()))}."
                findings.append(Finding("w_inconsistent", message))
        if self.problem._problem.is_hard and not self.is_dual_only:
            margins = 1 - self.given.violations
            findings += self._rows("margin_violated", "margin_feasibility", "y·f(x) ≥ 1", "y·f(x)", margins)
        return findings

    def _rows(self, code: Violation, condition: str, formula: str, name: str, values: Array) -> list[Finding]:
        amounts = self._breaches[condition][1]
        if not len(worst := _worst(amounts, self._slack)):
            return []
        places = (f"row {i} has {name} = {values[i]:.9g}" for i in worst)
        message = f"{formula} fails: {listing(places, int((amounts > self._slack).sum()))}."
        return [Finding(code, message, tuple(worst.tolist()))]

    def slackness(self) -> list[Finding]:
        """The rows whose α and margin contradict each other, by their part in the gap."""
        amounts = self._breaches["complementarity_margin"][1] + self._breaches["complementarity_slack"][1]
        if not amounts.sum() > self.tol:
            return []
        least = self.tol / len(amounts)
        worst, margins = _worst(amounts, least), 1 - self.given.violations
        if self.answer.alpha is None:
            places = [
                f"row {i} has y·f(x) = {margins[i]:.7g}, not {1 - self.best.violations[i]:.7g}" for i in worst
            ]
            lead = "Some rows lie on the wrong side of the margin for the optimal α"
        else:
            places = [
                f"row {i} has α = {self.answer.alpha[i]:.6g} and y·f(x) = {margins[i]:.7g}" for i in worst
            ]
            lead = "Complementarity fails (α > 0 needs y·f(x) ≤ 1, and α < C needs y·f(x) ≥ 1)"
        message = f"{lead}: {listing(places, int((amounts > least).sum()))}."
        return [Finding("complementarity", message, tuple(worst.tolist()))]

    def kind_differences(self) -> Table:
        problem, given, optimal = self.problem._problem, self.given, self.optimum.kinds
        if self.answer.alpha is not None:
            beta = given.point.beta
            is_negligible = np.abs(beta) <= self.tol * np.abs(beta).max() + TINY
            is_off_margin = np.abs(given.violations) > _ON_MARGIN
            kinds = KIND_NAMES[complementary_kinds(problem, beta, given.residuals)]
            kinds = np.where(is_negligible & is_off_margin & (optimal == "non_sv"), optimal, kinds)
        else:
            sides, best_sides = (_sides(e.violations, problem.is_hard) for e in (given, self.best))
            # A row on the margin may be of any kind.
            agrees = (sides == best_sides) | (self.is_right & (sides == MARGIN_SV)) | (problem.costs == 0)
            kinds = np.where(agrees, optimal, KIND_NAMES[sides])
        rows = np.flatnonzero(kinds != optimal)
        return Table({"row": rows, "given": kinds[rows], "optimal": optimal[rows]})


def _sides(violations: Array, is_hard: bool) -> Array:
    inside = MARGIN_SV if is_hard else BOUND_SV
    return np.where(violations < -_ON_MARGIN, NON_SV, np.where(violations > _ON_MARGIN, inside, MARGIN_SV))


def _worst(amounts: Array, threshold: float) -> Array:
    order = np.argsort(-amounts, kind="stable")[:MOST_NAMED]
    return order[amounts[order] > threshold]
