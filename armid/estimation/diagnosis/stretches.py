"""Warnings about one joint that is moved through its range, or dropped."""

from collections.abc import Iterator

import numpy as np

from armid.errors import Notice
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.selection.model_checks import Verdict
from armid.model.cell import where
from armid.results.stretches import has_no_reflex, threshold_speed


def name_omitted_part(context: FitContext, verdict: Verdict) -> str:
    """Return what the model lacks, and the setting that fits it."""
    if verdict.omitted == "threshold":
        return (
            "Part of the torque resists only one direction of movement, and begins late, beyond some angle or speed. A spastic "
            'stretch reflex does that. K and B include it, and may be far off. To fit it, set [model] reflex = ["threshold"].'
        )
    if verdict.omitted == "friction":
        return 'Damping changes with speed, as with friction, so B holds only at these speeds. Add "friction" to [model] terms.'
    settings = context.model.settings
    terms = [name for name in settings.terms if name != "stiffness" and (name != "gravity" or "g1" in settings.fixed)]
    setting = "[" + ", ".join(f'"{name}"' for name in (*terms, "passive")) + "]"
    remedy = f"To fit it as a curve, set [model] terms = {setting}"
    if context.fit.free_swing and "i11" not in settings.fixed:
        remedy += ", and give i11 under fixed"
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
                f"The reflex{where(cell.name)} begins at a speed of about {np.degrees(speed):.0f}°/s, and the data do not show "
                "that this depends on the angle. So threshold_lead was held at a very long time, and threshold_angle and "
                "threshold_gain mean nothing by themselves. Report that speed.",
            )
