"""The arm under a given torque, with the derivatives of its motion by its parameters.

A change δθ obeys I δq̈ + (∂τ/∂q̇) δq̇ + (∂τ/∂q) δq = −W δθ. There is a column (δq, δq̇) for each of: the four initial
values, the two torque offsets, the eleven parameters, and any further torque columns of the inputs. Each Runge–Kutta step
moves the arm first, and then all columns side by side, by the processor's vector instructions.
"""

import math
from typing import Any

import numba
import numpy as np

from armid.arrays import Array
from armid.simulation.compiling import cached, four_rows, helper, inertia_entries, stack_room, velocity_torque

PARAMETERS, NUISANCES = 11, 6
_MOST_COLUMNS = 32
_STATE, _TORQUES, _ROWS = 0, 4, 12  # first rows in the work array: (δq, δq̇); then W's two rows at each of four stages
_on_the_stack = stack_room(_ROWS * _MOST_COLUMNS)


def motion_and_derivatives(
    values: Array, nuisances: Array, rest: Array, inputs: Array, step: float, only_nuisances: bool = False
) -> Array:
    """(1 + columns, 2, runs, steps): the angles in rad, and then their derivative by each column, or by the first six.

    `nuisances` (runs, 6) are q, q̇ at the start and a torque offset. `inputs` (runs, 2 steps + 1, 2 + 2 extra), at
    every half step, are the torque and then further columns of the regressor.
    """
    runs, steps, extra = len(inputs), inputs.shape[1] // 2, inputs.shape[2] // 2 - 1
    if NUISANCES + PARAMETERS + extra > _MOST_COLUMNS:
        raise ValueError(f"there is room for {_MOST_COLUMNS} columns")
    out = np.empty((runs, steps, 2, 1 + NUISANCES + (0 if only_nuisances else PARAMETERS + extra)))
    constants = tuple(np.append(values, rest).tolist())
    _integrate(constants, np.ascontiguousarray(nuisances), np.ascontiguousarray(inputs), step, out)
    return out.transpose(3, 2, 0, 1)


@helper
def _ahead(x: Any, by: float, slope: Any) -> tuple[float, float, float, float]:
    return x[0] + by * slope[0], x[1] + by * slope[1], x[2] + by * slope[2], x[3] + by * slope[3]


@helper
def _after(x: Any, step: float, first: Any, second: Any, third: Any, fourth: Any) -> tuple[float, float, float, float]:
    return _ahead(_ahead(_ahead(_ahead(x, step / 6, first), step / 3, second), step / 3, third), step / 6, fourth)


@helper
def _arm(state: Any, constants: Any, offset: Any, inputs: Array, instant: int, work: Array, stage: int) -> Any:
    """The state's slope, and the arm's I⁻¹, ∂τ/∂q and ∂τ/∂q̇ there. Writes W for this `stage`, where it varies."""
    a14, a2, a3, k11, k12, k21, k22, b11, b12, b21, b22, rest1, rest2 = constants
    d1, d2, v1, v2 = state[0] - rest1, state[1] - rest2, state[2], state[3]
    cos2, sin2 = math.cos(state[1]), math.sin(state[1])
    i11, i12, i22 = inertia_entries(a14, a2, a3 * cos2)
    scale = 1 / (i11 * i22 - i12 * i12)
    w1, w2 = velocity_torque(1.0, v1, v2)
    t1 = inputs[instant, 0] + offset[0] - a3 * sin2 * w1 - k11 * d1 - k12 * d2 - b11 * v1 - b12 * v2
    t2 = inputs[instant, 1] + offset[1] - a3 * sin2 * w2 - k21 * d1 - k22 * d2 - b21 * v1 - b22 * v2
    first, second = scale * (i22 * t1 - i12 * t2), scale * (i11 * t2 - i12 * t1)
    both, shoulder = first + second, 2 * first + second
    by_shoulder = (first, both, cos2 * shoulder + sin2 * w1, d1, d2, 0.0, 0.0, v1, v2, 0.0, 0.0)
    by_elbow = (0.0, both, cos2 * first + sin2 * w2, 0.0, 0.0, d1, d2, 0.0, 0.0, v1, v2)
    row = _TORQUES + 2 * stage
    for at in range(PARAMETERS):
        work[row, NUISANCES + at], work[row + 1, NUISANCES + at] = by_shoulder[at], by_elbow[at]
    for at in range(1, inputs.shape[1] // 2):
        column = NUISANCES + PARAMETERS + at - 1
        work[row, column], work[row + 1, column] = inputs[instant, 2 * at], inputs[instant, 2 * at + 1]
    stiffness = k11, k12 + a3 * (cos2 * w1 - sin2 * shoulder), k21, k22 + a3 * (cos2 * w2 - sin2 * first)
    damping = b11 - 2 * a3 * sin2 * v2, b12 - 2 * a3 * sin2 * (v1 + v2), b21 + 2 * a3 * sin2 * v1, b22
    return (v1, v2, first, second), ((scale * i22, -scale * i12, scale * i11), stiffness, damping)


@helper
def _column(x: Any, arm: Any, work: Array, stage: int, column: int) -> tuple[float, float, float, float]:
    """The slope of one column's (δq, δq̇)."""
    inverse, k, b = arm
    t1 = work[_TORQUES + 2 * stage, column] + k[0] * x[0] + k[1] * x[1] + b[0] * x[2] + b[1] * x[3]
    t2 = work[_TORQUES + 2 * stage + 1, column] + k[2] * x[0] + k[3] * x[1] + b[2] * x[2] + b[3] * x[3]
    return x[2], x[3], -(inverse[0] * t1 + inverse[1] * t2), -(inverse[1] * t1 + inverse[2] * t2)


@cached
def _integrate(constants: Any, nuisances: Array, inputs: Array, step: float, out: Array) -> None:
    work, columns = numba.carray(_on_the_stack(), (_ROWS, _MOST_COLUMNS)), out.shape[3] - 1
    for run in range(len(out)):
        own, given = nuisances[run], inputs[run]
        state, offset = (own[0], own[1], own[2], own[3]), (own[4], own[5])
        work[:] = 0
        for at in range(4):
            work[_STATE + at, at], work[_TORQUES + 2 * at, 4], work[_TORQUES + 2 * at + 1, 5] = 1, -1, -1
        for index in range(out.shape[1]):
            for joint in range(2):
                out[run, index, joint, 0] = state[joint]
                for column in range(columns):
                    out[run, index, joint, 1 + column] = work[_STATE + joint, column]
            s1, arm1 = _arm(state, constants, offset, given, 2 * index, work, 0)
            s2, arm2 = _arm(_ahead(state, step / 2, s1), constants, offset, given, 2 * index + 1, work, 1)
            s3, arm3 = _arm(_ahead(state, step / 2, s2), constants, offset, given, 2 * index + 1, work, 2)
            s4, arm4 = _arm(_ahead(state, step, s3), constants, offset, given, 2 * index + 2, work, 3)
            state = _after(state, step, s1, s2, s3, s4)
            for column in range(_MOST_COLUMNS):
                x = four_rows(work, _STATE, column)
                c1 = _column(x, arm1, work, 0, column)
                c2 = _column(_ahead(x, step / 2, c1), arm2, work, 1, column)
                c3 = _column(_ahead(x, step / 2, c2), arm3, work, 2, column)
                c4 = _column(_ahead(x, step, c3), arm4, work, 3, column)
                x = _after(x, step, c1, c2, c3, c4)
                for row in range(4):
                    work[_STATE + row, column] = x[row]
