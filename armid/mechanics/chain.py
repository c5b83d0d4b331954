"""A planar chain of any number of links: D(q) q̈ + C(q, q̇) q̇ + g(q) + b q̇ = τ, in relative angles from +x."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError
from armid.mechanics.equations import newton_euler
from armid.settings import NonNegative, Settings, Within


@dataclass(frozen=True, kw_only=True)
class Chain(Settings):
    """Each link's length (m), mass (kg), centre of mass from its joint (m) and inertia about that centre (kg m²).

    `gravity` in m/s² pulls along −y, and `viscosity` is each joint's, in N m s/rad. States are arrays (links,).
    """

    lengths: tuple[Annotated[float, Within(1e-3, 10, "m")], ...]
    masses: tuple[Annotated[float, Within(1e-4, 1e3, "kg")], ...]
    centres: tuple[Annotated[float, Within(-10, 10, "m")], ...]
    inertias: tuple[NonNegative, ...]
    viscosity: tuple[NonNegative, ...] = ()
    gravity: NonNegative = 0.0

    def _check(self) -> None:
        counts = {
            len(values)
            for values in (self.lengths, self.masses, self.centres, self.inertias, self.viscosity or self.lengths)
        }
        if len(counts) > 1 or not self.lengths:
            raise ArmidError("lengths, masses, centres, inertias and any viscosity must each have one entry per link.")

    def _state(self, values: ArrayLike) -> Array:
        if (state := np.atleast_1d(np.asarray(values, dtype=float))).shape != (len(self.lengths),):
            raise ArmidError(f"a state has shape {state.shape}, but the chain has {len(self.lengths)} links.")
        return state

    def _levers(self, q: ArrayLike) -> Array:
        """As complex numbers, [i, j] runs from joint j to link i's centre, or is 0 if j is beyond it: J_v = i × this."""
        axes = np.exp(1j * np.cumsum(self._state(q)))
        joints = np.cumsum(self.lengths * axes) - self.lengths * axes
        return np.tril((joints + self.centres * axes)[:, None] - joints)

    def inertia_matrix(self, q: ArrayLike) -> Array:
        """D = Σ m J_vᵀ J_v + I J_ωᵀ J_ω."""
        levers, turns = self._levers(q), np.tri(len(self.lengths))
        return ((levers.conj().T * self.masses) @ levers).real + (turns.T * self.inertias) @ turns

    def coriolis_matrix(self, q: ArrayLike, velocity: ArrayLike) -> Array:
        """C_kj = Σ_i ½ (∂D_kj/∂q_i + ∂D_ki/∂q_j − ∂D_ij/∂q_k) q̇_i, from the Christoffel symbols."""
        levers, index = self._levers(q), np.arange(len(self.lengths))
        turned = 1j * levers[:, np.maximum.outer(index, index)]  # ∂ levers[link, j] / ∂q_i
        half = np.einsum("l,lk,lji->kji", self.masses, levers.conj(), turned).real
        slopes = half + half.swapaxes(0, 1)
        return (slopes + slopes.swapaxes(1, 2) - slopes.transpose(2, 1, 0)) / 2 @ self._state(velocity)

    def gravity_torque(self, q: ArrayLike) -> Array:
        return self.gravity * (self.masses @ self._levers(q).real)

    def _drag(self, velocity: ArrayLike) -> Array:
        return np.multiply(self.viscosity or 0.0, self._state(velocity))

    def inverse_dynamics(self, q: ArrayLike, velocity: ArrayLike, acceleration: ArrayLike) -> Array:
        """The joint torques in N m, by recursive Newton–Euler."""
        masses, centres, torque = np.array(self.masses), np.array(self.centres), np.empty(len(self.lengths))
        links = np.column_stack([self.lengths, masses, masses * centres, self.inertias + masses * centres**2])
        newton_euler(
            links,
            np.exp(1j * np.cumsum(self._state(q))),
            self._state(velocity),
            self._state(acceleration),
            self.gravity,
            torque,
        )
        return torque + self._drag(velocity)

    def forward_dynamics(self, q: ArrayLike, velocity: ArrayLike, torque: ArrayLike) -> Array:
        """The accelerations in rad/s²."""
        bias = self.inverse_dynamics(q, velocity, np.zeros(len(self.lengths)))
        return np.linalg.solve(self.inertia_matrix(q), self._state(torque) - bias)

    def energy(self, q: ArrayLike, velocity: ArrayLike) -> float:
        """Kinetic plus potential, in J, with the potential zero at the first joint's height."""
        speed = self._state(velocity)
        return float(
            speed @ self.inertia_matrix(q) @ speed / 2 + self.gravity * (self.masses @ self._levers(q)[:, 0].imag)
        )

    def swing(
        self, q: ArrayLike, velocity: ArrayLike, time: ArrayLike, torque: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Angles and velocities (times, links) from this state at `time[0]`, free or under a constant `torque`."""
        from scipy.integrate import solve_ivp

        instants, count = np.asarray(time, dtype=float), len(self.lengths)
        applied = np.zeros(count) if torque is None else torque

        def slope(_: float, state: Array) -> Array:
            return np.append(state[count:], self.forward_dynamics(state[:count], state[count:], applied))

        start = np.append(self._state(q), self._state(velocity))
        states = solve_ivp(slope, instants[[0, -1]], start, "DOP853", instants, rtol=1e-11, atol=1e-11).y.T
        return states[:, :count], states[:, count:]
