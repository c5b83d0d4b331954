"""The two-link arm's regressor W, with W θ = joint torque."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError, suggestion
from armid.mechanics import equations
from armid.mechanics.angles import Angles, to_relative

FRICTION_SPEED = 0.05  # rad/s over which Coulomb friction changes sign
_SLOWEST_MOVEMENT = 0.01  # rad/s
_DIRECTION_WINDOW = 0.1  # s
DEFAULT_TERMS = ("inertia", "stiffness", "damping")

# One parameter's column of the regressor: its values on each axis, with None where the parameter does not act.
Column: TypeAlias = Sequence[Any] | Array
Entry = TypeVar("Entry")


class Past(Protocol):
    """How to look back along a motion's samples, which are `step` s apart."""

    @property
    def step(self) -> float: ...

    def largest(self, values: Array) -> Array: ...

    def delayed(self, values: Array, seconds: float) -> Array: ...

    def lagged(self, values: Array, shares_by_lag: Mapping[float, float]) -> Array: ...

    def filtered(self, values: Array, taps: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Motion:
    """A limb's motion, from which each term of the model builds its columns.

    Attributes:
        position: (axes, ...) in rad or m.
        velocity: (axes, ...) in rad/s or m/s.
        acceleration: (axes, ...) in rad/s² or m/s².
        time: (...) in s from the trial's alignment.
        smooth_velocity: Returns the velocity with less noise, for a term that depends on its sign.
        past: Looks back in time, for a term that acts after a delay.
        covariates: Each covariate's values (...), by name.
        rest: Returns the position (axes, ...) that the limb would have without the perturbation. By default that is 0.
        lagged_velocity: (axes, axes, ...). The velocity as each entry of B feels it, where the damping lags.
        less_plan: Takes the planned movement off a signal, if the trials share one.
    """

    position: Array
    velocity: Array
    acceleration: Array
    time: Any = 0.0
    smooth_velocity: Callable[[], Array] | None = None
    past: Past | None = None
    covariates: Mapping[str, Array] = field(default_factory=dict)
    rest: Callable[[], Array] | None = None
    lagged_velocity: Array | None = None
    less_plan: Callable[[Array], Array] | None = None

    @functools.cached_property
    def displacement(self) -> Array:
        """The position counted from rest, (axes, ...), for a spring that is not linear."""
        return self.position - self.rest() if self.rest else self.position

    @functools.cached_property
    def direction(self) -> Array:
        """1 where the position rises, −1 where it falls, and 0 where its velocity is lost in noise: (axes, samples).

        A running median takes the noise off, since it leaves the instant at which a movement stops where it is.
        """
        from scipy.ndimage import maximum_filter1d, median_filter

        assert self.past
        velocity = self.smooth_velocity() if self.smooth_velocity else self.velocity
        width = round(_DIRECTION_WINDOW / self.past.step) // 2 * 2 + 1
        steady = np.array([median_filter(on_axis, width, mode="nearest") for on_axis in velocity])
        noise = 1.5 * np.median(np.abs(velocity - steady), axis=1, keepdims=True)  # four times that of the median
        # Beside a movement, the median is the highest of the noise. So the limit is raised there.
        nearby_speed = maximum_filter1d(np.abs(steady), width, axis=1)
        limit = np.maximum(np.clip(nearby_speed / 4, noise, 4 * noise), _SLOWEST_MOVEMENT)
        return np.sign(steady) * (np.abs(steady) > limit)

    def derivative(self, order: int) -> Array:
        return (self.position, self.velocity, self.acceleration)[order]


def _coupling_column(coupling: Array, slope: Array, motion: Motion) -> Column:
    """Return I q̈ + C q̇ for the coupling h of the two links alone, where `slope` is −∂h/∂q2.

    τ1 = h (2 q̈1 + q̈2) − slope q̇2 (2 q̇1 + q̇2),   τ2 = h q̈1 + slope q̇1²
    """
    shoulder_speed, elbow_speed = motion.velocity
    shoulder_acceleration, elbow_acceleration = motion.acceleration
    shoulder_torque = coupling * (2 * shoulder_acceleration + elbow_acceleration)
    shoulder_torque -= slope * elbow_speed * (2 * shoulder_speed + elbow_speed)
    elbow_torque = coupling * shoulder_acceleration + slope * shoulder_speed * shoulder_speed
    return shoulder_torque, elbow_torque


def _inertia_columns(motion: Motion) -> Sequence[Column]:
    """Return the columns of a1+a4, a2 and a3."""
    elbow_angle = motion.position[1]
    upper_arm_acceleration = motion.acceleration[0]
    forearm_acceleration = motion.acceleration[0] + motion.acceleration[1]
    return [
        (upper_arm_acceleration, None),
        (forearm_acceleration, forearm_acceleration),
        _coupling_column(np.cos(elbow_angle), np.sin(elbow_angle), motion),
    ]


def _offaxis_columns(motion: Motion) -> Sequence[Column]:
    """Return the column of a mass beside the forearm's axis, which is that of a3 with the elbow turned by 90°."""
    elbow_angle = motion.position[1]
    coupling, slope = equations.coupling_terms(0.0, 1.0, np.cos(elbow_angle), np.sin(elbow_angle))
    return [_coupling_column(coupling, slope, motion)]


def _rotor_columns(motion: Motion) -> Sequence[Column]:
    return [(None, motion.acceleration[1])]


def matrix_columns(values: Array) -> Sequence[Column]:
    """Return the column of each entry, row by row, of a matrix that multiplies `values` (axes, ...)."""
    columns = []
    for row in range(len(values)):
        for axis_values in values:
            column = [None] * len(values)
            column[row] = axis_values
            columns.append(column)
    return columns


def diagonal_columns(values: Array) -> Sequence[Column]:
    """Return the columns of a diagonal matrix that multiplies `values` (axes, ...), so that each acts on its own axis."""
    return matrix_columns(values)[:: len(values) + 1]


def derivative_columns(order: int, motion: Motion) -> Sequence[Column]:
    """Return the columns of a matrix that multiplies this derivative of the position."""
    return matrix_columns(motion.derivative(order))


def damping_columns(motion: Motion) -> Sequence[Column]:
    """Return the columns of B, which multiplies the velocity or, where the damping lags, each entry's own lagged one."""
    if motion.lagged_velocity is None:
        return matrix_columns(motion.velocity)
    axes = len(motion.velocity)
    columns: list[Column] = []
    for row, felt_by_row in enumerate(motion.lagged_velocity):
        columns += matrix_columns(felt_by_row)[row * axes : (row + 1) * axes]
    return columns


def _gravity_columns(motion: Motion) -> Sequence[Column]:
    """Return g cos(q1 + ... + qn) for each link n. A link's weight acts on its own joint and on those before it."""
    weights = equations.GRAVITY * np.cos(np.cumsum(motion.position, axis=0))
    columns = []
    for link, weight in enumerate(weights):
        later_joints = len(weights) - link - 1
        columns.append([weight] * (link + 1) + [None] * later_joints)
    return columns


def _friction_columns(motion: Motion) -> Sequence[Column]:
    """Return a smooth sign of each joint's velocity, tanh(q̇ / FRICTION_SPEED)."""
    velocity = motion.smooth_velocity() if motion.smooth_velocity else motion.velocity
    return diagonal_columns(np.tanh(velocity / FRICTION_SPEED))


NAMES = {
    "inertia": ("a1+a4", "a2", "a3"),
    "stiffness": ("k11", "k12", "k21", "k22"),
    "damping": ("b11", "b12", "b21", "b22"),
    "gravity": ("g1", "g2"),
    "friction": ("c1", "c2"),
    "rotor": ("rotor",),
    "offaxis": ("a3_offaxis",),
}
COLUMNS: dict[str, Callable[[Motion], Sequence[Column]]] = {
    "inertia": _inertia_columns,
    "stiffness": functools.partial(derivative_columns, 0),
    "damping": functools.partial(derivative_columns, 1),
    "gravity": _gravity_columns,
    "friction": _friction_columns,
    "rotor": _rotor_columns,
    "offaxis": _offaxis_columns,
}
TERM_OF = {name: term for term, names in NAMES.items() for name in names}


class Regressor(np.ndarray):
    """An array (samples, 2, parameters) whose `names` label its last axis. What is computed from it is plain."""

    names: tuple[str, ...] = ()

    def __array_finalize__(self, source: Any) -> None:
        is_copy = isinstance(source, Regressor) and self.base is None and self.shape == source.shape
        if is_copy:
            self.names = source.names

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _named, (self.view(np.ndarray), self.names)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __getitem__(self, index: Any) -> Any:
        return self.view(np.ndarray)[index]


def _named(values: Array, names: tuple[str, ...]) -> Regressor:
    result = values.view(Regressor)
    result.names = names
    return result


def chosen_terms(names: Iterable[str], table: Mapping[str, Entry]) -> dict[str, Entry]:
    """Return the named terms, in the order in which parameters are always listed."""
    chosen = [names] if isinstance(names, str) else list(names)
    for name in chosen:
        if name not in table:
            raise ArmidError(f"there is no model term '{name}'. {suggestion(name, table)}")
    return {name: term for name, term in table.items() if name in chosen}


def stacked(columns: Sequence[Column], motion: Motion) -> Array:
    """Return the columns of this motion as one array (columns, axes, ...), in which each is contiguous."""
    matrix = np.empty((len(columns), *motion.position.shape))
    for index, column in enumerate(columns):
        for axis, values in enumerate(column):
            matrix[index, axis] = 0.0 if values is None else values
    return matrix


def _by_joint(values: Array, shape: tuple[int, ...]) -> Array:
    """Return (2, samples) from `values` that broadcast to `shape` (..., 2)."""
    return np.ascontiguousarray(np.broadcast_to(values, shape).reshape(-1, 2).T)


def regressor(
    q: ArrayLike,
    velocity: ArrayLike,
    acceleration: ArrayLike,
    *,
    terms: Iterable[str] = DEFAULT_TERMS,
    rest: ArrayLike = (0.0, 0.0),
    angles: Angles = "relative",
) -> Regressor:
    """The two-link arm's regressor W: the matrix of a motion that, times the parameters θ, gives the joint torque.

    W θ = I(q) q̈ + C(q, q̇) q̇ + g(q) + K (q − rest) + B q̇ + ..., in N m. Use it to build an estimator of your own.

    Args:
        q: Joint angles in rad, shape (samples, 2).
        velocity: Joint velocities in rad/s, shape (samples, 2).
        acceleration: Joint accelerations in rad/s², shape (samples, 2).
        terms: Any of `"inertia"`, `"stiffness"`, `"damping"`, `"gravity"`, `"friction"`, `"rotor"` and `"offaxis"`.
        rest: The angles in rad at which the springs pull with no torque, shape (2,).
        angles: `"relative"` for shoulder and elbow angles, or `"absolute"` for each link's angle from +x.
            The rows are then the generalised torques (τ1 − τ2, τ2), and the parameters keep their meaning.

    Returns:
        An array of shape (samples, 2, parameters), with a row for each joint. Its `names` lists the parameters.
    """
    chosen = chosen_terms(terms, COLUMNS)
    given = {"q": q, "velocity": velocity, "acceleration": acceleration, "rest": rest}
    try:
        arrays = {name: to_relative(values, angles, name) for name, values in given.items()}
        shape = np.broadcast(*arrays.values()).shape
    except ValueError:
        raise ArmidError("q, velocity and acceleration must be numbers of one shape, (samples, 2).") from None
    by_joint = {name: _by_joint(values, shape) for name, values in arrays.items()}
    motion = Motion(by_joint["q"], by_joint["velocity"], by_joint["acceleration"], rest=lambda: by_joint["rest"])

    columns: list[Column] = []
    names: list[str] = []
    for term, term_columns in chosen.items():
        # A fit absorbs the rest angles in each trial's offset. Here there is no offset, so the springs count from rest.
        columns += matrix_columns(motion.displacement) if term == "stiffness" else term_columns(motion)
        names += NAMES[term]
    matrix = stacked(columns, motion)
    if angles == "absolute":
        matrix[:, 0] -= matrix[:, 1]
    return _named(matrix.T.reshape(*shape, len(matrix)), tuple(names))
