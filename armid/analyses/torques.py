"""`armid.torques`: inverse dynamics of a recorded movement, split into its parts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from armid.analyses.fitted import Fit
from armid.arrays import Array
from armid.errors import ArmidError, system_faults
from armid.estimation.preparation.trial_signals import check_motors, check_two_links, common_step, too_short
from armid.files import PathLike
from armid.mechanics.anthropometry import predicted_parameters
from armid.mechanics.dynamics import gravity_torque, inertia_matrix, inverse_dynamics
from armid.mechanics.regressor import NAMES
from armid.model.two_link import TWO_LINK, joint_angles
from armid.recordings.recording import Recording, distinct_names
from armid.signals.smoothing import FLAT_RATIO, derivatives, half_width, highest_cutoff
from armid.signals.trial import Trial

# The parameters of the arm as a rigid body, which leave out its K and B.
_RIGID_BODY_PARAMETERS = {*NAMES["inertia"], *NAMES["gravity"], *NAMES["rotor"], *NAMES["offaxis"]}
# This many half-widths of the smoother are left out at each end of a trial, where the derivatives are unreliable.
_EDGE_HALF_WIDTHS = 2.5

Warp = Callable[[Array], Array]


@dataclass(frozen=True)
class _Kinematics:
    """The time (samples,) in s, and the joints' motion (samples, 2) in rad, rad/s and rad/s²."""

    time: Array
    angle: Array
    velocity: Array
    acceleration: Array


@system_faults()
def torques(
    recording: Recording, fit: Fit | PathLike | None = None, *, speed: float = 1.0, warp: Warp | None = None
) -> pd.DataFrame:
    """Return the joint torques of a recorded two-link movement, split into their parts (inverse dynamics).

    net = I q̈ + C q̇ + g = inertial + interaction + gravity, and muscle = net − external. The interaction torque is
    coupling + coriolis + centripetal. Signs are those of the torque that the motion takes.

    Args:
        recording: From `read` or `simulate`. It needs no force.
        fit: A `Fit`, or the path of a saved one, for the inertia. Without it the inertia comes from `[model] fixed`,
            or else from `[arm] body_mass`.
        speed: Gives the torques for the same path at this many times the speed, from 0.01 to 100.
        warp: Gives them at any other pace. It is a rising function from recorded to new times, both in s from the
            trial's start.

    Returns:
        A DataFrame with a row per sample, less each trial's ends. It has `trial`, `time` in s, the labels, `q1` and
        `q2` in rad, and each part at each joint in N m, as `net1` and `net2`. At another pace there is no external or
        muscle torque.
    """
    check_motors(recording)
    check_two_links(recording, "torques")
    if not 0.01 <= speed <= 100:
        raise ArmidError(f"speed is {speed:g}, but must be a factor from 0.01 to 100.")
    fitted_parameters = None if fit is None else _parameters_from_fit(fit)
    step = common_step(recording.trials)
    cutoff = min(recording.setup.fit.cutoff, highest_cutoff(step))
    edge = math.ceil(_EDGE_HALF_WIDTHS * half_width(cutoff) / step)

    tables = []
    for recorded, name in zip(recording.trials, distinct_names(recording.trials), strict=True):
        (trial,) = TWO_LINK.with_geometry([recorded])
        parameters = fitted_parameters or _parameters_from_setup(recording, trial)
        pieces = [piece for piece in trial.even_pieces(step) if len(piece.time) > 2 * edge]
        if not pieces:
            raise too_short(trial, "is too short to filter")
        for piece in pieces:
            motion, external_torque = _smooth_piece(piece, step, cutoff)
            if warp or speed != 1:
                motion = _change_pace(motion, trial.time[0], speed, warp)
                parts = _split_torque(motion, parameters)
            else:
                parts = _split_torque(motion, parameters)
                parts["external"] = external_torque
                parts["muscle"] = parts["net"] - external_torque
            tables.append(_tabulate(name, trial, motion, parts)[edge:-edge])
    return pd.concat(tables, ignore_index=True)


def _parameters_from_fit(source: Fit | PathLike) -> dict[str, float]:
    fit = source if isinstance(source, Fit) else Fit.load(source)
    if fit.limb != TWO_LINK.name or not fit.model.inertia:
        raise ArmidError(f"{source}: this fit has no joint inertia of two links. Fit two links, with the inertia term.")
    estimates = zip(fit.names, fit.values, strict=True)
    return {name: float(value) for name, value in estimates if name in _RIGID_BODY_PARAMETERS}


def _parameters_from_setup(recording: Recording, trial: Trial) -> dict[str, float]:
    """Return the parameters that [model] fixes, and the rest as the body's size predicts them.

    Gravity acts only if the model has that term, since body size cannot say which way is up.
    """
    model = recording.setup.model.for_arm(trial.arm)
    needed = list(NAMES["inertia"])
    if "gravity" in model.terms:
        needed += NAMES["gravity"]
    parameters = {name: value for name, value in predicted_parameters(trial.arm).items() if name in needed}
    parameters |= {name: float(value) for name, value in model.fixed.items() if name in _RIGID_BODY_PARAMETERS}
    missing = [name for name in needed if name not in parameters]
    if missing:
        raise ArmidError(
            f"{trial.source or 'the recording'}: torques need {', '.join(missing)}. Give a saved fit with --fit, or in the "
            "setup either [arm] body_mass with both lengths, or [model] fixed."
        )
    return parameters


def _smooth_piece(piece: Trial, step: float, cutoff: float) -> tuple[_Kinematics, Array]:
    """Return the smoothed motion, and the external torque (samples, 2) in N m, which is 0 if none was measured."""
    if "force" in piece.signals or "torque" in piece.signals:
        measured_angle, measured_torque = TWO_LINK.position_and_load([piece])
    else:
        measured_angle = joint_angles([piece])
        measured_torque = np.zeros((2, len(piece.time)))
    angle, velocity, acceleration = derivatives(measured_angle.T, step, cutoff / FLAT_RATIO, (0, 1, 2))
    (external_torque,) = derivatives(measured_torque.T, step, cutoff / FLAT_RATIO, (0,))
    return _Kinematics(piece.time, angle, velocity, acceleration), external_torque


def _change_pace(motion: _Kinematics, trial_start: float, speed: float, warp: Warp | None) -> _Kinematics:
    """Return the motion along the same path at another pace, timed from the trial's start.

    The recorded time r becomes t = warp(r) / speed. With primes for derivatives by r, the chain rule gives

        q̇ = ṙ q′,    q̈ = ṙ² q″ + r̈ q′,    where ṙ = 1 / t′ and r̈ = −t″ / t′³.
    """
    recorded_time = motion.time - trial_start
    new_time = np.asarray(warp(recorded_time) if warp else recorded_time, dtype=float) / speed
    if new_time.shape != recorded_time.shape or not (np.diff(new_time) > 0).all():
        raise ArmidError("warp must give one new time for each recorded one, in rising order.")
    slope = np.gradient(new_time, recorded_time, edge_order=2)
    curvature = np.gradient(slope, recorded_time, edge_order=2)
    pace = (1 / slope)[:, None]
    change_of_pace = (-curvature / slope**3)[:, None]
    velocity = pace * motion.velocity
    acceleration = pace**2 * motion.acceleration + change_of_pace * motion.velocity
    return _Kinematics(new_time, motion.angle, velocity, acceleration)


def _split_torque(motion: _Kinematics, parameters: Mapping[str, float]) -> dict[str, Array]:
    """Return the net torque I(q) q̈ + C(q, q̇) q̇ + g(q) and its parts, each (samples, 2) in N m.

    The inertial torque is that of I's diagonal, and the coupling torque that of its other entries. Of C q̇, the
    centripetal torque is what each joint's speed gives alone, and the Coriolis torque what only both together give.
    """
    inertia = inertia_matrix(motion.angle, parameters)
    gravity = gravity_torque(motion.angle, parameters)
    inertial = np.diagonal(inertia, axis1=1, axis2=2) * motion.acceleration
    coupling = inertia[:, 0, 1, None] * motion.acceleration[:, ::-1]

    def velocity_torque(velocity: Array) -> Array:
        return inverse_dynamics(motion.angle, velocity, (0, 0), parameters) - gravity

    of_both_joints = velocity_torque(motion.velocity)
    centripetal = velocity_torque(motion.velocity * [1, 0]) + velocity_torque(motion.velocity * [0, 1])
    return {
        "net": inverse_dynamics(motion.angle, motion.velocity, motion.acceleration, parameters),
        "inertial": inertial,
        "interaction": coupling + of_both_joints,
        "coupling": coupling,
        "coriolis": of_both_joints - centripetal,
        "centripetal": centripetal,
        "gravity": gravity,
    }


def _tabulate(trial_name: str, trial: Trial, motion: _Kinematics, parts: dict[str, Array]) -> pd.DataFrame:
    columns = {"trial": trial_name, "time": motion.time, **trial.labels}
    for name, values in {"q": motion.angle, **parts}.items():
        columns[f"{name}1"] = values[:, 0]
        columns[f"{name}2"] = values[:, 1]
    return pd.DataFrame(columns)
