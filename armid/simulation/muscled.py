"""The two-link arm driven by six muscles. The state is `two_link`'s, and then each fibre's length."""

from typing import Any

import numpy as np

from armid.arrays import Array
from armid.mechanics import muscles
from armid.mechanics.muscles import ELBOW, FORCE, MUSCLES, SHOULDER
from armid.simulation import two_link
from armid.simulation.compiling import cached, helper, muscle_state
from armid.simulation.design import Design
from armid.simulation.integrator import runge_kutta
from armid.simulation.two_link import move_links

_CONSTANTS = np.dtype([("arm", two_link.CONSTANTS), ("activation", float), ("strain", float), ("resting", float, 6)])


def _at_rest(design: Design) -> tuple[Array, Array, Array, Array]:
    return muscles.at_rest(design.subject.co_contraction or 0.0, design.subject.tendon_strain)


def initial_state(design: Design, posture: Array) -> Array:
    return np.column_stack(
        [two_link.initial_state(design, posture), np.full((len(posture), 6), muscles.RESTING_LENGTH)]
    )


def trial_constants(design: Design, start: Array, step: float, random: np.random.Generator) -> Array:
    constants = np.zeros(len(start), _CONSTANTS)
    constants["arm"] = two_link.trial_constants(design, start, step, random)
    constants["activation"], constants["strain"] = design.subject.co_contraction, design.subject.tendon_strain
    constants["resting"] = _at_rest(design)[0] / MUSCLES[:, FORCE]
    return constants


def quickest_mode(design: Design) -> float:
    """That of a fibre giving way to its tendon, in 1/s. It only decays, so it needs stable steps, not short ones."""
    _, stiffness, damping, tendon = _at_rest(design)
    return float(((stiffness + tendon) / damping).max()) / 2


@helper
def _derivative(state: Array, c: Any, given: Array, history: Array, now: float, slope: Array, observed: Array) -> None:
    arm = c.arm
    own1, own2 = arm.hold1 + arm.noise * given[2], arm.hold2 + arm.noise * given[3]
    for index in range(6):
        muscle = MUSCLES[index]
        stretch = -muscle[SHOULDER] * (state[0] - arm.rest1) - muscle[ELBOW] * (state[1] - arm.rest2)
        force, slope[8 + index] = muscle_state(
            muscle, state[8 + index], stretch, c.activation, c.resting[index], c.strain
        )
        own1 += muscle[SHOULDER] * muscle[FORCE] * force
        own2 += muscle[ELBOW] * muscle[FORCE] * force
    move_links(state, arm, (given[0], given[1]), (own1, own2), slope, observed)


@cached
def integrate(
    start: Array, constants: Array, inputs: Array, which: Array, noise: Array, step: float, out: Array
) -> None:
    runge_kutta(_derivative, start, constants, inputs, which, noise, step, out)
