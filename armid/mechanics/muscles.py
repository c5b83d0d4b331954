"""The six Hill-type muscles of OpenSim's arm26, each a fibre in series with an elastic tendon.

In shares of the peak force, each balances

    (a f_active(l) f_velocity(l̇) + f_passive(l)) cos α = f_tendon

where a is the activation, l the fibre's length as a share of its optimal length, and α the pennation angle. The muscle
keeps its thickness, so that l sin α is constant. The four curves are those of Thelen (2003), as OpenSim states them.

The constants are those of arm26, by the OpenSim Development Team (Reinbolt, Seth, Habib and Hamner), adapted from a
model by Kate Holzbaur, under CC BY 3.0. The lengths and moment arms are what OpenSim 4.6 computes for that model with
the shoulder at 0°, the elbow at 115° and the two joints' axes made parallel. They stand for every posture of a design.

The simulator compiles `muscle_state`, `path_at` and all that they call, so those must stay plain arithmetic on floats.
"""

import math
from typing import NamedTuple

import numpy as np

from armid.arrays import Array, Pair


class Muscle(NamedTuple):
    """One muscle's constants. All must be written as floats, since compiled code needs every muscle to have one type."""

    peak_force: float  # N
    fibre_length: float  # m, at which the active force is greatest
    tendon_length: float  # m, when slack
    pennation_sine: float  # sin α at the optimal length
    path_length: float  # m, of fibre and tendon together in the resting posture
    shoulder_arm: float  # m, the moment arm in that posture; positive for a flexor
    elbow_arm: float  # m
    shoulder_arm_slope: float  # m/rad, by which the moment arm changes as its joint flexes
    elbow_arm_slope: float  # m/rad


MUSCLES = (
    Muscle(798.52, 0.134, 0.143, 0.2079, 0.32098, -0.03746, -0.01964, -0.00356, 0.00144),  # triceps, long head
    Muscle(624.3, 0.1138, 0.098, 0.1564, 0.20998, 0.0, -0.01968, 0.0, 0.00141),  # triceps, lateral head
    Muscle(624.3, 0.1138, 0.0908, 0.1564, 0.19761, 0.0, -0.01968, 0.0, 0.00141),  # triceps, medial head
    Muscle(624.3, 0.1157, 0.2723, 0.0, 0.35118, 0.02157, 0.04546, -0.00114, -0.02073),  # biceps, long head
    Muscle(435.56, 0.1321, 0.1923, 0.0, 0.26829, 0.00743, 0.04546, -0.05645, -0.02073),  # biceps, short head
    Muscle(987.26, 0.0858, 0.0535, 0.0, 0.11165, 0.0, 0.02391, 0.0, -0.0027),  # brachialis
)

# The force–length curves. Lengths are shares of the optimal length, and forces shares of the peak force.
_ACTIVE_WIDTH = 0.5
_PASSIVE_SHAPE = 4.0
_PASSIVE_STRAIN = 0.6  # of the fibre, at which the passive force equals the peak force
_PASSIVE_RATE = _PASSIVE_SHAPE / _PASSIVE_STRAIN
_PASSIVE_SCALE = 1 / math.expm1(_PASSIVE_SHAPE)

# The force–velocity curve.
_FASTEST_SHORTENING = 10.0  # optimal lengths per second at full activation, at which the active force is zero
_SPEED_SHARE_AT_REST = 0.25  # the share of that speed which is left at no activation
_CURVATURE = 1 / 0.3  # of Hill's hyperbola
_LENGTHENING_SLOPE_RATIO = 2.0  # at rest, the curve is this much steeper in lengthening than in shortening
_LENGTHENING_PLATEAU = 1.8  # what f_velocity tends to in fast lengthening
_LARGEST_VELOCITY_FACTOR = 0.95 * _LENGTHENING_PLATEAU  # at the plateau itself the velocity would be infinite

# The tendon's curve, whose argument is the strain as a share of the strain at the peak force. An exponential toe joins
# a straight line through (1, 1), and `_TOE_END` is where their slopes agree.
_TOE_FORCE = 0.33
_TOE_SHAPE = 3.0
_TOE_SCALE = _TOE_FORCE / math.expm1(_TOE_SHAPE)
_TOE_END = 1 / (1 + (1 - _TOE_FORCE) / (_TOE_SHAPE * (_TOE_FORCE + _TOE_SCALE)))
_TOE_RATE = _TOE_SHAPE / _TOE_END
_TENDON_SLOPE = (1 - _TOE_FORCE) / (1 - _TOE_END)


class RestingMuscle(NamedTuple):
    """A muscle in the resting posture, linearised along its tendon."""

    length: float  # of the fibre, as a share of its optimal length
    force: float  # N
    fibre_stiffness: float  # N/m
    shortening_damping: float  # N s/m, of the fibre
    tendon_stiffness: float  # N/m

    @property
    def fibre_damping(self) -> float:
        """The damping in N s/m that a small oscillation meets: the mean of that in shortening and in lengthening."""
        return self.shortening_damping * (1 + _LENGTHENING_SLOPE_RATIO) / 2


def active_force(length: float) -> float:
    """Return f_active(l) = exp(−(l − 1)² / width)."""
    return math.exp(-((length - 1) ** 2) / _ACTIVE_WIDTH)


def passive_force(length: float) -> float:
    """Return f_passive(l), which is zero up to the optimal length and grows exponentially beyond it."""
    if length <= 1:
        return 0.0
    return _PASSIVE_SCALE * (math.exp(_PASSIVE_RATE * (length - 1)) - 1)


def tendon_force(relative_strain: float) -> float:
    """Return f_tendon, for a strain given as a share of the strain at the peak force. A slack tendon cannot push."""
    if relative_strain > _TOE_END:
        return _TOE_FORCE + _TENDON_SLOPE * (relative_strain - _TOE_END)
    return _TOE_SCALE * (math.exp(_TOE_RATE * max(relative_strain, 0.0)) - 1)


def fastest_shortening(activation: float) -> float:
    """Return the speed, in optimal lengths per second, at which the active force is zero."""
    return _FASTEST_SHORTENING * (_SPEED_SHARE_AT_REST + (1 - _SPEED_SHARE_AT_REST) * activation)


def fibre_velocity(velocity_factor: float) -> float:
    """Return the l̇, as a share v of the fastest shortening, at which f_velocity has this value.

    f_velocity is (1 + v) / (1 − curvature × v) in shortening, where v < 0. In lengthening it is a hyperbola that leaves
    1 more steeply and tends to the plateau.
    """
    factor = min(max(velocity_factor, 0.0), _LARGEST_VELOCITY_FACTOR)
    if factor < 1:
        chord_slope = 1 + _CURVATURE * factor
    else:
        slope_at_rest = _LENGTHENING_SLOPE_RATIO * (1 + _CURVATURE)
        chord_slope = slope_at_rest / (_LENGTHENING_PLATEAU - 1) * (_LENGTHENING_PLATEAU - factor)
    return (factor - 1) / chord_slope


def path_at(muscle: Muscle, displacement: Pair) -> tuple[float, Pair]:
    """Return the length of fibre and tendon together, and the two moment arms, all in m.

    A moment arm r is linear in its joint's displacement from rest, Δq in rad. The path shortens by ∫ r dq.
    """
    shoulder, elbow = displacement
    shoulder_arm = muscle.shoulder_arm + muscle.shoulder_arm_slope * shoulder
    elbow_arm = muscle.elbow_arm + muscle.elbow_arm_slope * elbow
    shortening = ((muscle.shoulder_arm + shoulder_arm) * shoulder + (muscle.elbow_arm + elbow_arm) * elbow) / 2
    return muscle.path_length - shortening, (shoulder_arm, elbow_arm)


def muscle_state(
    muscle: Muscle, length: float, path_length: float, activation: float, strain: float
) -> tuple[float, float]:
    """Solve the module's balance of forces for the fibre's velocity.

    Args:
        muscle: Its constants.
        length: l, as a share of the optimal length.
        path_length: Of fibre and tendon together, in m.
        activation: a, from 0 to 1.
        strain: The tendon's strain at the peak force.

    Returns:
        f_tendon as a share of the peak force, and l̇ in 1/s.
    """
    length_along_tendon = math.sqrt(length**2 - muscle.pennation_sine**2)  # l cos α
    tendon_stretch = path_length - muscle.fibre_length * length_along_tendon - muscle.tendon_length
    force = tendon_force(tendon_stretch / (strain * muscle.tendon_length))

    fibre_force = force * length / length_along_tendon
    velocity_factor = (fibre_force - passive_force(length)) / (activation * active_force(length))
    return force, fastest_shortening(activation) * fibre_velocity(velocity_factor)


def _resting_length(muscle: Muscle, activation: float, strain: float) -> float:
    """Return the l at which the fibre is still in the resting posture."""
    from scipy.optimize import brentq  # slow to import, and every design imports this module

    def velocity(length: float) -> float:
        return muscle_state(muscle, length, muscle.path_length, activation, strain)[1]

    almost_across_tendon = muscle.pennation_sine + 0.01
    with_slack_tendon = math.hypot(
        (muscle.path_length - muscle.tendon_length) / muscle.fibre_length, muscle.pennation_sine
    )
    return float(brentq(velocity, almost_across_tendon, with_slack_tendon, xtol=1e-15))


def resting_muscle(muscle: Muscle, activation: float, strain: float) -> RestingMuscle:
    """Linearise a muscle at rest, for an activation and for the tendon's strain at the peak force.

    With f = a f_active + f_passive, and in units of the peak force over the optimal length, the fibre's

        stiffness is  f′ cos² α + f sin² α / l,   where the second term comes from the change in pennation
        damping is    a f_active f_velocity′ cos² α
    """
    length = _resting_length(muscle, activation, strain)
    active = activation * active_force(length)
    passive = passive_force(length)
    active_slope = -2 * (length - 1) / _ACTIVE_WIDTH * active
    passive_slope = _PASSIVE_RATE * (passive + _PASSIVE_SCALE) if passive else 0.0
    velocity_slope = (1 + _CURVATURE) / fastest_shortening(activation)  # f_velocity′ in shortening

    sin_squared = (muscle.pennation_sine / length) ** 2
    cos_squared = 1 - sin_squared
    fibre_slope = (active_slope + passive_slope) * cos_squared + (active + passive) * sin_squared / length
    force = (active + passive) * math.sqrt(cos_squared)
    tendon_slope = min(_TOE_RATE * (force + _TOE_SCALE), _TENDON_SLOPE)

    newtons_per_metre = muscle.peak_force / muscle.fibre_length
    return RestingMuscle(
        length=length,
        force=muscle.peak_force * force,
        fibre_stiffness=newtons_per_metre * fibre_slope,
        shortening_damping=newtons_per_metre * active * velocity_slope * cos_squared,
        tendon_stiffness=muscle.peak_force / (strain * muscle.tendon_length) * tendon_slope,
    )


def joint_impedance(activation: float, strain: float) -> tuple[Array, Array]:
    """Return the joint stiffness K in N m/rad and damping B in N m s/rad that the muscles give at low frequency.

    A fibre with stiffness k and damping b, behind a tendon k_t, has the impedance k_t (k + b s) / (k_t + k + b s). Its
    first two terms in s are c k + c² b s, with c = k_t / (k_t + k). For moment arms r, these add c k r rᵀ to K and
    c² b r rᵀ to B. The muscle's steady force F adds −F ∂r/∂q to K. Both have the shape (2, 2).
    """
    stiffness = np.zeros((2, 2))
    damping = np.zeros((2, 2))
    for muscle in MUSCLES:
        resting = resting_muscle(muscle, activation, strain)
        fibre_share = resting.tendon_stiffness / (resting.tendon_stiffness + resting.fibre_stiffness)  # of a stretch
        moment_arms = (muscle.shoulder_arm, muscle.elbow_arm)
        to_joints = np.outer(moment_arms, moment_arms)
        stiffness += fibre_share * resting.fibre_stiffness * to_joints
        stiffness -= resting.force * np.diag([muscle.shoulder_arm_slope, muscle.elbow_arm_slope])
        damping += fibre_share**2 * resting.fibre_damping * to_joints
    return stiffness, damping
