"""The two-link arm driven by the muscles of mechanics/muscles.py, in place of joint springs and dampers.

    τ_subject = holding + noise + Σ r F,   over the muscles, with moment arms r in m and tendon forces F in N

The activation is constant, and the same in all muscles. Their torques do not cancel at rest, so `holding` balances them
as well as any steady load.

The state is that of two_link.py, followed by each fibre's length as a share of its optimal length.
"""

from typing import Any

import numpy as np

from armid.arrays import Array
from armid.mechanics.muscles import MUSCLES, Muscle, RestingMuscle, muscle_state, path_at, resting_muscle
from armid.simulation import two_link
from armid.simulation.compiling import compile_cached, compile_inline
from armid.simulation.design import Design
from armid.simulation.integrator import OdeProblem, runge_kutta
from armid.simulation.planar import add, scale, subtract
from armid.simulation.two_link import ANGLE, COMMAND, LINK_STATES, move_links, read_pair

# A fibre's mode only decays, so it needs stable steps and not short ones. Its rate counts for this share.
_DECAY_RATE_SHARE = 0.5

# The muscles as an array of records, which compiled code loops over faster than over a tuple.
_MUSCLE_RECORDS = np.array(list(MUSCLES), dtype=[(name, float) for name in Muscle._fields])

_CONSTANTS = np.dtype(
    [
        ("arm", two_link.CONSTANTS),  # whose stiffness and damping are not used
        ("activation", float),  # from 0 to 1
        ("tendon_strain", float),  # at the peak force
    ]
)


def _resting_muscles(design: Design) -> list[RestingMuscle]:
    subject = design.subject
    assert subject.co_contraction
    return [resting_muscle(muscle, subject.co_contraction, subject.tendon_strain) for muscle in MUSCLES]


def initial_state(design: Design, postures: Array) -> Array:
    """Return the state at rest in each posture (trials, 2), with every fibre at its resting length."""
    fibre_lengths = np.tile([resting.length for resting in _resting_muscles(design)], (len(postures), 1))
    return np.column_stack([two_link.initial_state(design, postures), fibre_lengths])


def trial_constants(design: Design, start: Array, step: float, random: np.random.Generator) -> Array:
    """Return a record for each initial state in `start`, for integration steps of `step` s."""
    constants = np.zeros(len(start), _CONSTANTS)
    constants["arm"] = two_link.trial_constants(design, start, step, random)
    constants["activation"] = design.subject.co_contraction
    constants["tendon_strain"] = design.subject.tendon_strain
    for muscle, resting in zip(MUSCLES, _resting_muscles(design), strict=True):
        constants["arm"]["holding_torque"] -= resting.force * np.array([muscle.shoulder_arm, muscle.elbow_arm])
    return constants


def fastest_rate(design: Design) -> float:
    """Return the rate in 1/s that the step must allow for: a fibre gives way to its tendon at (k + k_tendon) / b."""
    rates = [
        (resting.fibre_stiffness + resting.tendon_stiffness) / resting.shortening_damping
        for resting in _resting_muscles(design)
    ]
    return _DECAY_RATE_SHARE * max(rates)


@compile_inline
def _derivative(
    state: Array, constants: Any, inputs: Array, noise: Array, history: Array, now: float, slope: Array, observed: Array
) -> None:
    arm = constants.arm
    displacement = subtract(read_pair(state, ANGLE), arm.rest)
    torque = add(arm.holding_torque, scale(arm.motor_noise, read_pair(noise, 0)))
    for index, muscle in enumerate(_MUSCLE_RECORDS):
        path_length, moment_arms = path_at(muscle, displacement)
        fibre_length = state[LINK_STATES + index]
        relative_force, fibre_velocity = muscle_state(
            muscle, fibre_length, path_length, constants.activation, constants.tendon_strain
        )
        slope[LINK_STATES + index] = fibre_velocity
        torque = add(torque, scale(muscle.peak_force * relative_force, moment_arms))
    move_links(state, arm, read_pair(inputs, COMMAND), torque, slope, observed)


@compile_cached
def integrate(problem: OdeProblem, out: Array) -> None:
    """Fill `out` (trials, steps, channels) with what `two_link.integrate` observes."""
    runge_kutta(_derivative, problem, out)
