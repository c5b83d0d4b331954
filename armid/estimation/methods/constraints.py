"""Moving an estimate to the nearest one that a passive limb can have, with distance measured by its covariance."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, listing
from armid.estimation.methods.result import MethodResult
from armid.estimation.preparation.problem import Problem
from armid.estimation.solving.moments import ParameterEstimate
from armid.model.cell import where
from armid.model.model import Model
from armid.model.parameters import ParameterLayout, in_cell, scales

# A constrained matrix keeps its least eigenvalue above this share of its scale, so that it is definite, and not merely
# on the edge. A constraint that is met with less than this to spare counts as active.
_MARGIN = 1e-3
# Each principal variance is raised to this share of the largest, so that the search can move in every direction.
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class _Constraints:
    """One constraint for each matrix of the model that is not wholly fixed.

    Attributes:
        scale_of: The scale of each of those matrices, by its term and its cell.
    """

    model: Model
    layout: ParameterLayout
    scale_of: dict[tuple[str, str], float]

    @classmethod
    def for_values(cls, model: Model, layout: ParameterLayout, values: Array) -> "_Constraints":
        """Collect the constraints, with the scales that the matrices have at these `values`."""
        scale_of: dict[tuple[str, str], float] = {}
        constrained = set()
        is_free = np.count_nonzero(layout.expand, axis=1) > 0
        for parameter, scale, free in zip(layout.parameters, scales(layout.parameters, values), is_free, strict=True):
            matrix = (parameter.term, parameter.cell)
            scale_of[matrix] = max(scale, scale_of.get(matrix, 0.0))
            if free and model.terms[parameter.term].constraint:
                constrained.add(matrix)
        return cls(model, layout, {matrix: scale_of[matrix] for matrix in sorted(constrained)})

    @property
    def names(self) -> list[str]:
        return [self.model.terms[term].constraint + where(cell) for term, cell in self.scale_of]

    def margins(self, values: Array) -> Array:
        """Return each matrix's least eigenvalue over its scale. All are positive for a physical limb."""
        margins = []
        for (term, cell), scale in self.scale_of.items():
            cell_values = self.model.at_typical(in_cell(self.layout.parameters, values, cell))
            margins.append(self.model.terms[term].margin(cell_values) / scale)
        return np.array(margins)


def made_physical(solution: MethodResult, problem: Problem) -> MethodResult:
    """Make the inertia positive definite at every posture, and likewise the symmetric parts of K and B.

    The estimate moves by the δ that minimises δᵀ V⁻¹ δ under those constraints, where V is its covariance. So the least
    certain parameters move most. With V = R Rᵀ and δ = R u, that is the shortest u.
    """
    estimate = solution.estimate
    layout = solution.layout or problem.layout
    constraints = _Constraints.for_values(problem.model, layout, estimate.values)
    if (constraints.margins(estimate.values) > 0).all():
        return solution

    root = _covariance_root(estimate, layout)

    def slack(step: Array) -> Array:
        return constraints.margins(estimate.values + root @ step) - _MARGIN

    step = _shortest_feasible_step(slack, size=root.shape[1])
    final_slack = slack(step)
    if final_slack.min() < -_MARGIN / 2:
        raise ArmidError(
            "no physical arm is near these data. Fit without [model] physical and read the warnings; check [model] fixed."
        )

    shift = root @ step
    has_moved = shift != 0  # a fixed parameter has not, and has no standard error
    errors = np.sqrt(np.diag(estimate.covariance))
    largest_move = np.abs(shift[has_moved] / errors[has_moved]).max(initial=0)
    active = [name for name, spare in zip(constraints.names, final_slack, strict=True) if spare < _MARGIN]
    notice = Notice(
        "constrained",
        f"Active constraints: {listing(active)}. They moved estimates by up to {largest_move:.2g} standard errors; above 2, "
        "the data disagree with any passive arm. The confidence intervals are as wide as without the constraints.",
    )
    shifted = replace(estimate, values=estimate.values + shift, leave_one_out=estimate.leave_one_out + shift)
    return replace(solution, estimate=shifted, notices=(*solution.notices, notice))


def _covariance_root(estimate: ParameterEstimate, layout: ParameterLayout) -> Array:
    """Return R (parameters, free), for which R Rᵀ is proportional to the covariance.

    Its longest column is as long as the largest parameter, so that the steps of the search are of the order of 1 or less.
    """
    to_free = np.linalg.pinv(layout.expand)
    variances, directions = np.linalg.eigh(to_free @ estimate.covariance @ to_free.T)
    relative_deviations = np.sqrt(np.maximum(variances / variances.max(), _LEAST_VARIANCE))
    return layout.expand @ (directions * relative_deviations) * scales(layout.parameters, estimate.values).max()


def _shortest_feasible_step(slack: Callable[[Array], Array], size: int) -> Array:
    """Minimise u·u over vectors u of this `size`, subject to slack(u) ≥ 0."""
    from scipy.optimize import minimize

    result = minimize(
        lambda step: step @ step,
        np.zeros(size),
        jac=lambda step: 2 * step,
        constraints={"type": "ineq", "fun": slack},
        method="SLSQP",
        options={"ftol": 1e-12, "maxiter": 500},
    )
    return result.x
