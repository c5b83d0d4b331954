"""The fast path for the plain two-link subject: eight trials integrated at once.

A processor's vector (SIMD) instructions do one operation on several numbers, each in a "lane", in the time of one. The
steps of a trial depend on each other, but trials do not, so each lane takes a trial. That makes the default design about
four times as fast to simulate. The results are those of `two_link.integrate`, to rounding, and a test holds them to it.

No vector instruction is written here. The compiler turns the loop over lanes in `_step_all_lanes` into them, but only if

- the loop calls no function, so all that it uses is inlined, and a state is a tuple and not an array;
- it can see that what the loop writes overlaps nothing that it reads, so all of that is in one record on the stack;
- neighbouring lanes are neighbours in memory, so the lane is the last axis of each of the record's fields.

If an edit breaks one of these, the results stay right and only the speed is lost. A new feature of the subject need not be
written here: make `can_integrate` refuse it, and the general integrator takes over.
"""

from typing import Any

import numpy as np

from armid.arrays import Array, Pair
from armid.simulation.compiling import compile_cached, compile_inline, make_stack_allocator
from armid.simulation.integrator import OdeProblem, advance, finish_step, interpolate_noise, read_lane
from armid.simulation.planar import add, scale, subtract
from armid.simulation.robots import is_linear
from armid.simulation.two_link import (
    ANGLE,
    COMMAND_CHANNELS,
    LINK_STATES,
    OBSERVED_CHANNELS,
    VELOCITY,
    impedance_torque,
    link_slopes,
    read_pair,
)

LANES = 8  # the floats in the widest vector register, of 512 bits

# The fields of `two_link.CONSTANTS` that switch on something which only the general integrator has.
_UNSUPPORTED = ("lag_rate", "softening_share", "reflex_delay_steps", "correction_gain", "noise_per_torque")

# The instants in a step, counted in half steps.
_START, _MIDDLE, _END = range(3)

# All that differs between the trials of a batch. Their other constants are read from the first trial's record.
_BATCH = np.dtype(
    [
        ("state", float, (LINK_STATES, LANES)),
        ("stiffness_factor", float, LANES),
        ("rest", float, (2, LANES)),
        ("holding_torque", float, (2, LANES)),
        ("home", float, (2, LANES)),
        ("command", float, (3, 2, LANES)),  # at each instant of the present step
        ("noise", float, (3, 2, LANES)),
        ("observed", float, (OBSERVED_CHANNELS, LANES)),  # at the start of the present step
    ]
)
_allocate_batch = make_stack_allocator(_BATCH)


def can_integrate(problem: OdeProblem) -> bool:
    """Return whether a two-link subject has nothing but linear stiffness, damping and steady motor noise."""
    has_feedforward = problem.inputs.shape[2] > COMMAND_CHANNELS
    learns = (problem.constants["stiffness"] != problem.constants["stiffness"][0]).any()
    return not (has_feedforward or learns) and not any(problem.constants[field].any() for field in _UNSUPPORTED)


@compile_cached
def integrate(problem: OdeProblem, out: Array) -> None:
    """Fill `out` (trials, steps, OBSERVED_CHANNELS) with each trial's motion, as `two_link.integrate` does."""
    initial_state, constants, inputs, input_index, noise, step = problem
    trial_count, step_count, _ = out.shape
    shared_constants = constants[0]
    batch = _allocate_batch()

    for first_trial in range(0, trial_count, LANES):
        trials = np.minimum(first_trial + np.arange(LANES), trial_count - 1)  # spare lanes repeat the last trial
        for lane, trial in enumerate(trials):
            _start_trial(batch, lane, initial_state[trial], constants[trial])

        for index in range(step_count):
            for lane, trial in enumerate(trials):
                for joint in range(2):
                    for instant in range(_END + 1):
                        batch.command[instant, joint, lane] = inputs[input_index[trial], 2 * index + instant, joint]
                        batch.noise[instant, joint, lane] = interpolate_noise(noise, trial, index, instant, joint)

            # The last argument is a literal, so that each call compiles to a loop with only what its robot needs.
            if is_linear(shared_constants.robot):
                _step_all_lanes(batch, shared_constants, step, True)
            else:
                _step_all_lanes(batch, shared_constants, step, False)

            for lane, trial in enumerate(trials):
                for channel in range(OBSERVED_CHANNELS):
                    out[trial, index, channel] = batch.observed[channel, lane]


@compile_inline
def _start_trial(batch: Any, lane: int, state: Array, constants: Any) -> None:
    """Put a trial's initial state and its constants into a lane."""
    for entry in range(LINK_STATES):
        batch.state[entry, lane] = state[entry]
    batch.stiffness_factor[lane] = constants.stiffness_factor
    for axis in range(2):
        batch.rest[axis, lane] = constants.rest[axis]
        batch.holding_torque[axis, lane] = constants.holding_torque[axis]
        batch.home[axis, lane] = constants.home[axis]


@compile_inline
def _step_all_lanes(batch: Any, constants: Any, step: float, known_linear: bool) -> None:
    """Take one Runge–Kutta step in every lane. This is the loop that the compiler vectorises."""
    for lane in range(LANES):
        state = read_lane(batch.state, 0, lane) + read_lane(batch.state, 4, lane)
        k1, observation = _slopes(state, constants, batch, lane, _START, known_linear)
        k2, _ = _slopes(_advance(state, step / 2, k1), constants, batch, lane, _MIDDLE, known_linear)
        k3, _ = _slopes(_advance(state, step / 2, k2), constants, batch, lane, _MIDDLE, known_linear)
        k4, _ = _slopes(_advance(state, step, k3), constants, batch, lane, _END, known_linear)
        joints = finish_step(state[:4], step, k1[:4], k2[:4], k3[:4], k4[:4])
        directions = finish_step(state[4:], step, k1[4:], k2[4:], k3[4:], k4[4:])

        next_state = joints + directions
        for entry in range(LINK_STATES):
            batch.state[entry, lane] = next_state[entry]
        for channel in range(OBSERVED_CHANNELS):
            batch.observed[channel, lane] = observation[channel]


@compile_inline
def _slopes(state: Any, constants: Any, batch: Any, lane: int, instant: int, known_linear: bool) -> tuple[Any, Any]:
    """Return `link_slopes` for one lane, where the subject's torque is holding − K Δq − B q̇ + noise."""
    command = (batch.command[instant, 0, lane], batch.command[instant, 1, lane])
    noise = (batch.noise[instant, 0, lane], batch.noise[instant, 1, lane])
    displacement = subtract(read_pair(state, ANGLE), _lane_pair(batch.rest, lane))
    impedance = impedance_torque(constants, batch.stiffness_factor[lane], displacement, read_pair(state, VELOCITY))
    torque = subtract(_lane_pair(batch.holding_torque, lane), impedance)
    torque = add(torque, scale(constants.motor_noise, noise))
    return link_slopes(state, constants, _lane_pair(batch.home, lane), command, torque, known_linear)


@compile_inline
def _advance(state: Any, time: float, slope: Any) -> Any:
    """Return state + time × slope, for tuples of the eight LINK_STATES."""
    return advance(state[:4], time, slope[:4]) + advance(state[4:], time, slope[4:])


@compile_inline
def _lane_pair(field: Array, lane: int) -> Pair:
    return field[0, lane], field[1, lane]
