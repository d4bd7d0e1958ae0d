"""A QP set beside the dual or the primal: the entries that differ, and the slips that would explain them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.auditing import messages
from svmqp.auditing.constraints import ROUNDING, Family, GivenConstraints
from svmqp.auditing.report import MOST_NAMED, Finding, listing
from svmqp.formulations import Classification
from svmqp.kernels import RBF, Sigmoid
from svmqp.qp import QP
from svmqp.runtime import memory
from svmqp.runtime.arrays import EPS, Array, scaled, squared_row_norms

_SIGN_OF_B = Finding(
    "sign_of_b",
    "The column of b in G has the wrong sign, which fits w·x − b. Here f(x) = w·x + b, so it is −y.",
)
_MARGIN_DIRECTION = Finding(
    "margin_direction",
    "The margin rows point the wrong way. y·(w·x + b) ≥ 1 − ξ goes into Gx ≤ h with both sides negated: "
    "−y·x·w − y·b − ξ ≤ −1.",
)


@dataclass(frozen=True)
class Comparison:
    """`distance` counts what differs, to choose among forms of one size."""

    form: str
    findings: list[Finding]
    distance: float


def compare_dual(problem: Classification, qp: QP, given: GivenConstraints) -> Comparison:
    signs, costs, n = problem.signs, problem._problem.costs, qp.size
    memory.require(48.0 * n**2, f"comparing two {n:,} × {n:,} matrices", "audit the matrices of fewer rows")
    P, K = qp.P, problem._textbook_problem.gram.full()
    lengths = np.ones(n) if isinstance(problem.kernel, Sigmoid) else np.sqrt(np.abs(K.diagonal()))
    allowance = _kernel_rounding(problem) * np.maximum(np.outer(lengths, lengths), np.abs(K))
    right, gain = K * signs * signs[:, None], -_median(qp.q)

    def factor_on(matrix: Array) -> float | None:
        """c, if P is c times the matrix."""
        is_used = matrix.diagonal() != 0
        factor = _median(P.diagonal()[is_used] / matrix.diagonal()[is_used]) if is_used.any() else abs(gain)
        return factor if factor and (np.abs(P - factor * matrix) <= abs(factor) * allowance).all() else None

    slips, scale = [], abs(gain) or 1.0
    if gain < 0:
        slips.append(
            Finding("sign_of_q", "q has the wrong sign. The solver minimises, so the dual's q is −1.")
        )
    if (factor := factor_on(right)) is None:
        ones = (signs + 1) / 2
        if factor_on(K):
            slips.append(messages.LABELS_MISSING_FROM_P)
        elif factor_on(K * ones * ones[:, None]):
            slips.append(messages.ZERO_ONE_LABELS)
        elif factor_on((K + 1) * signs * signs[:, None]):
            slips.append(messages.PENALISED_B)
        elif ((np.abs(P - scale * right) <= scale * allowance) | np.eye(n, dtype=bool)).all():
            slips += _diagonal_slips(P.diagonal() / scale - K.diagonal(), allowance.diagonal(), costs)
    elif any(math.isclose(factor / scale, ratio, rel_tol=1e-9) for ratio in (2.0, 0.5)):
        slips.append(messages.dual_factor(factor / scale))
    in_p = _entries("P", P, scale * right, np.abs(P - scale * right) > scale * allowance)
    in_q = _entries("q", qp.q, np.full(n, -scale), np.abs(qp.q + scale) > ROUNDING * scale)
    identity, everyone, capped = (
        sp.eye_array(n, format="csr"),
        np.arange(n),
        np.flatnonzero(np.isfinite(costs)),
    )
    balance = Family.of("Σαy = 0", signs[None], np.zeros(1))
    families = [Family.of("α ≥ 0", -identity, np.zeros(n), everyone), balance]
    families.append(Family.of("α ≤ C", identity[capped], costs[capped], capped))
    in_rows, count = given.differences(families)
    if in_rows:
        slips += _dual_constraint_slips(problem, given, balance, messages.PENALISED_B in slips, len(qp.b))
    findings = [*dict.fromkeys(slips), *in_p, *in_q, *in_rows]
    return Comparison("the dual's matrices", findings, _distance(slips, in_p + in_q, count, n))


def _diagonal_slips(added: Array, allowance: Array, costs: Array) -> list[Finding]:
    if np.isfinite(costs).all() and (np.abs(2 * costs * added - 1) <= 2 * costs * allowance + ROUNDING).all():
        return [messages.SQUARED_HINGE]
    if (ridge := _median(added)) > 0 and (np.abs(added - ridge) <= allowance).all():
        message = f"{ridge:.3g} is added to the diagonal of P. That changes the problem, if only a little; remove it."
        return [Finding("ridge_on_p", message)]
    return []


def _dual_constraint_slips(
    problem: Classification, given: GivenConstraints, balance: Family, is_explained: bool, equalities: int
) -> Iterator[Finding]:
    if not given.has(balance).all():
        if given.has(Family.of("", (problem.signs[None] + 1) / 2, np.zeros(1))).all():
            yield messages.ZERO_ONE_LABELS
        elif not (equalities or is_explained or given.has(balance).any()):
            yield messages.NO_INTERCEPT
    bounds = given.upper_bounds()
    if np.isinf(bounds[problem.sample_weight > 0]).all():
        if math.isfinite(problem.C):
            yield messages.no_upper_bound(problem.C)
    elif (found := _cost_of(bounds, problem.sample_weight)) is not None:
        if not math.isclose(found, problem.C, rel_tol=ROUNDING):
            yield messages.other_c(found, problem.C, len(bounds))
    elif np.allclose(bounds, problem.C, rtol=ROUNDING, atol=0):
        yield messages.WEIGHTS_IGNORED


def compare_primal(
    problem: Classification, qp: QP, given: GivenConstraints, blocks: dict[str, int]
) -> Comparison:
    """`blocks` gives the order and the sizes of w, b and, in a soft margin, ξ."""
    at = dict(zip(blocks, np.split(np.arange(qp.size), np.cumsum(list(blocks.values()))[:-1]), strict=True))
    n, C, weights = len(problem.signs), problem.C, problem.sample_weight
    P = sp.csr_array(qp._hessian.explicit())
    scale = abs(_median(P.diagonal()[at["w"]])) or 1.0
    curvature, q, slips = np.zeros(qp.size), np.zeros(qp.size), []
    curvature[at["w"]] = scale
    others = np.delete(P.diagonal(), at["w"])
    if 0 < others.min() <= others.max() < 1e-4 * scale:
        message = (
            f"{others.max():.3g} is added to the diagonal of P. That changes the problem a little; remove it."
        )
        slips.append(Finding("ridge_on_p", message))
    elif P.diagonal()[at["b"][0]] > 0:
        slips.append(messages.PENALISED_B)
    if "ξ" not in at:
        slips += [messages.no_upper_bound(C)] if math.isfinite(C) else []
    else:
        q[at["ξ"]] = scale * C * weights if math.isfinite(C) else qp.q[at["ξ"]]
        slips += _cost_slips(problem, qp.q[at["ξ"]] / scale, P.diagonal()[at["ξ"]] / scale)
    right = sp.diags_array(curvature, format="csr")
    in_p = _entries("P", P, right, abs(P - right) > ROUNDING * scale)
    in_q = _entries("q", qp.q, q, np.abs(qp.q - q) > ROUNDING * np.abs(q))
    rows = np.arange(n) if "ξ" in at else np.flatnonzero(weights)
    columns = np.argsort(np.concatenate([at[name] for name in ("w", "b", "ξ") if name in at]))

    def margins(labels: Array, b_sign: float = 1.0, xi_sign: float = 1.0, h: float = -1.0) -> Family:
        parts = [sp.csr_array(scaled(problem.X, rows=-labels)), sp.csr_array(-b_sign * labels[:, None])]
        G = sp.hstack(parts + [-xi_sign * sp.eye_array(n)] * ("ξ" in at), format="csr")
        formula = "y·(w·x + b) ≥ 1" + " − ξ" * ("ξ" in at)
        return Family.of(formula, G[rows][:, columns], np.full(len(rows), h), rows)

    signs = problem.signs
    families = [margins(signs)]
    if "ξ" in at:
        families.append(Family.of("ξ ≥ 0", -sp.eye_array(qp.size, format="csr")[at["ξ"]], np.zeros(n), rows))
    in_rows, count = given.differences(families)
    if not given.has(families[0]).all():
        variants = (
            (margins(signs, b_sign=-1.0), _SIGN_OF_B),
            (margins((signs + 1) / 2), messages.ZERO_ONE_LABELS),
            (margins(signs, b_sign=0.0), messages.NO_INTERCEPT),
            (
                margins(-signs),
                Finding("labels_swapped", "The classes are swapped in G. The greater label is +1."),
            ),
            (margins(-signs, xi_sign=-1.0, h=1.0), _MARGIN_DIRECTION),
            (margins(signs, h=1.0), _MARGIN_DIRECTION),
        )
        slips += [finding for family, finding in variants if given.has(family).all()][:1]
    if messages.SQUARED_HINGE in slips:
        slips = [replace(finding) for finding in slips if finding.code != "different_c"]
    form = f"the primal's matrices over ({', '.join(blocks)})"
    return Comparison(form, [*slips, *in_p, *in_q, *in_rows], _distance(slips, in_p + in_q, count, n))


def _cost_slips(problem: Classification, costs: Array, curvature: Array) -> list[Finding]:
    C, weights = problem.C, problem.sample_weight
    if not costs.any() and _cost_of(curvature, weights):
        return [messages.SQUARED_HINGE]
    if (found := _cost_of(costs, weights)) is None:
        if math.isinf(C):
            return [Finding("different_c", "This QP has slacks ξ, but the hard margin has none.")]
        return [messages.WEIGHTS_IGNORED] if np.allclose(costs, C, rtol=ROUNDING, atol=0) else []
    if found < 0:
        return [Finding("sign_of_q", "q has the wrong sign. Slack is a cost, so q is +C on each ξ.")]
    return (
        [] if math.isclose(found, C, rel_tol=ROUNDING) else messages.other_c_in_primal(found, C, len(costs))
    )


def _cost_of(costs: Array, weights: Array) -> float | None:
    """C, if the costs are C times the weights."""
    C = _median(costs[weights > 0] / weights[weights > 0])
    return C if math.isfinite(C) and np.allclose(costs, C * weights, rtol=ROUNDING, atol=0) else None


def _kernel_rounding(problem: Classification) -> float:
    """An RBF kernel computed from ‖x‖² − 2x·z + ‖z‖² loses digits on data far from the origin."""
    if not isinstance(problem.kernel, RBF):
        return ROUNDING
    return ROUNDING + min(16 * EPS * float(problem.kernel.gamma) * squared_row_norms(problem.X).max(), 1e-7)


def _entries(name: str, given: Any, right: Any, is_wrong: Any) -> list[Finding]:
    places = np.transpose(is_wrong.nonzero())
    if given.ndim == 2:
        places = places[places[:, 0] <= places[:, 1]]  # P is symmetric
    if not len(places):
        return []
    index = tuple(places.T)
    values, wanted = np.ravel(given[index]), np.ravel(right[index])
    worst = np.argsort(-np.abs(values - wanted), kind="stable")[:MOST_NAMED]
    texts = (
        f"{name}{places[k].tolist()} is {values[k] + 0.0:.12g}, not {wanted[k] + 0.0:.12g}" for k in worst
    )
    rows = tuple(dict.fromkeys(places[worst, 0].tolist()))
    return [Finding("objective_differs", f"{listing(texts, len(places))}.", rows)]


def _distance(slips: list[Finding], in_objective: list[Finding], wrong_rows: int, rows: int) -> float:
    """The objective shows the form and the order of the variables best, as a slip in G alters every row."""
    wrong_entries = sum(len(finding.rows) for finding in in_objective)
    return wrong_entries + wrong_rows / rows + 0.1 * len(slips)


def _median(values: Array) -> float:
    """An entry from the middle, which one wrong entry does not move."""
    return float(np.sort(values)[len(values) // 2])
