"""Checks for a rig that is described wrongly: a reversed sensor, a wrong unit, or an inertia that no such body has."""

import itertools
from collections.abc import Iterator

import numpy as np

from armid.errors import Notice, listing
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.diagnosis.experiment import large_movement
from armid.estimation.solving.instruments import has_command
from armid.estimation.stretches.travel import is_large_stretch
from armid.model.terms import Term

# The limb clearly has a spring if some entry of K lies this many standard errors from zero.
_CLEAR_SPRING = 5
# An inertia is at odds with the body's size if its whole interval lies beyond this factor from the prediction.
_BODY_FACTOR = 2.0


def force_sign(context: FitContext) -> Iterator[Notice]:
    """Warn if the limb accelerates against the load, and say which setting would mend that."""
    if context.reversed_axes.any():
        yield Notice("force_sign", _explain_reversal(context))


def _explain_reversal(context: FitContext) -> str:
    limb = context.model.limb
    sensor = context.recording.setup.sensor
    sensor_axes = (limb.hand or limb).axes
    is_reversed = context.reversed_axes
    symptom = f"The limb accelerates against the {'force' if context.fit.cells[0].force else 'torque'}"
    if not is_reversed.all():
        symptom += f" along {listing(itertools.compress(sensor_axes, is_reversed))} only"

    if not _was_pushed(context):
        return (
            f"{symptom}, and nothing shows that it was pushed: the subject is moving the robot, and these are the robot's "
            "mechanics. Only a perturbation reveals the limb's."
        )
    if context.exchanged_axes is not None:
        columns = [f"f{axis}" for axis in sensor_axes]
        remedy = "Exchange their names under [columns]"
        to_reverse = listing(itertools.compress(columns, context.exchanged_axes < 0))
        if to_reverse:
            remedy += f", and then reverse {to_reverse} with [sensor] scale"
        return f"The limb accelerates across the force, so {' and '.join(columns)} are exchanged. {remedy}."
    if is_reversed.all():
        other_side = "hand" if sensor.force_on == "handle" else "handle"
        return f'{symptom}, so its sign is reversed. Set [sensor] force_on = "{other_side}".'
    scale = np.resize(sensor.scale, len(is_reversed)) * np.where(is_reversed, -1, 1)
    factors = ", ".join(f"{factor:g}" for factor in scale)
    return f"{symptom}, so that axis of the sensor is reversed. Set [sensor] scale = [{factors}]."


def _was_pushed(context: FitContext) -> bool:
    """Say whether the limb was perturbed, and not carried off by the subject's own plan.

    Without a command, the sign of that is a spring, whether positive or negative. A reversed sensor turns the limb's
    spring negative, whereas a robot that the subject moves has none.
    """
    if all(trial.unperturbed for trial in context.recording.trials) or any(large_movement(context)):
        return False
    stiffness = context.model.stiffness
    if not stiffness or any(has_command(trial_set) for trial_set in context.problem.trial_sets):
        return True
    fit = context.fit
    is_stiffness = [parameter.term == stiffness.name for parameter in fit.parameters]
    is_significant = np.abs(fit.values) > _CLEAR_SPRING * fit.errors
    return bool(is_significant[is_stiffness].any())


def implausible_size(context: FitContext) -> Iterator[Notice]:
    """Warn of an inertia, a range of motion or proportions that no person has. A wrong unit is the usual cause."""
    fit = context.fit
    inertia = context.model.inertia
    if not inertia:
        return
    wrong_unit = _implausible_inertia(context, inertia) or _implausible_travel(context)
    if wrong_unit:
        yield Notice("implausible_size", wrong_unit)
    disproportion = context.model.limb.disproportion(fit.intervals_by_name(), fit.cells[0])
    if disproportion:
        yield Notice("implausible_size", disproportion)


def _implausible_inertia(context: FitContext, inertia: Term) -> str | None:
    limb = context.model.limb
    cell = context.fit.cells[0]
    size = np.abs(context.fit.matrices(cell)[inertia.name]).max()
    least, most = limb.inertia_range
    if least < size < most:
        return None
    if size < most:
        wrong_angle = "degrees read as radians make it 57 times too small"
    else:
        wrong_angle = "radians read as degrees make it 57 times too large"
    wrong_load = "force that is not in N" if cell.force else "torque that is not in N m"
    place, usual = limb.usual_inertia
    return (
        f"The inertia {place} is {size:.2g} {inertia.unit}, where an adult's is {usual}. Check "
        f"[units]: {wrong_angle}. A {wrong_load} needs [sensor] scale."
    )


def _implausible_travel(context: FitContext) -> str | None:
    fit = context.fit
    may_travel_far = fit.free_swing or fit.mean_subtracted or any(term.acts_at_rest for term in context.model.intrinsic)
    if may_travel_far or context.is_a_stretch or is_large_stretch(context.problem):
        return None
    travel = np.ptp(context.problem.trial_sets[0].equations.position)
    least, most = context.model.limb.travel_range
    if least < travel < most:
        return None
    return (
        f"The joint moves through {np.degrees(travel):.3g} degrees, which is unlike a perturbation about one "
        'posture. Check that [units] angle, "rad" or "deg", is that of the file.'
    )


def body_mismatch(context: FitContext) -> Iterator[Notice]:
    """Warn of inertias that lie far from those which the subject's body size predicts."""
    if not context.fit.predicted or context.model.settings.prior:  # A prior has a stricter test of its own.
        return
    table = context.fit.table()
    mismatches = []
    for name, predicted in context.fit.predicted.items():
        if table.loc[name, "low"] > _BODY_FACTOR * predicted or table.loc[name, "high"] < predicted / _BODY_FACTOR:
            mismatches.append(
                f"{name} is {table.loc[name, 'estimate']:.3g} instead of {predicted:.3g} {table.loc[name, 'unit']}"
            )
    if mismatches:
        yield Notice(
            "body_mismatch",
            f"The inertia differs by over a factor of {_BODY_FACTOR:g} from what body size predicts: {listing(mismatches)}. "
            "Check [arm] and [sensor] handle_mass, and whether a splint, a sling or the robot is counted as arm.",
        )
