"""Checks on the estimates themselves: whether they are well determined, and whether a passive limb can have them."""

from collections.abc import Iterator

import numpy as np

from armid.arrays import Array
from armid.errors import Notice, amount, listing
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.diagnosis.stretches import LEVEL_IS_ZERO
from armid.model.cell import where
from armid.model.parameters import Parameter, in_cell
from armid.model.terms import Term
from armid.results.intervals import half_interval

# A parameter is poorly determined if its 95% half-interval is above this share of its scale.
_WEAK = 0.3
# A physical limb lies within the error if one of this many random draws from that error is physical.
_DRAWS = 100
# A warning names no more than this many unphysical matrices.
_MOST_FAULTS = 6
# Nor does it name more than this many poorly determined parameters.
_MOST_NAMED = 6


def weak_parameters(context: FitContext) -> Iterator[Notice]:
    """Warn of poorly determined parameters, with one notice for all that have the same remedy."""
    fit = context.fit
    names_by_remedy: dict[str, list[str]] = {}
    for parameter, half_width, scale in zip(
        fit.parameters, half_interval(fit.errors, fit.dof), context.scales, strict=True
    ):
        term = context.model.terms[parameter.term]
        nonlinear = context.model.nonlinear_parameters.get(term.name)
        if term.shapes_a_curve or (term.factor and not term.varies):
            continue  # a curve's single coefficient, or the load that goes with a covariate, is of no interest in itself
        if term.factor:
            width = _width_of_slope(context, parameter, half_width)
        else:
            width = half_width / max(scale, nonlinear.least_scale if nonlinear else 0.0)
        if width > _WEAK:
            named = f"{parameter.name} (±{amount(half_width, parameter.unit)})"
            names_by_remedy.setdefault(_remedy(context, parameter), []).append(named)
    for remedy, names in names_by_remedy.items():
        yield Notice(
            "weak_parameter", f"The 95% confidence interval is wide for {listing(names, _MOST_NAMED)}. {remedy}"
        )


def _width_of_slope(context: FitContext, slope: Parameter, half_width: float) -> float:
    """Return what a slope's half-interval amounts to over half its covariate's range, as a share of its matrix's scale.

    The slope's own size would be no measure: a slope of 0 is a finding, if it is known well enough.
    """
    fit = context.fit
    term = context.model.terms[slope.term]
    typical_values = context.model.at_typical(in_cell(fit.parameters, fit.values, slope.cell))
    matrix_scale = max(abs(typical_values[name]) for name in context.model.terms[term.varies].names)
    return float(half_width * _covariate_range(context, term) / 2 / matrix_scale)


def _covariate_range(context: FitContext, slopes: Term) -> float:
    """Return the range of the covariate that a term's parameters are the slopes on."""
    least, _, most = context.fit.variation.typical[slopes.covariate]
    return most - least


def _remedy(context: FitContext, parameter: Parameter) -> str:
    """Say how a poorly determined parameter could be determined better."""
    model = context.model
    term = model.terms[parameter.term]
    if term.factor:
        return "Vary the covariate over a wider range, or record more trials."
    for name, (least, mean, most) in model.variation.typical.items():
        if term.per_cell and abs(mean) > most - least:
            return f"These are the values where {name} is 0, far outside its range. Subtract {mean:.3g} from it."
    postures = np.array([cell.angle for cell in context.fit.cells])
    remedy_by_posture = term.remedy(parameter, postures)
    if remedy_by_posture:
        return remedy_by_posture
    if context.fit.free_swing and context.is_a_stretch:
        return "Record more drops, from different heights, or give more under [model] fixed."
    if not model.reflex or model.is_for_stretches:
        return term.cure
    if model.has_stretch_reflex:
        return "A stretch reflex needs a minute or more of brisk steps to both sides, under a steady contraction."
    remedy = (
        "A reflex differs from the intrinsic K and B only at high frequencies, where these perturbations are weak. Record two "
        "minutes of a stochastic force with frequencies up to 15 Hz or more."
    )
    if model.settings.reflex_form == "matrix":
        remedy += ' With [model] reflex_form = "scaled" there are fewer parameters, and less data will do.'
    return remedy


def not_physical(context: FitContext) -> Iterator[Notice]:
    """Warn of values that no passive limb has, such as a spring that pushes away in some direction."""
    fit = context.fit
    faults = []
    for cell in fit.cells:
        cell_values = fit.cell_values(cell)
        for term in context.model.intrinsic:
            fault = term.fault(cell_values, where(cell.name))
            if fault and fault not in faults:
                faults.append(fault)
    if faults:
        named = "; ".join(faults[:_MOST_FAULTS])
        yield Notice("not_physical", f"No passive limb has these values: {named}. {_why_not_physical(context)}")


def _why_not_physical(context: FitContext) -> str:
    """Name the likeliest cause, by trying whether a physical limb lies within the sampling error, or within the total."""
    fit = context.fit
    if context.is_reversed:
        return "For the cause, see force_sign."
    swings_by_weight = fit.free_swing and any(term.acts_at_rest for term in context.model.intrinsic)
    if swings_by_weight and np.trace(fit.matrices(fit.cells[0]).get("inertia", np.ones((1, 1)))) < 0:
        return f"Check that {LEVEL_IS_ZERO}."
    if _is_physical_within(context, fit.covariance):
        return "Noise is enough to explain that. Record more trials, or set [model] physical = true to rule such values out."
    if context.named_cause:
        return f"For the likely cause, see {context.named_cause}."
    if fit.systematic:
        from_rig = fit.systematic.response @ fit.systematic.covariance @ fit.systematic.response.T
        if _is_physical_within(context, fit.covariance + from_rig):
            return "The systematic errors, of the rig or from a lag of the muscles, can explain that: see the total intervals."
    if swings_by_weight:
        return "Gravity needs the angle to be 0 where the link is level: set [arm] angle_offset_deg."
    return (
        "Neither noise nor the uncertainty of the rig explains that: the limb was not passive, or the setup is wrong."
    )


def _is_physical_within(context: FitContext, covariance: Array) -> bool:
    """Say whether each term of each cell is physical in some draw from a normal distribution about the estimate."""
    fit = context.fit
    draws = np.random.default_rng(0).multivariate_normal(fit.values, covariance, _DRAWS, check_valid="ignore")
    for cell in fit.cells:
        for term in context.model.intrinsic:
            if all(term.fault(fit.cell_values(cell, draw), "") for draw in draws):
                return False
    return True
