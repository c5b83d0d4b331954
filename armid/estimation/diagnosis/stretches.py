"""Warnings about one joint that is moved through its range, or dropped."""

from collections.abc import Iterator

import numpy as np

from armid.arrays import rms
from armid.errors import Notice
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.diagnosis.position_noise import noise_in_acceleration
from armid.estimation.selection.model_checks import Verdict
from armid.estimation.stretches.travel import FEWEST_DROPS, is_large_stretch
from armid.model.cell import where
from armid.results.stretches import has_no_reflex, threshold_speed

_CUTOFF_FOR_SWINGS = 6.0  # Hz
_NOISY = 0.25
_GOOD_FIT = 0.8  # of the torque's variance. A fit that explains less may have missed a large reflex.
# In the swings of two real healthy knees, the one-sided part was 3 and 6% of the torque.
_HEALTHY_SHARE = 0.1
_ALSO_IN_HEALTH = (
    "But it is under a tenth of the torque, as it can be in a healthy knee, so it is no sign of spasticity."
)

LEVEL_IS_ZERO = "the angle is 0 where the limb is level, and rises as it is lifted: [arm] angle_offset_deg shifts it"


def name_omitted_part(context: FitContext, verdict: Verdict) -> str:
    """Return what the model lacks, and the setting that fits it."""
    is_one_swing = context.fit.free_swing and context.fit.trials < FEWEST_DROPS
    if verdict.omitted == "threshold":
        other_causes = f" {_ALSO_IN_HEALTH}" if context.fit.free_swing and verdict.size < _HEALTHY_SHARE else ""
        return (
            "Part of the torque resists only one direction of movement, and begins late, beyond some angle or speed. A spastic "
            f"stretch reflex does that.{other_causes} K and B include it, and may be far off. To fit it, set [model] "
            'reflex = ["threshold"].'
        )
    if verdict.omitted == "other side":
        return (
            "A reflex also resists the opposite direction, and the model has only one side for all trials. The other estimates "
            "include it. Cut the movements in each direction into trials of their own, and fit each direction separately."
        )
    if verdict.omitted == "friction":
        return 'Damping changes with speed, as with friction, so B holds only at these speeds. Add "friction" to [model] terms.'
    settings = context.model.settings
    terms = [name for name in settings.terms if name != "stiffness" and (name != "gravity" or "g1" in settings.fixed)]
    setting = "[" + ", ".join(f'"{name}"' for name in (*terms, "passive")) + "]"
    remedy = f"To fit it as a curve, set [model] terms = {setting}"
    if context.fit.free_swing and "i11" not in settings.fixed:
        remedy += ", and give i11 under fixed"
    if context.fit.free_swing and "gravity" not in settings.terms:
        remedy = 'Add "gravity" to [model] terms, with the angle 0 where the limb is level, and give g1 under fixed'
    elif is_one_swing:
        remedy = f'With {FEWEST_DROPS} or more swings it can be fitted as a curve, by the term "passive"'
    if context.fit.free_swing and "gravity" in settings.terms:
        remedy += f". But first check that {LEVEL_IS_ZERO}"
    return (
        "The elastic torque is not a straight line in the angle. Passive tissue stiffens toward the ends of a joint's range, and "
        f"the limb's weight changes too. One K does not describe that, and B is wrong with it. {remedy}."
    )


def threshold_not_given(context: FitContext) -> Iterator[Notice]:
    """Say where a threshold was asked for, and the data show no reflex, or one that depends on the speed alone."""
    fit = context.fit
    for cell in fit.cells:
        speed = threshold_speed(fit, cell.name)
        if has_no_reflex(fit, cell.name):
            yield Notice(
                "weak_parameter",
                f"No reflex stands out from the noise{where(cell.name)}. Its gain was held at 0, and its threshold means "
                "nothing. A reflex may still begin beyond the angles or the speeds that were tried.",
            )
        elif speed is not None:
            yield Notice(
                "assumed",
                f"The reflex{where(cell.name)} begins at a speed of about {max(np.degrees(speed), 0):.0f}°/s, and the "
                "data do not show that this depends on the angle. So threshold_lead was held at a very long time, and "
                "threshold_angle and threshold_gain mean nothing by themselves. Report that speed.",
            )


def slight_reflex(context: FitContext) -> Iterator[Notice]:
    """Warn of a reflex in a swing that is no larger than what healthy tissue, or a slow release, can give."""
    fit = context.fit
    has_converged = not any(notice.code == "not_converged" for notice in context.solution.notices)
    if not (fit.free_swing and fit.stretches and has_converged and fit.vaf > _GOOD_FIT):
        return
    for cell in fit.cells:
        stretches = [stretch for stretch in fit.stretches if stretch.cell == cell.name]
        reflex = np.concatenate([stretch.reflex - stretch.reflex.mean() for stretch in stretches])
        torque = np.concatenate([trace.measured for trace in fit.traces if trace.cell == cell.name])
        if 0 < rms(reflex) < _HEALTHY_SHARE * rms(torque):
            message = (
                f"The part of the torque that resists only one direction{where(cell.name)} was fitted as a reflex."
            )
            yield Notice("assumed", f"{message} {_ALSO_IN_HEALTH}")


def doubtful_level(context: FitContext) -> Iterator[Notice]:
    """With the angle's zero a few degrees off, the weight is misfitted, and that can pass for a reflex."""
    has_unexplained_failure = any(not verdict.omitted for verdict in context.failed_checks.values())
    if context.fit.free_swing and "gravity" in context.model.terms and has_unexplained_failure:
        yield Notice(
            "assumed", f"A wrong zero of the angle can also fail a check. It was assumed that {LEVEL_IS_ZERO}."
        )


def noisy_swing(context: FitContext) -> Iterator[Notice]:
    """A swing is slow, so a goniometer's noise in the acceleration can be filtered off at no cost."""
    fit = context.fit
    if not (fit.free_swing and fit.options.cutoff > _CUTOFF_FOR_SWINGS):
        return
    if not (context.is_a_stretch or is_large_stretch(context.problem)):
        return
    share = max(noise_in_acceleration(trial_set.equations) for trial_set in context.problem.trial_sets)
    if share > _NOISY:
        yield Notice(
            "weak_parameter",
            f"About {min(share, 1):.0%} of the acceleration's variance is the sensor's noise, which widens the intervals and can "
            f"bias the estimates. A leg swings at about 1 Hz, so set [fit] cutoff = {_CUTOFF_FOR_SWINGS:g}.",
        )
