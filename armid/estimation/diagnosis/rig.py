"""Checks for a rig that is described wrongly."""

from collections.abc import Iterator

import numpy as np

from armid.errors import Notice, listing
from armid.estimation.diagnosis.evidence import Evidence
from armid.estimation.diagnosis.experiment import large_movement
from armid.estimation.solving.instruments import has_command

_BODY_FACTOR = 2.0


def force_sign(evidence: Evidence) -> Iterator[Notice]:
    """A reversed sensor turns the limb's spring negative too. A robot that the subject moves has none."""
    against, sensor, limb = evidence.reversed_axes, evidence.recording.setup.sensor, evidence.model.limb
    if not against.any():
        return
    seen = f"The limb accelerates against the {'force' if evidence.fit.cells[0].force else 'torque'}"
    seen += "" if against.all() else f" along {listing(np.array(list('xyz'))[: len(against)][against])} only"
    if not _was_pushed(evidence):
        cause = (
            "and nothing shows that it was pushed: the subject is moving the robot, and these are the robot's mechanics"
        )
        yield Notice("force_sign", f"{seen}, {cause}. Only a perturbation reveals the limb's.")
    elif (signs := evidence.exchanged_axes) is not None:
        negated = listing(name for name, sign in zip(("fx", "fy"), signs, strict=True) if sign < 0)
        cure = "Exchange their names under [columns]" + f", and then reverse {negated} with [sensor] scale" * bool(
            negated
        )
        yield Notice("force_sign", f"The limb accelerates across the force, so fx and fy are exchanged. {cure}.")
    elif against.all():
        other = "hand" if sensor.force_on == "handle" else "handle"
        yield Notice("force_sign", f'{seen}, so its sign is reversed. Set [sensor] force_on = "{other}".')
    else:
        scale = np.resize(sensor.scale, len(limb.axes)) * np.where(against, -1, 1)
        listed = ", ".join(f"{factor:g}" for factor in scale)
        yield Notice("force_sign", f"{seen}, so that axis of the sensor is reversed. Set [sensor] scale = [{listed}].")


def _was_pushed(evidence: Evidence) -> bool:
    """Whether the hand shows a spring, of either sign, without being carried off by the subject's own plan."""
    trial_sets, stiffness = evidence.problem.trial_sets, evidence.model.stiffness
    if all(trial.unperturbed for trial in evidence.recording.trials) or any(large_movement(evidence)):
        return False
    if not stiffness or any(map(has_command, trial_sets)):
        return True
    fit, own = evidence.fit, [parameter.term == stiffness.name for parameter in evidence.fit.parameters]
    return bool((np.abs(fit.values) > 5 * fit.errors)[own].any())


def implausible_size(evidence: Evidence) -> Iterator[Notice]:
    fit, limb, inertia = evidence.fit, evidence.model.limb, evidence.model.inertia
    if not inertia:
        return
    size = np.abs(fit.matrices(fit.cells[0])[inertia.name]).max()
    (place, usual), (least, most) = limb.usual_inertia, limb.inertia_range
    if not least < size < most:
        slip = "degrees read as radians make it 57 times too small"
        slip = slip if size < most else "radians read as degrees make it 57 times too large"
        yield Notice(
            "implausible_size",
            f"The inertia {place} is {size:.2g} {inertia.unit}, where an adult's is {usual}. Check "
            f"[units]: {slip}. A {'force that is not in N' if fit.cells[0].force else 'torque that is not in N m'} needs "
            "[sensor] scale.",
        )
    elif not (fit.free_swing or fit.mean_subtracted or any(term.acts_at_rest for term in evidence.model.intrinsic)):
        rows = evidence.problem.trial_sets[0].equations
        if not limb.travel_range[0] < (travel := np.ptp(rows.position)) < limb.travel_range[1]:
            yield Notice(
                "implausible_size",
                f"The joint moves through {np.degrees(travel):.3g} degrees, which is unlike a perturbation about one "
                'posture. Check that [units] angle, "rad" or "deg", is that of the file.',
            )
    if message := limb.disproportion(fit.intervals_by_name(), fit.cells[0]):
        yield Notice("implausible_size", message)


def body_mismatch(evidence: Evidence) -> Iterator[Notice]:
    if not (predicted := evidence.fit.predicted):
        return
    table = evidence.fit.table()
    apart = [
        f"{name} is {table.loc[name, 'estimate']:.3g} against {value:.3g}"
        for name, value in predicted.items()
        if table.loc[name, "low"] > _BODY_FACTOR * value or table.loc[name, "high"] < value / _BODY_FACTOR
    ]
    if apart:
        yield Notice(
            "body_mismatch",
            f"The fit is over {_BODY_FACTOR:g} times off what body size predicts: {listing(apart)}. Check [arm] and "
            "[sensor] handle_mass, and whether a splint, a sling or the robot is counted as arm.",
        )
