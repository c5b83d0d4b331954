"""The two-link arm under a given torque, with the derivatives of its motion by its parameters, for output error.

The arm obeys τ(q, q̇, q̈; θ) = W θ = u + offset, where W is the regressor and u the given torque. Differentiating that by
one unknown gives the equation of that unknown's sensitivity δq:

    I δq̈ + (∂τ/∂q̇) δq̇ + (∂τ/∂q) δq = −w

For a parameter, w is its column of W. For a torque offset, it is −1 at that joint. For an initial value it is 0, and δq or
δq̇ starts at 1. The unknowns, or "columns", are in this order:

    4   the initial q1, q2, q̇1 and q̇2
    2   the torque offsets
    11  a1+a4, a2, a3, k11, k12, k21, k22, b11, b12, b21, b22
    any further ones, whose w the caller gives

Each Runge–Kutta step moves the arm first, and then all the columns at once, one to each SIMD lane. batched.py explains
lanes, and why the code for them works on tuples and on one record on the stack.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from armid.arrays import Array, Pair
from armid.mechanics.equations import inertia_entries, velocity_torque
from armid.simulation.compiling import compile_cached, compile_inline, make_stack_allocator
from armid.simulation.integrator import Four, advance, finish_step, read_lane
from armid.simulation.planar import Symmetric, multiply_symmetric

PARAMETERS = 11
_INITIAL_VALUES = 4
NUISANCES = _INITIAL_VALUES + 2  # with the torque offsets

_MOST_COLUMNS = 32  # fixed, because the loop over columns is vectorised; it leaves room for a reflex's nine
_STAGES = 4

_COLUMNS = np.dtype(
    [
        ("state", float, (4, _MOST_COLUMNS)),  # δq1, δq2, δq̇1 and δq̇2
        ("forcing", float, (_STAGES, 2, _MOST_COLUMNS)),  # w at each stage of the present step, and each joint
    ]
)
_allocate_columns = make_stack_allocator(_COLUMNS)


class _ArmConstants(NamedTuple):
    """The arm's parameters in SI, and the angles in rad at which its springs are at rest."""

    a14: float
    a2: float
    a3: float
    k11: float
    k12: float
    k21: float
    k22: float
    b11: float
    b12: float
    b21: float
    b22: float
    rest1: float
    rest2: float


class _Linearisation(NamedTuple):
    """The coefficients of the sensitivities' equation at one stage. A `Four` is a matrix's entries 11, 12, 21 and 22."""

    inverse_inertia: Symmetric  # I⁻¹
    stiffness: Four  # ∂τ/∂q
    damping: Four  # ∂τ/∂q̇


def motion_and_derivatives(
    values: Array, nuisances: Array, rest: Array, inputs: Array, step: float, only_nuisances: bool = False
) -> Array:
    """Simulate the arm over several segments of data, with the derivatives of its angles by each unknown.

    Args:
        values: The PARAMETERS in SI, in the module's order.
        nuisances: Shape (segments, 6): each segment's initial q in rad, initial q̇ in rad/s and torque offset in N m.
        rest: The angles in rad at which the springs pull with no torque, shape (2,).
        inputs: Shape (segments, 2 steps + 1, 2 + 2 further columns), at every half step: the torque at each joint in
            N m, and then each further column's w at each joint.
        step: In s.
        only_nuisances: Whether to return the derivatives by the nuisances alone.

    Returns:
        Shape (1 + columns, 2, segments, steps): the angles in rad, and then their derivative by each column.
    """
    segment_count, half_step_count, channel_count = inputs.shape
    further_columns = channel_count // 2 - 1
    column_count = NUISANCES + PARAMETERS + further_columns
    if column_count > _MOST_COLUMNS:
        raise ValueError(f"there is room for {_MOST_COLUMNS} columns")
    if only_nuisances:
        column_count = NUISANCES

    arm = _ArmConstants(*np.append(values, rest).tolist())
    out = np.empty((segment_count, half_step_count // 2, 2, 1 + column_count))
    _integrate(arm, np.ascontiguousarray(nuisances), np.ascontiguousarray(inputs), step, out)
    return out.transpose(3, 2, 0, 1)


@compile_cached
def _integrate(arm: _ArmConstants, nuisances: Array, all_inputs: Array, step: float, out: Array) -> None:
    """Fill `out` (segments, steps, 2, 1 + columns)."""
    segment_count, step_count, _, _ = out.shape
    column_count = out.shape[3] - 1
    columns = _allocate_columns()

    for segment in range(segment_count):
        q1, q2, v1, v2, offset1, offset2 = nuisances[segment]
        state = (q1, q2, v1, v2)
        offset = (offset1, offset2)
        inputs = all_inputs[segment]
        _reset_columns(columns)

        for index in range(step_count):
            for joint in range(2):
                out[segment, index, joint, 0] = state[joint]
                for column in range(column_count):
                    out[segment, index, joint, 1 + column] = columns.state[joint, column]

            start, middle, end = 2 * index, 2 * index + 1, 2 * index + 2
            k1, linear1 = _arm_stage(state, arm, offset, inputs, start, columns, 0)
            k2, linear2 = _arm_stage(advance(state, step / 2, k1), arm, offset, inputs, middle, columns, 1)
            k3, linear3 = _arm_stage(advance(state, step / 2, k2), arm, offset, inputs, middle, columns, 2)
            k4, linear4 = _arm_stage(advance(state, step, k3), arm, offset, inputs, end, columns, 3)
            state = finish_step(state, step, k1, k2, k3, k4)
            _step_columns(columns, (linear1, linear2, linear3, linear4), step)


@compile_inline
def _reset_columns(columns: Any) -> None:
    """Set every sensitivity to its initial value, and set the w that never change."""
    columns.state[:] = 0
    columns.forcing[:] = 0
    for entry in range(_INITIAL_VALUES):
        columns.state[entry, entry] = 1
    for stage in range(_STAGES):
        for joint in range(2):
            columns.forcing[stage, joint, _INITIAL_VALUES + joint] = -1


@compile_inline
def _arm_stage(
    state: Four, arm: _ArmConstants, offset: Pair, inputs: Array, instant: int, columns: Any, stage: int
) -> tuple[Four, _Linearisation]:
    """Return the slope of the arm's state (q1, q2, q̇1, q̇2) and the linearisation there, and write this stage's w.

    `instant` counts half steps, and is the row of `inputs` to read.
    """
    q1, q2, v1, v2 = state
    d1, d2 = q1 - arm.rest1, q2 - arm.rest2
    cos_elbow, sin_elbow = math.cos(q2), math.sin(q2)

    i11, i12, i22 = inertia_entries(arm.a14, arm.a2, arm.a3 * cos_elbow)
    reciprocal = 1 / (i11 * i22 - i12 * i12)
    inverse_inertia = (reciprocal * i22, -reciprocal * i12, reciprocal * i11)

    # C q̇ is the Coriolis factor times these products of velocities.
    coriolis_factor = arm.a3 * sin_elbow
    products1, products2 = velocity_torque(1.0, v1, v2)
    impedance1 = arm.k11 * d1 + arm.k12 * d2 + arm.b11 * v1 + arm.b12 * v2
    impedance2 = arm.k21 * d1 + arm.k22 * d2 + arm.b21 * v1 + arm.b22 * v2
    net_torque1 = inputs[instant, 0] + offset[0] - impedance1 - coriolis_factor * products1
    net_torque2 = inputs[instant, 1] + offset[1] - impedance2 - coriolis_factor * products2
    acceleration1, acceleration2 = multiply_symmetric(inverse_inertia, (net_torque1, net_torque2))

    # a3 multiplies cos q2 × (these accelerations) + sin q2 × (the products of velocities).
    coupled1 = 2 * acceleration1 + acceleration2
    coupled2 = acceleration1
    a3_column1 = cos_elbow * coupled1 + sin_elbow * products1
    a3_column2 = cos_elbow * coupled2 + sin_elbow * products2

    # The two rows of W, restated from mechanics/regressor.py for speed.
    fore_acceleration = acceleration1 + acceleration2
    shoulder_row = (acceleration1, fore_acceleration, a3_column1, d1, d2, 0.0, 0.0, v1, v2, 0.0, 0.0)
    elbow_row = (0.0, fore_acceleration, a3_column2, 0.0, 0.0, d1, d2, 0.0, 0.0, v1, v2)
    for parameter in range(PARAMETERS):
        columns.forcing[stage, 0, NUISANCES + parameter] = shoulder_row[parameter]
        columns.forcing[stage, 1, NUISANCES + parameter] = elbow_row[parameter]
    for further in range(inputs.shape[1] // 2 - 1):
        columns.forcing[stage, 0, NUISANCES + PARAMETERS + further] = inputs[instant, 2 + 2 * further]
        columns.forcing[stage, 1, NUISANCES + PARAMETERS + further] = inputs[instant, 3 + 2 * further]

    # Beyond K and B, only a3's column depends on q2 and on q̇.
    stiffness = (
        arm.k11,
        arm.k12 + arm.a3 * (cos_elbow * products1 - sin_elbow * coupled1),
        arm.k21,
        arm.k22 + arm.a3 * (cos_elbow * products2 - sin_elbow * coupled2),
    )
    damping = (
        arm.b11 - 2 * coriolis_factor * v2,
        arm.b12 - 2 * coriolis_factor * (v1 + v2),
        arm.b21 + 2 * coriolis_factor * v1,
        arm.b22,
    )
    return (v1, v2, acceleration1, acceleration2), _Linearisation(inverse_inertia, stiffness, damping)


@compile_inline
def _step_columns(columns: Any, linearisations: Any, step: float) -> None:
    """Take one Runge–Kutta step of every sensitivity. This is the loop that the compiler vectorises."""
    for column in range(_MOST_COLUMNS):
        state = read_lane(columns.state, 0, column)
        k1 = _column_slope(state, linearisations[0], columns, 0, column)
        k2 = _column_slope(advance(state, step / 2, k1), linearisations[1], columns, 1, column)
        k3 = _column_slope(advance(state, step / 2, k2), linearisations[2], columns, 2, column)
        k4 = _column_slope(advance(state, step, k3), linearisations[3], columns, 3, column)
        next_state = finish_step(state, step, k1, k2, k3, k4)
        for entry in range(4):
            columns.state[entry, column] = next_state[entry]


@compile_inline
def _column_slope(state: Four, linearisation: _Linearisation, columns: Any, stage: int, column: int) -> Four:
    """Return the slope of one sensitivity (δq1, δq2, δq̇1, δq̇2), by the module's equation."""
    dq1, dq2, dv1, dv2 = state
    k11, k12, k21, k22 = linearisation.stiffness
    b11, b12, b21, b22 = linearisation.damping
    torque1 = columns.forcing[stage, 0, column] + k11 * dq1 + k12 * dq2 + b11 * dv1 + b12 * dv2
    torque2 = columns.forcing[stage, 1, column] + k21 * dq1 + k22 * dq2 + b21 * dv1 + b22 * dv2
    deceleration1, deceleration2 = multiply_symmetric(linearisation.inverse_inertia, (torque1, torque2))
    return dv1, dv2, -deceleration1, -deceleration2
