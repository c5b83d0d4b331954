"""The plain two-link subject, with LANES trials integrated at once by the processor's vector instructions.

It is the Runge–Kutta of `integrator`, to rounding. The compiler vectorises the loop over lanes only if that has no calls,
and if it can see that no two arrays overlap. So a step works on tuples, and reads and writes one array on the stack.
"""

from typing import Any

import numba
import numpy as np

from armid.arrays import Array
from armid.simulation.compiling import cached, four_rows, helper, stack_room
from armid.simulation.two_link import OBSERVED, link_slopes

LANES = 8
# The first row in the work array of: the state; each trial's own constants; command and noise, at the start, middle and end
# of the step; and what is observed.
_STATE, _OWN, _INPUTS, _SEEN, _ROWS = 0, 8, 18, 30, 36
_on_the_stack = stack_room(_ROWS * LANES)
_FEATURES = ("softening", "reflex_steps", "correction", "noise_per_torque")


def is_plain(constants: Array, inputs: Array) -> bool:
    """Whether the subject is nothing but two links with K, B and steady noise."""
    return inputs.shape[2] == 2 and not any(constants[name].any() for name in _FEATURES)


@helper
def _ahead(x: Any, by: float, s: Any) -> tuple[float, ...]:
    motion = x[0] + by * s[0], x[1] + by * s[1], x[2] + by * s[2], x[3] + by * s[3]
    return (*motion, x[4] + by * s[4], x[5] + by * s[5], x[6] + by * s[6], x[7] + by * s[7])


@helper
def _slopes(state: Any, c: Any, work: Array, lane: int, halves: int, linear_robot: bool) -> tuple[Any, Any]:
    k11, k12, k21, k22 = four_rows(work, _OWN, lane)
    rest1, rest2, hold1, hold2 = four_rows(work, _OWN + 4, lane)
    command1, command2, noise1, noise2 = four_rows(work, _INPUTS + 4 * halves, lane)
    d1, d2, v1, v2 = state[0] - rest1, state[1] - rest2, state[2], state[3]
    own1 = hold1 - (k11 * d1 + k12 * d2 + c.b11 * v1 + c.b12 * v2) + c.noise * noise1
    own2 = hold2 - (k21 * d1 + k22 * d2 + c.b21 * v1 + c.b22 * v2) + c.noise * noise2
    home = work[_OWN + 8, lane], work[_OWN + 9, lane]
    return link_slopes(state, c, home, (command1, command2), (own1, own2), linear_robot)


@helper
def _step(work: Array, c: Any, step: float, linear_robot: bool) -> None:
    for lane in range(LANES):
        state = four_rows(work, _STATE, lane) + four_rows(work, _STATE + 4, lane)
        first, seen = _slopes(state, c, work, lane, 0, linear_robot)
        second = _slopes(_ahead(state, step / 2, first), c, work, lane, 1, linear_robot)[0]
        third = _slopes(_ahead(state, step / 2, second), c, work, lane, 1, linear_robot)[0]
        fourth = _slopes(_ahead(state, step, third), c, work, lane, 2, linear_robot)[0]
        state = _ahead(
            _ahead(_ahead(_ahead(state, step / 6, first), step / 3, second), step / 3, third), step / 6, fourth
        )
        for row in range(8):
            work[_STATE + row, lane] = state[row]
        for row in range(OBSERVED):
            work[_SEEN + row, lane] = seen[row]


@cached
def integrate(
    start: Array, constants: Array, inputs: Array, which: Array, noise: Array, step: float, out: Array
) -> None:
    """As `two_link.integrate`. Spare lanes repeat the last trial."""
    work = numba.carray(_on_the_stack(), (_ROWS, LANES))
    for first in range(0, len(start), LANES):
        trials = np.minimum(first + np.arange(LANES), len(start) - 1)
        for lane, trial in enumerate(trials):
            c = constants[trial]
            for row in range(8):
                work[_STATE + row, lane] = start[trial, row]
            for row, value in enumerate(
                (c.k11, c.k12, c.k21, c.k22, c.rest1, c.rest2, c.hold1, c.hold2, c.home_x, c.home_y)
            ):
                work[_OWN + row, lane] = value
        for index in range(out.shape[1]):
            for lane, trial in enumerate(trials):
                for joint in range(2):
                    now, then = noise[trial, index, joint], noise[trial, index + 1, joint]
                    for halves, value in enumerate((now, (now + then) / 2, then)):
                        work[_INPUTS + 4 * halves + joint, lane] = inputs[which[trial], 2 * index + halves, joint]
                        work[_INPUTS + 4 * halves + 2 + joint, lane] = value
            if constants[0].robot.friction or constants[0].robot.l1:
                _step(work, constants[0], step, False)
            else:
                _step(work, constants[0], step, True)
            for lane, trial in enumerate(trials):
                for row in range(OBSERVED):
                    out[trial, index, row] = work[_SEEN + row, lane]
