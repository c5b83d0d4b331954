"""The physical estimate nearest to the free one, with distance measured by its covariance."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, listing
from armid.estimation.methods.solution import MethodResult
from armid.estimation.preparation.problem import Problem
from armid.model.cell import where
from armid.model.model import Model
from armid.model.parameters import ParameterLayout, in_cell, scales

_MARGIN = 1e-3  # of scale, so that a constrained matrix is definite and not merely on the edge


def made_physical(solution: MethodResult, problem: Problem) -> MethodResult:
    """Inertia positive definite at every elbow angle, and K and B with positive-definite symmetric parts."""
    from scipy.optimize import minimize

    estimate, layout = solution.estimate, solution.layout or problem.layout
    margins = _margins(problem.model, layout, scales(layout.parameters, estimate.values))
    if all(margin(estimate.values) > 0 for margin in margins.values()):
        return solution
    own = layout.expand.argmax(axis=0)
    variances, directions = np.linalg.eigh(estimate.covariance[np.ix_(own, own)])
    root = layout.expand @ (directions * np.sqrt(np.maximum(variances / variances.max(), 1e-12)))
    root *= scales(layout.parameters, estimate.values).max()

    def slack(step: Array) -> Array:
        return np.array([margin(estimate.values + root @ step) - _MARGIN for margin in margins.values()])

    constraints = {"type": "ineq", "fun": slack}
    found = minimize(
        lambda step: step @ step,
        np.zeros(len(own)),
        jac=lambda step: 2 * step,
        constraints=constraints,
        method="SLSQP",
        options={"ftol": 1e-12, "maxiter": 500},
    )
    if slack(found.x).min() < -_MARGIN / 2:
        raise ArmidError(
            "no physical arm is near these data. Fit without [model] physical and read the warnings; check [model] fixed."
        )
    shift = root @ found.x
    active = [name for name, left in zip(margins, slack(found.x), strict=True) if left < _MARGIN]
    moved = np.abs(shift / np.where(shift, np.sqrt(np.diag(estimate.covariance)), 1)).max()
    notice = Notice(
        "constrained",
        f"Active constraints: {listing(active)}. They moved estimates by up to {moved:.2g} standard errors; above 2, the "
        "data disagree with any passive arm. Intervals keep the width of the free fit.",
    )
    return replace(
        solution,
        estimate=replace(estimate, values=estimate.values + shift, leave_one_out=estimate.leave_one_out + shift),
        notices=(*solution.notices, notice),
    )


def _margins(model: Model, layout: ParameterLayout, scale: Array) -> dict[str, Callable[[Array], float]]:
    """For each matrix that is not wholly fixed, its least eigenvalue over its scale."""

    def margin(term: str, cell: str, values: Array) -> float:
        size = max(own for p, own in zip(layout.parameters, scale, strict=True) if (p.term, p.cell) == (term, cell))
        return model.terms[term].margin(model.at_typical(in_cell(layout.parameters, values, cell))) / size

    free = {(p.term, p.cell) for p, moves in zip(layout.parameters, layout.expand, strict=True) if moves.any()}
    return {
        model.terms[term].constraint + where(cell): functools.partial(margin, term, cell)
        for term, cell in sorted(free)
        if model.terms[term].constraint
    }
