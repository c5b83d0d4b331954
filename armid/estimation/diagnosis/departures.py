"""The checks of the model that fail, in words."""

from collections.abc import Iterator

import numpy as np

from armid.errors import Notice, amount
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.diagnosis.muscle import ALLOW_A_LAG
from armid.estimation.diagnosis.remedies import first_that_works
from armid.estimation.diagnosis.stretches import name_omitted_part
from armid.estimation.muscle.choice import may_lag
from armid.estimation.selection.alternatives import DelayedResponse, OmittedTerm, StretchResponse
from armid.estimation.selection.model_checks import Verdict
from armid.model.cell import where
from armid.results.intervals import half_interval

_SHORTEST_CLEAR_REFLEX = DelayedResponse.LAGS[2]  # s. A shorter lag of negative gain could be a viscoelastic tissue.
_LONGEST_REFLEX = 0.095  # s. A later response may be voluntary.
_SHORTEST_WINDOW = 0.06  # s after the onset, that is ever advised
_WINDOW_START = -0.1  # s after the onset
_WINDOW_SHARES = (1.0, 0.8, 0.6)  # of the time until a correction begins, at which to try to end the window
_LAG_UNDERRATED = 1.25  # A window that cuts a correction short makes it seem earlier, by about this factor.
_WIDEST_OF_USE = 0.5  # of the largest K. A window that leaves K more uncertain is not advised.
_MOST_UNEXPLAINED = 0.4  # of a misfit. A named departure that leaves more of it is not the whole cause.

_REPORT_AS_EFFECTIVE = "report K and B as effective values, which include the response"


def departures(context: FitContext) -> Iterator[Notice]:
    """Warn of each check that fails. A general misfit is named only where nothing else explains most of it."""
    selection = context.selection
    if not selection or context.is_reversed:
        return
    failed = context.failed_checks
    shared_reflex = ""
    if context.model.reflex and len(context.fit.cells) > 1:
        shared_reflex = (
            " One reflex was fitted to all conditions and postures. If its delay or side differs, fit each separately."
        )
    in_a_movement = ""
    if context.fit.mean_subtracted and not context.model.settings.vary:
        in_a_movement = ' In a movement, a K that changes in time can look the same: try [model] vary = "time".'

    for name, verdict in failed.items():
        place = (
            f" It is clearest{where(verdict.cell)}, so comparisons with those trials are in doubt."
            if verdict.cell
            else ""
        )
        if verdict.omitted and name == "delayed_response":
            yield Notice("delayed_response", name_omitted_part(context, verdict) + place)
        elif verdict.omitted:
            yield Notice("nonlinear", name_omitted_part(context, verdict) + place)
        elif isinstance(verdict.alternative, OmittedTerm):
            yield Notice("lack_of_fit", _omitted_term(context, verdict, verdict.alternative) + place)
        elif name == "delayed_response":
            yield Notice(
                "delayed_response", _delayed_response(context, verdict) + place + shared_reflex + in_a_movement
            )
        elif name == "nonlinear":
            yield Notice("nonlinear", _nonlinear(context, verdict) + place + shared_reflex + in_a_movement)
        elif name == "drift":
            yield Notice("drift", _drift(context, verdict))
        elif verdict.unexplained > _MOST_UNEXPLAINED or not (len(failed) > 1 or selection.unfitted):
            yield Notice("lack_of_fit", _misfit(context, verdict) + place + shared_reflex)


def _changes(context: FitContext, verdict: Verdict) -> str:
    return f"would change the estimates, most of all {context.shift_text(verdict.parameter, verdict.check.shift)}"


def _omitted_term(context: FitContext, verdict: Verdict, omitted: OmittedTerm) -> str:
    return (
        f"The data show {omitted.phrase}, and allowing for it {_changes(context, verdict)}. "
        f'Add "{omitted.name}" to [model] terms.'
    )


def _delayed_response(context: FitContext, verdict: Verdict) -> str:
    load = context.model.limb.load_name
    is_stretch = isinstance(verdict.alternative, StretchResponse)
    is_continuous = context.problem.trial_sets[0].equations.is_continuous
    size = f"The stiffness K and the damping B include it, and allowing for it {_changes(context, verdict)}."
    if not (is_stretch or context.fit.muscle_rows or may_lag(context.fit.setup)) and verdict.lag < _LONGEST_REFLEX:
        size += f" A lag of the muscles' damping can look the same, and the setup rules that out. {ALLOW_A_LAG}"
    if context.fit.muscle_rows and not is_stretch and verdict.lag < _LONGEST_REFLEX:
        size = (
            "The muscles' tendons can cause the same, and armid has fitted their lag. If that is the whole cause, the "
            "estimates stand. If there is a reflex too, the stiffness K and the damping B include it."
        )
    remedy = _reflex_remedy(context, is_stretch, is_continuous)

    if is_stretch:
        seen = f"The {load} responds only to a {verdict.kind} position, about 100 ms late"
        return f"{seen}, as a stretch reflex does. {size} {remedy}"
    seen = f"Part of the {load} follows the motion about {1000 * verdict.lag:.0f} ms late"
    if verdict.lag < _SHORTEST_CLEAR_REFLEX and verdict.size < 0:
        cause = "So short a delay could be a quick reflex, or a viscoelastic tissue or strap."
        return f"{seen}. {cause} {size} No window can leave it out, so report the cutoff frequency with K and B."
    if verdict.lag < _LONGEST_REFLEX:
        return f"{seen}, as a reflex does. {size} {remedy}"
    if is_continuous:
        return f"{seen}, as a slow reflex or a voluntary correction does. {size} {remedy}"
    return f"{seen}, as a voluntary correction does. {size} {_window_remedy(context, verdict.lag)}"


def _reflex_remedy(context: FitContext, is_stretch: bool, is_continuous: bool) -> str:
    settings = context.model.settings
    if context.model.reflex:
        return f"The reflex that was fitted does not account for it, so this warning will stay: {_REPORT_AS_EFFECTIVE}."
    if not is_continuous:
        return (
            f"With brief perturbations no setting will end this warning, so {_REPORT_AS_EFFECTIVE}. To estimate the "
            "reflex separately, record two minutes of a stochastic force."
        )
    if settings.vary or settings.covariates or context.model.edges:
        return f"A reflex cannot be fitted together with a K that varies, so this warning will stay: {_REPORT_AS_EFFECTIVE}."
    setting = '["stretch"]' if is_stretch else '["stiffness", "damping"] and reflex_form = "scaled"'
    return f"To estimate it separately, set [model] reflex = {setting}. Otherwise {_REPORT_AS_EFFECTIVE}."


def _window_remedy(context: FitContext, lag: float) -> str:
    """Advise a window that is seen to end before a correction which is `lag` s late, with what that costs in precision."""
    remedies = [{"fit.align": "onset", "fit.window": (_WINDOW_START, end)} for end in _window_ends(context, lag)]
    widest_of_use = _WIDEST_OF_USE * np.abs(context.fit.values[_is_stiffness(context)]).max()

    def ends_warning(tried: FitContext) -> bool:
        return "delayed_response" not in tried.failed_checks and _uncertainty_of_stiffness(tried) < widest_of_use

    shortened = first_that_works(context, remedies, ends_warning)
    if not shortened:
        return (
            "armid tried shorter windows, and none leaves the response out and still determines K and B. So this warning "
            f"will stay: {_REPORT_AS_EFFECTIVE}. Next time, ask the subject not to intervene."
        )
    assert shortened.fit.options.window
    start, end = shortened.fit.options.window
    remedy = (
        f'To end the fit before it, set [fit] align = "onset" and window = [{start:g}, {end:g}]. '
        "armid tried that, and it ends this warning."
    )
    uncertainty = _uncertainty_of_stiffness(shortened)
    if uncertainty:
        assert context.model.stiffness
        remedy += f" With less data, noise then leaves K uncertain by up to ±{amount(uncertainty, context.model.stiffness.unit)}."
    return remedy


def _window_ends(context: FitContext, lag: float) -> list[float]:
    """Return the times in s after the onset at which to try to end the window, the likeliest first."""
    options = context.fit.options
    ends = [share * (lag - context.fit.filter_margin / 2) for share in _WINDOW_SHARES]
    present_end = np.inf
    if options.align == "onset" and options.window:
        present_end = options.window[1]
        ends.append(_LAG_UNDERRATED * lag)
    rounded = dict.fromkeys(round(max(end, _SHORTEST_WINDOW), 2) for end in ends)
    return [end for end in rounded if end < present_end]


def _is_stiffness(context: FitContext) -> list[bool]:
    assert context.model.stiffness
    return [parameter.term == context.model.stiffness.name for parameter in context.fit.parameters]


def _uncertainty_of_stiffness(context: FitContext) -> float:
    """Return half the width of the widest 95% sampling interval in K."""
    return float(half_interval(context.fit.errors, context.fit.dof)[_is_stiffness(context)].max())


def _nonlinear(context: FitContext, verdict: Verdict) -> str:
    if verdict.kind != "friction":
        return (
            f"The limb is {'softer' if verdict.size > 0 else 'stiffer'} for large displacements than for small ones, and "
            f"allowing for that {_changes(context, verdict)}. No setting will end this warning. K applies only to this "
            "size of perturbation, so report the size, and keep it equal between conditions."
        )
    is_like_friction = verdict.size > 0
    can_fit_friction = any(term.opposes_motion for term in context.model.limb.terms.values())
    seen = "Damping falls with speed, as with friction" if is_like_friction else "Damping rises with speed"
    if is_like_friction and can_fit_friction and "friction" not in context.model.terms:
        remedy = 'Add "friction" to [model] terms, or report'
    else:
        remedy = "No setting will end this warning, so report"
    return f"{seen}, and allowing for that {_changes(context, verdict)}. {remedy} the speeds at which B was measured."


def _drift(context: FitContext, verdict: Verdict) -> str:
    if context.fit.variation.trials:
        return (
            f"K{where(verdict.cell)} changes over the trials in a way that its smooth curve does not follow, perhaps by a "
            "jump. Label the trials on either side of a jump as different conditions."
        )
    return (
        f"K{where(verdict.cell)} {'rises' if verdict.size > 0 else 'falls'} from {1 - verdict.size / 2:.0%} to "
        f"{1 + verdict.size / 2:.0%} of its mean over the trials, and the estimates are that mean. To follow K over the trials, "
        'set [model] vary = "trial". If the change is unwanted, give the subject rests next time, and feedback of their effort.'
    )


def _misfit(context: FitContext, verdict: Verdict) -> str:
    if verdict.kind == "within_trials":
        return (
            f"K changes within the trial, by up to {verdict.size:.0%} of its mean, and the estimates are that mean. "
            f"{_time_varying_remedy(context)}"
        )
    bias = f"Weighting the frequencies differently {_changes(context, verdict)}, which the intervals do not allow for."
    if verdict.kind == "curved" and not context.model.limb.is_at_hand:
        remedy = "Use" if context.fit.cells[0].pose else "Give [arm] chain, which allows for that, or use"
        return (
            f"The model misses the same {verdict.size:.0%} of the torque in trial after trial, and mostly not in proportion to "
            f"the push: the inertia and the weight's torque change as the limb moves this far. {bias} {remedy} smaller "
            "perturbations."
        )
    if verdict.kind == "curved":
        return (
            f"The model misses the same {verdict.size:.0%} of the force in trial after trial, and mostly not in proportion to "
            f"the push: the hand's mass, B and K change as it moves this far. {bias} Fit the joints instead of the hand, or "
            "use smaller perturbations."
        )
    return (
        f"The model misses the same {verdict.size:.0%} of the {context.model.limb.load_name} in trial after trial, and no "
        f"flaw or departure that was tested explains most of it. {bias} No setting is known to end this warning. Look at the "
        "residuals in the report."
    )


def _time_varying_remedy(context: FitContext) -> str:
    if context.model.reflex:
        return "A K that varies cannot be fitted together with a reflex, so this warning will stay."
    if context.problem.trial_sets[0].equations.is_continuous:
        return 'To estimate K as a curve over time, set [model] vary = "time".'
    return (
        'If the perturbations come at different times in different trials, [model] vary = "time" estimates K as a curve. '
        "Otherwise set [fit] window to a span in which the subject was steady, or report K as the mean."
    )
