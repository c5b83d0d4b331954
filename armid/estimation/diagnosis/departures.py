"""The checks of the model that fail, in words."""

from collections.abc import Iterator

from armid.errors import Notice
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.diagnosis.muscle import ALLOW_A_LAG
from armid.estimation.muscle.choice import may_lag
from armid.estimation.selection.alternatives import DelayedResponse, OmittedTerm, StretchResponse
from armid.estimation.selection.model_checks import Verdict
from armid.model.cell import where

_SHORTEST_CLEAR_REFLEX = DelayedResponse.LAGS[2]  # s. A shorter lag of negative gain could be a viscoelastic tissue.
_LONGEST_REFLEX = 0.095  # s. A later response may be voluntary.
_SHORTEST_WINDOW = 0.06  # s after the onset, that is ever advised
_MOST_UNEXPLAINED = 0.4  # of a misfit. A named departure that leaves more of it is not the whole cause.


def departures(context: FitContext) -> Iterator[Notice]:
    """Warn of each check that fails. A general misfit is named only where nothing else explains most of it."""
    selection = context.selection
    if not selection or context.is_reversed:
        return
    failed = context.failed_checks
    shared_reflex = ""
    if context.model.reflex and len(context.fit.cells) > 1:
        shared_reflex = " All cells share the reflex's delay and side: if those differ, fit the cells apart."
    in_a_movement = ""
    if context.fit.mean_subtracted and not context.model.settings.vary:
        in_a_movement = ' In a movement, a K that changes in time can look the same: try [model] vary = "time".'

    for name, verdict in failed.items():
        place = (
            f" It is clearest{where(verdict.cell)}, so contrasts with that cell are in doubt." if verdict.cell else ""
        )
        if isinstance(verdict.alternative, OmittedTerm):
            yield Notice("lack_of_fit", _omitted_term(verdict, verdict.alternative) + place)
        elif name == "delayed_response":
            yield Notice(
                "delayed_response", _delayed_response(context, verdict) + place + shared_reflex + in_a_movement
            )
        elif name == "nonlinear":
            yield Notice("nonlinear", _nonlinear(context, verdict) + place + shared_reflex + in_a_movement)
        elif name == "drift":
            yield Notice("drift", _drift(verdict))
        elif verdict.unexplained > _MOST_UNEXPLAINED or not (len(failed) > 1 or selection.unfitted):
            yield Notice("lack_of_fit", _misfit(context, verdict) + place + shared_reflex)


def _moves(verdict: Verdict) -> str:
    return f"moves {verdict.parameter} by about {verdict.check.shift:.0%} of scale"


def _omitted_term(verdict: Verdict, omitted: OmittedTerm) -> str:
    return (
        f'The data show {omitted.phrase}, and allowing for it {_moves(verdict)}. Add "{omitted.name}" to [model] terms.'
    )


def _delayed_response(context: FitContext, verdict: Verdict) -> str:
    load = context.model.limb.load_name
    is_stretch = isinstance(verdict.alternative, StretchResponse)
    is_continuous = context.problem.trial_sets[0].equations.is_continuous
    size = f"K and B include it, and allowing for it {_moves(verdict)}."
    if context.model.reflex:
        remedy = "The reflex that was fitted does not account for it."
    elif is_continuous:
        setting = '["stretch"]' if is_stretch else '["stiffness", "damping"] and reflex_form = "scaled"'
        remedy = f"Fit it with [model] reflex = {setting}, or report K and B as effective values."
    else:
        remedy = "Report K and B as effective values. To fit the reflex apart, record two minutes of stochastic force."

    if not (is_stretch or context.fit.muscle_rows or may_lag(context.fit.setup)) and verdict.lag < _LONGEST_REFLEX:
        size += f" A lag of the muscles' damping can look the same, and the setup rules that out. {ALLOW_A_LAG}"

    if is_stretch:
        return f"The {load} answers only a {verdict.kind} position, some 100 ms late, as a stretch reflex does. {size} {remedy}"
    seen = f"Part of the {load} follows the motion about {1000 * verdict.lag:.0f} ms late"
    if verdict.lag < _SHORTEST_CLEAR_REFLEX and verdict.size < 0:
        cause = "So short a lag does not tell a quick reflex from a viscoelastic tissue or strap."
        return f"{seen}. {cause} {size} Report the cutoff with them."
    if verdict.lag < _LONGEST_REFLEX:
        return f"{seen}, as a reflex does. {size} {remedy}"
    if is_continuous:
        return f"{seen}, as a slow reflex or a voluntary correction does. {size} {remedy}"

    end = max(verdict.lag - context.fit.filter_margin / 2, _SHORTEST_WINDOW)
    if context.fit.options.align in (None, "onset"):
        window = f'align = "onset" and window = [-0.1, {end:.2f}]'
    else:
        window = f"window to end {end:.2f} s after the perturbation starts"
    return f"{seen}, as a voluntary correction does. {size} To end the fit before it, set [fit] {window}."


def _nonlinear(context: FitContext, verdict: Verdict) -> str:
    if verdict.kind != "friction":
        return (
            f"The limb is {'softer' if verdict.size > 0 else 'stiffer'} for large displacements than for small ones, and "
            f"allowing for that {_moves(verdict)}. K holds only for this size of perturbation: report it, keep it equal "
            "between conditions, or use smaller ones."
        )
    is_like_friction = verdict.size > 0
    can_fit_friction = any(term.opposes_motion for term in context.model.limb.terms.values())
    seen = "Damping falls with speed, as with friction" if is_like_friction else "Damping rises with speed"
    cure = 'Add "friction" to [model] terms, or report' if is_like_friction and can_fit_friction else "Report"
    return f"{seen}, and allowing for that {_moves(verdict)}. {cure} B as that at this experiment's speeds."


def _drift(verdict: Verdict) -> str:
    return (
        f"K{where(verdict.cell)} {'rises' if verdict.size > 0 else 'falls'} from {1 - verdict.size / 2:.0%} to "
        f"{1 + verdict.size / 2:.0%} of its mean over the trials, and the estimates are that mean. Label the early and late "
        "trials as conditions; next time, give the subject feedback of their effort, and rests."
    )


def _misfit(context: FitContext, verdict: Verdict) -> str:
    if verdict.kind == "within_trials":
        return (
            f"K changes within the trial, by up to {verdict.size:.0%} of its mean, and the estimates are that mean. Follow it "
            'with [model] vary = "time", or fit a [fit] window in which it is steady.'
        )
    if verdict.kind == "curved":
        return (
            f"The model misses the same {verdict.size:.0%} of the force in trial after trial, and mostly not in proportion to "
            "the push: the hand's mass, B and K change as it moves this far. Weighting the frequencies otherwise "
            f"{_moves(verdict)}, which the intervals do not count. Push less far, or fit the joints."
        )
    return (
        f"The model misses the same {verdict.size:.0%} of the {context.model.limb.load_name} in trial after trial, and no "
        "flaw or departure that was tested explains most of it. Weighting the frequencies otherwise "
        f"{_moves(verdict)}, which the intervals do not count. Look at the residuals in the report."
    )
