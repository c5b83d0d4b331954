"""What the subject means to do: a planned reach with its feedforward torque, and a change of stiffness."""

import numpy as np

from armid.arrays import Array
from armid.mechanics.dynamics import inverse_dynamics
from armid.mechanics.kinematics import forward_kinematics, joint_torque
from armid.simulation.design import Design, Subject
from armid.simulation.protocols import minimum_jerk

_CHANGE_TAKES = 0.05  # s


def stiffness_gain(subject: Subject, time: Array) -> Array:
    """The factor on K at each time."""
    when, factor = subject.stiffness_change or (0.0, 1.0)
    return 1 + (factor - 1) * minimum_jerk(time - when + _CHANGE_TAKES / 2, _CHANGE_TAKES)


def intentions(design: Design, time: Array) -> Array | None:
    """(places, times, 7): planned displacement, planned velocity, feedforward torque and the factor on K."""
    protocol, gain = design.protocol, stiffness_gain(design.subject, time)
    if protocol.kind == "reach":
        return np.array(
            [np.column_stack([*_reach(design, np.radians(target), time), gain]) for target in protocol.places]
        )
    if design.subject.stiffness_change:
        return np.array([np.column_stack([np.zeros((len(time), 6)), gain])] * len(protocol.places))
    return None


def _reach(design: Design, target: Array, time: Array) -> tuple[Array, Array, Array]:
    """Minimum jerk in the joints over the whole trial, with the torque that moves arm and handle along it."""
    subject, robot, duration = design.subject, design.robot, design.protocol.duration
    start = np.radians(design.protocol.postures_deg[0])

    def planned(at: Array) -> tuple[Array, ...]:
        shape, phase = np.polynomial.Polynomial([0, 0, 0, 10, -15, 6]), np.clip(at / duration, 0, 1)
        return tuple(np.outer(shape.deriv(order)(phase), target - start) / duration**order for order in range(3))

    shift, velocity, acceleration = planned(time)
    torque = inverse_dynamics(
        start + shift, velocity, acceleration, dict(zip(("a1+a4", "a2", "a3"), np.ravel(subject.inertia), strict=True))
    )
    if design.protocol.drive != "torque":
        speed = np.gradient(forward_kinematics(start + shift, design.arm), time, axis=0)
        force = -robot.point_mass * np.gradient(speed, time, axis=0) - robot.damping * speed
        force += subject.adapted * speed @ np.transpose(robot.field) + design.protocol.steady_load
        # The load at the start is already held.
        torque -= joint_torque(start + shift, force, design.arm) - joint_torque(
            start, np.array(design.protocol.steady_load), design.arm
        )
    late_shift, late_velocity, _ = planned(time - subject.reflex_delay)  # a reflex resists only what was not planned
    torque += late_shift @ np.transpose(subject.reflex_stiffness) + late_velocity @ np.transpose(subject.reflex_damping)
    return shift, velocity, torque
