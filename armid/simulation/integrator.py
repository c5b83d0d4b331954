"""The classical fourth-order Runge–Kutta method, with sampled inputs and a history for delayed feedback.

A step of length h of ẋ = f(x, t) has four stages:

    k1 = f(x, t)
    k2 = f(x + h k1 / 2, t + h / 2)
    k3 = f(x + h k2 / 2, t + h / 2)
    k4 = f(x + h k3, t + h)
    x(t + h) = x + h (k1 + 2 k2 + 2 k3 + k4) / 6

The stages fall on half steps, so that is where the inputs are sampled.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from armid.arrays import Array
from armid.simulation.compiling import compile_inline, compile_template

Four: TypeAlias = tuple[float, float, float, float]


class OdeProblem(NamedTuple):
    """The trials of an experiment, ready to integrate."""

    initial_state: Array  # (trials, states)
    constants: Array  # (trials,) records, whose fields the subject's module defines
    inputs: Array  # (distinct inputs, 2 steps + 1, channels), at every half step
    input_index: Array  # (trials,): which of the inputs each trial takes
    noise: Array  # (trials, steps + 1, joints): the motor noise at every step, with unit variance
    step: float  # s


@compile_template
def runge_kutta(derivative: Any, problem: OdeProblem, out: Array) -> None:
    """Integrate each trial, and fill `out` (trials, steps, channels) with what is observed at the start of each step.

    `derivative(state, constants, inputs, noise, history, now, slope, observed)` is the subject's equation of motion:

        state      (states,)
        constants  the trial's record
        inputs     (channels,) at this instant
        noise      (joints,) at this instant
        history    (steps, states): the state at every step so far, to be read by `delayed_state`
        now        this instant, counted in steps
        slope      (states,), to be filled with the state's rate of change
        observed   (channels,), to be filled with what the sensors could measure

    Arrays are copied in loops, since assigning a slice is slow to compile and to run.
    """
    initial_state, all_constants, all_inputs, input_index, all_noise, step = problem
    trial_count, step_count, _ = out.shape
    state_count = initial_state.shape[1]

    state = np.empty(state_count)
    stage_state = np.empty(state_count)
    next_state = np.empty(state_count)
    slope = np.empty(state_count)
    history = np.empty((step_count + 1, state_count))
    inputs = np.empty(all_inputs.shape[2])
    noise = np.empty(all_noise.shape[2])
    observed = np.empty(out.shape[2])

    for trial in range(trial_count):
        constants = all_constants[trial]
        waveform = input_index[trial]
        for i in range(state_count):
            next_state[i] = initial_state[trial, i]

        for index in range(step_count):
            for i in range(state_count):
                history[index, i] = state[i] = stage_state[i] = next_state[i]

            for stage in range(4):
                half_steps = (stage + 1) // 2  # 0, 1, 1, 2
                if stage != 2:  # k3 has the instant of k2
                    for i in range(len(inputs)):
                        inputs[i] = all_inputs[waveform, 2 * index + half_steps, i]
                    for i in range(len(noise)):
                        noise[i] = interpolate_noise(all_noise, trial, index, half_steps, i)

                derivative(stage_state, constants, inputs, noise, history, index + half_steps / 2, slope, observed)
                if stage == 0:
                    for i in range(len(observed)):
                        out[trial, index, i] = observed[i]

                weight = step / 3 if half_steps == 1 else step / 6
                time_to_next_stage = step if stage == 2 else step / 2
                for i in range(state_count):
                    next_state[i] += weight * slope[i]
                    stage_state[i] = state[i] + time_to_next_stage * slope[i]


@compile_inline
def interpolate_noise(noise: Array, trial: int, index: int, half_steps: int, joint: int) -> float:
    """Return the noise 0, 1 or 2 half steps after step number `index`. It is linear between steps."""
    before = noise[trial, index + half_steps // 2, joint]
    after = noise[trial, index + (half_steps + 1) // 2, joint]
    return (before + after) / 2


@compile_inline
def delayed_state(history: Array, instant: float, entry: int) -> float:
    """Return one entry of the state at an earlier instant, by linear interpolation.

    `instant` is counted in steps, and must be at least one step ago. Before the start, the state is the initial one.
    """
    index = max(int(instant), 0)
    fraction = instant - index
    if fraction <= 0:
        return history[index, entry]
    return history[index, entry] + fraction * (history[index + 1, entry] - history[index, entry])


# The vectorised integrators, in batched.py and sensitivities.py, hold a state in tuples of four and not in an array.


@compile_inline
def read_lane(rows: Array, first_row: int, lane: int) -> Four:
    """Return rows[first_row : first_row + 4, lane]."""
    return rows[first_row, lane], rows[first_row + 1, lane], rows[first_row + 2, lane], rows[first_row + 3, lane]


@compile_inline
def advance(state: Four, time: float, slope: Four) -> Four:
    """Return state + time × slope."""
    return (
        state[0] + time * slope[0],
        state[1] + time * slope[1],
        state[2] + time * slope[2],
        state[3] + time * slope[3],
    )


@compile_inline
def finish_step(state: Four, step: float, k1: Four, k2: Four, k3: Four, k4: Four) -> Four:
    """Return the state one step later, from the slopes at the four stages."""
    state = advance(state, step / 6, k1)
    state = advance(state, step / 3, k2)
    state = advance(state, step / 3, k3)
    return advance(state, step / 6, k4)
