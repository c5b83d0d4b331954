"""What a wrong mass or length of a link, or a wrong zero of an angle, does to the load that is worked out with a chain."""

import functools
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array, central_gradient
from armid.mechanics.spatial_chain import SpatialChain
from armid.rig.chain import LINK_LENGTHS, LINK_MASSES, ZEROS
from armid.rig.readings import LoadSensitivity

_STEP = 1e-3  # rad
_SHORTEST_LINK = (
    0.02  # m. Joints that are closer belong to one anatomical joint, with no length between them to measure.
)
_LEAST_PUSH = 0.01  # of the largest. A combination of the torques that varies less was not pushed.


def links_with_length(chain: SpatialChain) -> tuple[int, ...]:
    """Return the links, from 0, whose joint lies apart from the next joint or from the hand."""
    lengths = np.linalg.norm(np.diff(chain.points(np.zeros(chain.joints)), axis=0), axis=1)
    return tuple(np.flatnonzero(lengths > _SHORTEST_LINK).tolist())


@dataclass(frozen=True, eq=False)
class ChainAtPosture:
    """A chain about one posture, whose load is Jᵀ(q) w − g(q).

    Attributes:
        posture: (joints,) in rad.
        wrench: (6, samples) in N and N m. It is 0 where joint torques were recorded.
    """

    chain: SpatialChain
    posture: Array
    wrench: Array

    @functools.cached_property
    def _steady_wrench(self) -> Array:
        return self.wrench.mean(axis=1)

    def added_stiffness(self, posture: Array) -> Array:
        """Return ∂(Jᵀ w − g)/∂q for the mean wrench, (joints, joints) in N m/rad."""
        of_wrench = central_gradient(lambda angles: self._steady_wrench @ self.chain.jacobian(angles), posture, _STEP)
        return of_wrench - self.chain.weight_gradients(posture).sum(axis=0)

    def sensitivity(self, name: str) -> LoadSensitivity:
        """Return the change of the load for one unit of a parameter of `Masses` or `ChainGeometry`."""
        return self._sensitivities[name]

    @functools.cached_property
    def _sensitivities(self) -> dict[str, LoadSensitivity]:
        sensitivities = {}
        for link, weight_gradient in enumerate(self.chain.weight_gradients(self.posture)):
            sensitivities[LINK_MASSES[link].name] = LoadSensitivity(-weight_gradient, np.zeros_like(weight_gradient))
        stiffness_by_zero = np.radians(central_gradient(self.added_stiffness, self.posture, _STEP))
        jacobian_by_zero = np.radians(central_gradient(self.chain.jacobian, self.posture, _STEP))
        for joint in range(self.chain.joints):
            to_torques = jacobian_by_zero[..., joint].T @ self._wrench_per_torque
            sensitivities[ZEROS[joint].name] = LoadSensitivity(stiffness_by_zero[..., joint], to_torques)
        for link in links_with_length(self.chain):
            sensitivities[LINK_LENGTHS[link].name] = self._sensitivity_to_length(link)
        return sensitivities

    def _sensitivity_to_length(self, link: int) -> LoadSensitivity:
        """A longer link lengthens the levers of the force. What it does to the weight is small beside the masses' error."""
        force = self._steady_wrench[:3]
        to_angles = central_gradient(lambda angles: force @ self._added_levers(link, angles), self.posture, _STEP)
        return LoadSensitivity(to_angles, self._added_levers(link, self.posture).T @ self._wrench_per_torque[:3])

    def _added_levers(self, link: int, posture: Array) -> Array:
        """Return the change of the hand's Jacobian (3, joints) per m of a link: each earlier axis × the link's direction."""
        start, end = self.chain.points(posture)[link : link + 2]
        direction = (end - start) / np.linalg.norm(end - start)
        axes = self.chain.jacobian(posture)[3:]
        return np.cross(axes, direction, axis=0) * (np.arange(self.chain.joints) <= link)

    @functools.cached_property
    def _wrench_per_torque(self) -> Array:
        """Return the wrench (6, joints) that went with a unit of each joint's torque, by regression over the samples."""
        pushes = self.wrench.T - self._steady_wrench
        torques = pushes @ self.chain.jacobian(self.posture)
        coefficients, *_ = np.linalg.lstsq(torques, pushes, rcond=_LEAST_PUSH)
        return coefficients.T
