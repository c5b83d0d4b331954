"""A serial chain of hinges in space, from a URDF. Pinocchio does its kinematics and dynamics.

All vectors are in the axes of the URDF's base, in which gravity acts along −z. Angles are in rad.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from armid.arrays import Array, central_gradient
from armid.errors import ArmidError, listing, suggestion

WRENCH = ("fx", "fy", "fz", "mx", "my", "mz")
_HINGES = ("JointModelR",)  # how Pinocchio's names of revolute and continuous joints begin
_STEP = 1e-4  # rad
_ALIGNED = 1e-3  # rad, between the axes of a planar chain
# What a link's mass in kg, first moments in kg m and inertias in kg m², and a rotor's inertia, may be off by.
_INERTIAL_SCALES = np.array([1, 0.2, 0.2, 0.2, *[0.04] * 6])
_ROTOR_SCALE = 0.04


@functools.lru_cache(maxsize=4)
def _pinocchio_model(urdf: str) -> Any:
    import pinocchio

    try:
        return pinocchio.buildModelFromXML(urdf)
    except (ValueError, RuntimeError):
        raise ArmidError(
            "this is not a valid URDF. Expand any xacro first, or make one with armid body --urdf."
        ) from None


@dataclass(frozen=True, repr=False)
class SpatialChain:
    """The text of a `urdf`, and the link at whose origin the hand is. By default that is the last link."""

    urdf: str
    contact: str | None = None

    def __post_init__(self) -> None:
        model = self._model
        names = list(model.names)[1:]
        others = [
            name
            for name, joint in zip(names, model.joints[1:], strict=True)
            if not joint.shortname().startswith(_HINGES)
        ]
        if others:
            raise ArmidError(f"the joint {listing(others)} is no hinge. Make each joint revolute, continuous or fixed.")
        if list(model.parents)[1:] != list(range(len(names))):
            raise ArmidError("its joints branch, and a limb is one chain. Make the joints that are off it fixed.")
        if self.contact is not None and self.contact not in self._links:
            raise ArmidError(
                f"there is no link '{self.contact}' for [arm] contact. {suggestion(self.contact, self._links)}"
            )
        if names and not any(inertia.mass for inertia in model.inertias[1:]):
            raise ArmidError("its moving links have no mass, so their weight is unknown. Give each an <inertial>.")

    @property
    def _model(self) -> Any:
        return _pinocchio_model(self.urdf)

    @property
    def _links(self) -> dict[str, int]:
        return {frame.name: index for index, frame in enumerate(self._model.frames) if frame.type.name == "BODY"}

    @property
    def _contact_frame(self) -> int:
        links = self._links
        return links.get(self.contact or "hand", max(links.values()))

    @property
    def joints(self) -> int:
        return self._model.nv

    @functools.cached_property
    def is_horizontal(self) -> bool:
        """Whether every axis is vertical, so that the hand stays in one x-y plane."""
        return bool(np.abs(self.jacobian(np.zeros(self.joints))[3:5]).max() < _ALIGNED)

    def _configurations(self, angles: Array) -> Array:
        """Pinocchio describes a continuous joint by its cosine and sine. `angles` is (..., joints)."""
        columns = []
        for joint, angle in zip(self._model.joints[1:], np.moveaxis(angles, -1, 0), strict=True):
            columns += [angle] if joint.nq == 1 else [np.cos(angle), np.sin(angle)]
        return np.stack(columns, axis=-1)

    def jacobian(self, angles: Array) -> Array:
        """Return J (..., 6, joints): the hand's velocity and then its angular velocity, for a unit speed of each joint."""
        import pinocchio

        model, frame = self._model, self._contact_frame
        data = model.createData()
        in_base_axes = pinocchio.LOCAL_WORLD_ALIGNED
        configurations = self._configurations(angles).reshape(-1, model.nq)
        jacobians = [pinocchio.computeFrameJacobian(model, data, each, frame, in_base_axes) for each in configurations]
        return np.reshape(jacobians, (*angles.shape[:-1], 6, self.joints))

    def points(self, posture: Array) -> Array:
        """Return where each joint is, and last the hand: (joints + 1, 3) in m."""
        import pinocchio

        data = self._model.createData()
        pinocchio.framesForwardKinematics(self._model, data, self._configurations(posture))
        return np.array([placement.translation for placement in (*data.oMi[1:], data.oMf[self._contact_frame])])

    def inverse_dynamics(self, angles: Array, velocities: Array, accelerations: Array) -> Array:
        """Return I(q) q̈ + C(q, q̇) q̇ + g(q) in N m for the nominal masses. All are (samples, joints)."""
        import pinocchio

        model = self._model
        data = model.createData()
        torques = np.empty(angles.shape)
        rows = (np.ascontiguousarray(each) for each in (self._configurations(angles), velocities, accelerations))
        for sample, state in enumerate(zip(*rows, strict=True)):
            torques[sample] = pinocchio.rnea(model, data, *state)
        return torques

    def _regressor(self, posture: Array, acceleration: Array, with_gravity: bool) -> Array:
        """Return the torques (joints, links, 10) at rest, for a unit of each link's ten inertial parameters."""
        import pinocchio

        model = self._model
        data = model.createData()
        at_rest = (model, data, self._configurations(posture), np.zeros(self.joints))
        regressor = pinocchio.computeJointTorqueRegressor(*at_rest, acceleration).copy()
        if not with_gravity:
            regressor -= pinocchio.computeJointTorqueRegressor(*at_rest, np.zeros(self.joints))
        return regressor.reshape(self.joints, self.joints, 10)

    @property
    def _nominal(self) -> Array:
        return np.array([inertia.toDynamicParameters() for inertia in self._model.inertias[1:]])

    def _inertia_regressor(self, posture: Array) -> Array:
        return np.stack([self._regressor(posture, unit, with_gravity=False) for unit in np.eye(self.joints)], axis=1)

    def inertia(self, posture: Array) -> Array:
        """Return the nominal I(q), (joints, joints) in kg m²."""
        return np.tensordot(self._inertia_regressor(posture), self._nominal, 2)

    def possible_inertias(self, posture: Array) -> Array:
        """Return (joints², parameters): what a plausible change of each inertial parameter, or a rotor, adds to I(q)."""
        of_links = (self._inertia_regressor(posture) * _INERTIAL_SCALES).reshape(self.joints**2, -1)
        of_rotors = _ROTOR_SCALE * np.eye(self.joints**2)[:, :: self.joints + 1]
        return np.hstack([of_links, of_rotors])

    def weight_gradients(self, posture: Array) -> Array:
        """Return each link's share of ∂g/∂q, (links, joints, joints) in N m/rad, by central differences."""
        still = np.zeros(self.joints)
        gradient = central_gradient(lambda angles: self._regressor(angles, still, True), posture, _STEP)
        return np.einsum("jlpk,lp->ljk", gradient, self._nominal)
