"""Six Hill-type muscles, each a fibre in series with an elastic tendon.

In shares of the peak force, each balances

    (a f_active(l) f_velocity(l̇) + f_passive(l)) cos α = f_tendon

where a is the activation, l the fibre's length as a share of its optimal length, and α the pennation angle. The muscle
keeps its thickness, so that l sin α is constant. The tendon is linear, and the moment arms are constant. At each posture
of a design the fibres start at the same place on the ascending limb of f_active.

All constants are illustrative: they give an adult's order of stiffness, and are from no one's measurements.

The simulator compiles `muscle_state` and the three curves that it calls, so those must stay plain arithmetic on floats.
"""

import math
from typing import NamedTuple

import numpy as np

from armid.arrays import Array


class Muscle(NamedTuple):
    """One muscle's constants. All must be written as floats, since compiled code needs every muscle to have one type."""

    shoulder_arm: float  # m, the moment arm; positive for a flexor
    elbow_arm: float  # m
    peak_force: float  # N
    fibre_length: float  # m, at which the active force is greatest
    tendon_length: float  # m, when slack
    pennation_sine: float  # sin α at the optimal length


MUSCLES = (
    Muscle(0.045, 0.0, 1800.0, 0.12, 0.10, 0.26),  # shoulder flexor
    Muscle(0.0, 0.035, 1800.0, 0.10, 0.12, 0.17),  # elbow flexor
    Muscle(0.035, 0.03, 1100.0, 0.12, 0.20, 0.10),  # flexor of both joints
    Muscle(-0.045, 0.0, 1800.0, 0.12, 0.10, 0.26),  # shoulder extensor
    Muscle(0.0, -0.035, 1800.0, 0.10, 0.12, 0.17),  # elbow extensor
    Muscle(-0.035, -0.03, 1100.0, 0.12, 0.20, 0.10),  # extensor of both joints
)

RESTING_LENGTH = 0.8  # of every fibre, as a share of its optimal length

# The force–length curves. Lengths are shares of the optimal length, and forces shares of the peak force.
_ACTIVE_WIDTH = 0.45
_PASSIVE_AT_OPTIMUM = 0.02
_PASSIVE_RATE = 5.0

# The force–velocity curve.
_FASTEST_SHORTENING = 10.0  # optimal lengths per second, at which the active force is zero
_CURVATURE = 4.0  # of Hill's hyperbola
_SLOPE_AT_REST = 1 + _CURVATURE  # of f_velocity, by the velocity as a share of the fastest
_LENGTHENING_PLATEAU = 1.5  # what f_velocity tends to in fast lengthening
_LARGEST_VELOCITY_FACTOR = 1.45  # f_velocity is held below the plateau, where the velocity would be infinite


class RestingMuscle(NamedTuple):
    """A muscle at its resting length, linearised along its tendon."""

    relative_force: float  # as a share of the peak force
    fibre_stiffness: float  # N/m
    fibre_damping: float  # N s/m
    tendon_stiffness: float  # N/m


def active_force(length: float) -> float:
    """Return f_active(l) = exp(−((l − 1) / width)²)."""
    return math.exp(-(((length - 1) / _ACTIVE_WIDTH) ** 2))


def passive_force(length: float) -> float:
    """Return f_passive(l) = f_passive(1) exp(rate (l − 1))."""
    return _PASSIVE_AT_OPTIMUM * math.exp(_PASSIVE_RATE * (length - 1))


def fibre_velocity(velocity_factor: float) -> float:
    """Return the l̇, in optimal lengths per second, at which f_velocity has this value.

    With v = l̇ / fastest, f_velocity is (1 + v) / (1 − curvature × v) in shortening, where v < 0. In lengthening it is a
    hyperbola that leaves 1 with the same slope and tends to the plateau.
    """
    factor = min(max(velocity_factor, 0.0), _LARGEST_VELOCITY_FACTOR)
    if factor < 1:
        chord_slope = 1 + _CURVATURE * factor
    else:
        chord_slope = _SLOPE_AT_REST / (_LENGTHENING_PLATEAU - 1) * (_LENGTHENING_PLATEAU - factor)
    return _FASTEST_SHORTENING * (factor - 1) / chord_slope


def muscle_state(
    muscle: Muscle, length: float, stretch: float, activation: float, resting_force: float, strain: float
) -> tuple[float, float]:
    """Solve the module's balance of forces for the fibre's velocity.

    Args:
        muscle: Its constants.
        length: l, as a share of the optimal length.
        stretch: How far muscle and tendon together are beyond their resting length, in m.
        activation: a, from 0 to 1.
        resting_force: f_tendon at rest.
        strain: The tendon's strain at the peak force.

    Returns:
        f_tendon as a share of the peak force, and l̇ in 1/s.
    """
    length_along_tendon = math.sqrt(length**2 - muscle.pennation_sine**2)  # l cos α
    resting_along_tendon = math.sqrt(RESTING_LENGTH**2 - muscle.pennation_sine**2)
    tendon_stretch = stretch - muscle.fibre_length * (length_along_tendon - resting_along_tendon)
    tendon_force = max(resting_force + tendon_stretch / (strain * muscle.tendon_length), 0.0)  # it cannot push

    fibre_force = tendon_force * length / length_along_tendon
    velocity_factor = (fibre_force - passive_force(length)) / (activation * active_force(length))
    return tendon_force, fibre_velocity(velocity_factor)


def resting_muscle(muscle: Muscle, activation: float, strain: float) -> RestingMuscle:
    """Linearise a muscle at rest, for an activation and for the tendon's strain at the peak force.

    With f = a f_active + f_passive, and in units of the peak force over the optimal length, the fibre's

        stiffness is  f′ cos² α + f sin² α / l,   where the second term comes from the change in pennation
        damping is    a f_active f_velocity′ cos² α
    """
    length = RESTING_LENGTH
    active = activation * active_force(length)
    passive = passive_force(length)
    force = active + passive
    force_slope = -2 * (length - 1) / _ACTIVE_WIDTH**2 * active + _PASSIVE_RATE * passive
    sin_squared = (muscle.pennation_sine / length) ** 2
    cos_squared = 1 - sin_squared
    newtons_per_metre = muscle.peak_force / muscle.fibre_length
    return RestingMuscle(
        relative_force=force * math.sqrt(cos_squared),
        fibre_stiffness=newtons_per_metre * (force_slope * cos_squared + force * sin_squared / length),
        fibre_damping=newtons_per_metre * active * _SLOPE_AT_REST / _FASTEST_SHORTENING * cos_squared,
        tendon_stiffness=muscle.peak_force / (strain * muscle.tendon_length),
    )


def joint_impedance(activation: float, strain: float) -> tuple[Array, Array]:
    """Return the joint stiffness K in N m/rad and damping B in N m s/rad that the muscles give at low frequency.

    A fibre with stiffness k and damping b, behind a tendon k_t, has the impedance k_t (k + b s) / (k_t + k + b s). Its
    first two terms in s are c k + c² b s, with c = k_t / (k_t + k). For moment arms r, these add c k r rᵀ to K and
    c² b r rᵀ to B. Both have the shape (2, 2).
    """
    stiffness = np.zeros((2, 2))
    damping = np.zeros((2, 2))
    for muscle in MUSCLES:
        resting = resting_muscle(muscle, activation, strain)
        fibre_share = resting.tendon_stiffness / (resting.tendon_stiffness + resting.fibre_stiffness)  # of a stretch
        moment_arms = (muscle.shoulder_arm, muscle.elbow_arm)
        to_joints = np.outer(moment_arms, moment_arms)
        stiffness += fibre_share * resting.fibre_stiffness * to_joints
        damping += fibre_share**2 * resting.fibre_damping * to_joints
    return stiffness, damping
