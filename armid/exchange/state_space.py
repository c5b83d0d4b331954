"""The fitted limb as a linear system about its posture."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.exchange.subject import FittedSubject


class StateSpaceMatrices(NamedTuple):
    """ẋ = A x + B u and y = C x + D u."""

    A: Array
    B: Array
    C: Array
    D: Array


def state_space_matrices(subject: FittedSubject) -> StateSpaceMatrices:
    """Return I Δq̈ + B Δq̇ + (K + ∂g/∂q) Δq = u as a system from the load u to Δq, whose state is (Δq, Δq̇)."""
    axes = len(subject.posture)
    zero, identity = np.zeros((axes, axes)), np.eye(axes)
    mobility = np.linalg.inv(subject.inertia)
    stiffness = subject.stiffness + subject.weight_gradient
    return StateSpaceMatrices(
        A=np.block([[zero, identity], [-mobility @ stiffness, -mobility @ subject.damping]]),
        B=np.vstack([zero, mobility]),
        C=np.hstack([identity, zero]),
        D=zero,
    )


def state_space_omissions(subject: FittedSubject) -> Iterator[str]:
    yield from subject.omissions()
    if subject.friction.any():
        yield "The fitted friction is not linear, and is left out of the state-space model."
