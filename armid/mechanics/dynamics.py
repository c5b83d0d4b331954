"""The two-link arm's dynamics: I(q) q̈ + C(q, q̇) q̇ + g(q) + K (q − rest) + B q̇ = τ.

`parameters` maps names such as "a2" or "k11" to SI values; one that is left out is zero.
With `angles="absolute"`, angles are each link's from +x and torques are the generalised (τ1 − τ2, τ2).
"""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError, suggestion
from armid.mechanics import equations
from armid.mechanics.angles import Angles, as_pairs, conversion_matrix, to_relative
from armid.mechanics.regressor import TERM_OF, regressor

Parameters: TypeAlias = Mapping[str, float]


def _all_parameters(parameters: Parameters) -> dict[str, float]:
    """Return a value for every parameter, with 0 for those left out. An unknown name raises an error."""
    given = dict(parameters)
    for name in given:
        if name not in TERM_OF:
            raise ArmidError(f"there is no parameter '{name}'. {suggestion(name, TERM_OF)}")
    return dict.fromkeys(TERM_OF, 0.0) | given


def _coupling_terms(q: Array, values: Parameters) -> tuple[Array, Array]:
    """Return the links' inertial coupling h and −∂h/∂q2, at relative angles (..., 2)."""
    elbow = q[..., 1]
    return equations.coupling_terms(values["a3"], values["a3_offaxis"], np.cos(elbow), np.sin(elbow))


def _assemble_matrix(entries: tuple[ArrayLike, ...], angles: Angles) -> Array:
    """Return matrices (..., 2, 2) in the given convention, from their entries 11, 12, 21 and 22 in relative angles."""
    matrix = np.empty((*np.broadcast(*entries).shape, 2, 2))
    matrix[..., 0, 0], matrix[..., 0, 1], matrix[..., 1, 0], matrix[..., 1, 1] = entries
    if angles == "relative":
        return matrix
    conversion = conversion_matrix(angles)
    return conversion.T @ matrix @ conversion


def inertia_matrix(q: ArrayLike, parameters: Parameters, *, angles: Angles = "relative") -> Array:
    """Return the two-link arm's inertia matrix I(q), which turns joint accelerations into torques.

    Args:
        q: Joint angles in rad, shape (..., 2).
        parameters: SI values by name, such as `{"a1+a4": 0.43, "a2": 0.14}` or the `fit.params` of a single cell.
            One that is left out is zero. Those that count are a1+a4, a2, a3, a3_offaxis and rotor.
        angles: `"relative"` for shoulder and elbow angles, or `"absolute"` for each link's angle from +x.
            Torques are then the generalised (τ1 − τ2, τ2).

    Returns:
        I in kg m², shape (..., 2, 2). It is symmetric.
    """
    values = _all_parameters(parameters)
    coupling, _ = _coupling_terms(to_relative(q, angles), values)
    i11, i12, i22 = equations.inertia_entries(values["a1+a4"], values["a2"], coupling)
    return _assemble_matrix((i11, i12, i12, i22 + values["rotor"]), angles)


def coriolis_matrix(q: ArrayLike, velocity: ArrayLike, parameters: Parameters, *, angles: Angles = "relative") -> Array:
    """Return C(q, q̇), where C q̇ is the Coriolis and centripetal torque, in the form for which İ − 2C is skew-symmetric.

    Args:
        q: Joint angles in rad, shape (..., 2).
        velocity: Joint velocities in rad/s, shape (..., 2).
        parameters: SI values by name, such as `{"a1+a4": 0.43, "a2": 0.14}` or the `fit.params` of a single cell.
            One that is left out is zero. Those that count are a3 and a3_offaxis.
        angles: `"relative"` for shoulder and elbow angles, or `"absolute"` for each link's angle from +x.
            Torques are then the generalised (τ1 − τ2, τ2).

    Returns:
        C in kg m²/s, shape (..., 2, 2).
    """
    _, coriolis_factor = _coupling_terms(to_relative(q, angles), _all_parameters(parameters))
    joint_velocity = to_relative(velocity, angles, "velocity")
    c11, c12, c21 = equations.coriolis_entries(coriolis_factor, joint_velocity[..., 0], joint_velocity[..., 1])
    return _assemble_matrix((c11, c12, c21, 0.0), angles)


def gravity_torque(q: ArrayLike, parameters: Parameters, *, angles: Angles = "relative") -> Array:
    """Return g(q), the torque that holds the arm still in a vertical plane with y up, under 9.81 m/s².

    Args:
        q: Joint angles in rad, shape (..., 2).
        parameters: SI values by name. Those that count are g1 and g2, in kg m; one that is left out is zero.
        angles: `"relative"` for shoulder and elbow angles, or `"absolute"` for each link's angle from +x.
            Torques are then the generalised (τ1 − τ2, τ2).

    Returns:
        The torque at each joint in N m, shape (..., 2).
    """
    values = _all_parameters(parameters)
    weights = {"g1": values["g1"], "g2": values["g2"]}
    return inverse_dynamics(q, (0, 0), (0, 0), weights, angles=angles)


def inverse_dynamics(
    q: ArrayLike,
    velocity: ArrayLike,
    acceleration: ArrayLike,
    parameters: Parameters,
    *,
    rest: ArrayLike = (0.0, 0.0),
    angles: Angles = "relative",
) -> Array:
    """Return the torque that gives the two-link arm a motion: τ = I(q) q̈ + C(q, q̇) q̇ + g(q) + K (q − rest) + B q̇.

    Friction is added if c1 or c2 is given.

    Args:
        q: Joint angles in rad, shape (..., 2).
        velocity: Joint velocities in rad/s, shape (..., 2).
        acceleration: Joint accelerations in rad/s², shape (..., 2).
        parameters: SI values by name, such as `{"a1+a4": 0.43, "a2": 0.14}` or the `fit.params` of a single cell.
            One that is left out is zero.
        rest: The angles in rad at which the springs pull with no torque, shape (2,).
        angles: `"relative"` for shoulder and elbow angles, or `"absolute"` for each link's angle from +x.
            Torques are then the generalised (τ1 − τ2, τ2).

    Returns:
        The torque that must be applied to each joint in N m, shape (..., 2).
    """
    values = _all_parameters(parameters)
    terms = {TERM_OF[name] for name, value in values.items() if value}
    columns = regressor(q, velocity, acceleration, terms=terms, rest=rest, angles=angles)
    coefficients = np.array([values[name] for name in columns.names])
    return np.asarray(columns) @ coefficients


def forward_dynamics(
    q: ArrayLike,
    velocity: ArrayLike,
    torque: ArrayLike,
    parameters: Parameters,
    *,
    rest: ArrayLike = (0.0, 0.0),
    angles: Angles = "relative",
) -> Array:
    """Return the two-link arm's acceleration under a torque: `inverse_dynamics` solved for q̈.

    Args:
        q: Joint angles in rad, shape (..., 2).
        velocity: Joint velocities in rad/s, shape (..., 2).
        torque: The torque applied to each joint in N m, shape (..., 2).
        parameters: SI values by name, such as `{"a1+a4": 0.43, "a2": 0.14}` or the `fit.params` of a single cell.
            One that is left out is zero.
        rest: The angles in rad at which the springs pull with no torque, shape (2,).
        angles: `"relative"` for shoulder and elbow angles, or `"absolute"` for each link's angle from +x.
            Torques are then the generalised (τ1 − τ2, τ2).

    Returns:
        The joint accelerations in rad/s², shape (..., 2).

    Raises:
        ArmidError: If the inertia matrix is singular, as when a1+a4 or a2 is left out.
    """
    applied = as_pairs(torque, "torque")
    needed_without_acceleration = inverse_dynamics(q, velocity, (0, 0), parameters, rest=rest, angles=angles)
    net_torque = applied - needed_without_acceleration
    inertia = inertia_matrix(q, parameters, angles=angles)
    try:
        return np.linalg.solve(inertia, net_torque[..., None])[..., 0]
    except np.linalg.LinAlgError:
        raise ArmidError("the inertia matrix is singular. Give positive a1+a4 and a2.") from None
