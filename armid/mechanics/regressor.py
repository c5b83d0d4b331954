"""The two-link arm's regressor W, with W θ = joint torque."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array, cos_and_sin
from armid.errors import ArmidError, suggestion
from armid.mechanics import equations
from armid.mechanics.angles import Angles, relative

FRICTION_SPEED = 0.05  # rad/s over which Coulomb friction changes sign
DEFAULT_TERMS = ("inertia", "stiffness", "damping")

Column: TypeAlias = Sequence[Any]  # its values on each axis; None where the parameter does not act
Entry = TypeVar("Entry")


class Past(Protocol):
    """How to look back along a motion's samples, which are `step` s apart."""

    @property
    def step(self) -> float: ...

    def delayed(self, values: Array, seconds: float) -> Array: ...

    def filtered(self, values: Array, taps: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Motion:
    """Arrays (axes, ...) in SI, at `time` (...) in s from the trial's alignment.

    `calm_velocity` gives the velocity with less noise, for a term that depends on its sign.
    """

    position: Array
    velocity: Array
    acceleration: Array
    time: Any = 0.0
    calm_velocity: Callable[[], Array] | None = None
    past: Past | None = None
    covariates: Mapping[str, Array] = field(default_factory=dict)

    def derivative(self, order: int) -> Array:
        return (self.position, self.velocity, self.acceleration)[order]


def _coupling_column(coupling: Array, slope: Array, v: Array, a: Array) -> Column:
    """I q̈ + C q̇ for these `equations.coupling_terms` alone."""
    return coupling * (2 * a[0] + a[1]) - slope * v[1] * (2 * v[0] + v[1]), coupling * a[0] + slope * v[0] * v[0]


def _inertia(motion: Motion) -> Sequence[Column]:
    elbow, a = motion.position[1], motion.acceleration
    forearm = a[0] + a[1]
    return (a[0], None), (forearm, forearm), _coupling_column(*cos_and_sin(elbow), motion.velocity, a)


def _offaxis(motion: Motion) -> Sequence[Column]:
    coupling = equations.coupling_terms(0.0, 1.0, *cos_and_sin(motion.position[1]))
    return (_coupling_column(*coupling, motion.velocity, motion.acceleration),)


def matrix_columns(values: Array) -> Sequence[Column]:
    """For each entry, row by row, of a matrix that multiplies `values` (axes, ...)."""
    axes, each = range(len(values)), list(values)
    return [[own if axis == row else None for axis in axes] for row in axes for own in each]


def _gravity(motion: Motion) -> Sequence[Column]:
    """Each link's weight acts on its own joint and on those before it."""
    weights = equations.GRAVITY * np.cos(np.cumsum(motion.position, axis=0))
    return [[own if joint <= link else None for joint in range(len(weights))] for link, own in enumerate(weights)]


def _friction(motion: Motion) -> Sequence[Column]:
    velocity = motion.calm_velocity() if motion.calm_velocity else motion.velocity
    return matrix_columns(np.tanh(velocity / FRICTION_SPEED))[:: len(velocity) + 1]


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
    "inertia": _inertia,
    "stiffness": lambda motion: matrix_columns(motion.position),
    "damping": lambda motion: matrix_columns(motion.velocity),
    "gravity": _gravity,
    "friction": _friction,
    "rotor": lambda motion: ((None, motion.acceleration[1]),),
    "offaxis": _offaxis,
}
TERM_OF = {name: term for term, names in NAMES.items() for name in names}


class Regressor(np.ndarray):
    """An array (samples, 2, parameters) whose `names` label its last axis. What is computed from it is plain."""

    names: tuple[str, ...] = ()

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Regressor) and self.base is None and self.shape == source.shape:  # a copy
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
    """The named terms, in the order in which parameters are always listed."""
    chosen = [names] if isinstance(names, str) else list(names)
    for name in chosen:
        if name not in table:
            raise ArmidError(f"there is no model term '{name}'. {suggestion(name, table)}")
    return {name: term for name, term in table.items() if name in chosen}


def stacked(columns: Sequence[Column], motion: Motion) -> Array:
    """(columns, axes, ...). Each column is contiguous, which is much faster."""
    matrix = np.empty((len(columns), *motion.position.shape))
    for index, column in enumerate(columns):
        for axis, values in enumerate(column):
            matrix[index, axis] = 0.0 if values is None else values
    return matrix


def stacked_through(linear: Callable[[Array], Array], columns: Iterable[Column | Array], motion: Motion) -> Array:
    """`linear` of what `stacked` gives. It sees each array once, however many columns have it, and zeros once."""
    held = [list(column) for column in columns]  # so that no array is freed, and its id taken by another
    distinct = {id(values): values for column in held for values in column}
    arrays, place = np.empty((len(distinct), *motion.position.shape[1:])), {key: at for at, key in enumerate(distinct)}
    for at, values in enumerate(distinct.values()):
        arrays[at] = 0.0 if values is None else values
    return linear(arrays).take([[place[id(values)] for values in column] for column in held], axis=0)


def _default_columns(q: Array, velocity: Array, acceleration: Array, rest: Array) -> Array:
    """`stacked` for the DEFAULT_TERMS, of arrays (2, samples).

    Writing to memory is most of the time, so the sums are done in rows of the result that are filled later.
    """
    matrix = np.empty((11, 2, q.shape[1]))
    upper, fore, coupling, stiffness, damping = *matrix[:3], matrix[3:7], matrix[7:]
    stiffness[:2, 0], damping[:2, 0], upper[:] = q, velocity, acceleration
    (v1, v2), a1, cos, sin, part = damping[:2, 0], upper[0], upper[1], coupling[1], fore[1]
    np.add(a1, upper[1], out=fore[0])
    cos_and_sin(stiffness[1, 0], out=(cos, sin))
    np.multiply(np.add(a1, fore[0], out=part), cos, out=coupling[0])
    np.add(np.add(v1, v1, out=part), v2, out=part)
    coupling[0] -= np.multiply(np.multiply(part, v2, out=part), sin, out=part)
    np.multiply(np.multiply(sin, v1, out=sin), v1, out=coupling[1])
    coupling[1] += np.multiply(cos, a1, out=cos)
    if np.count_nonzero(rest):
        stiffness[:2, 0] -= rest
    fore[1], stiffness[2:, 1], damping[2:, 1] = fore[0], stiffness[:2, 0], damping[:2, 0]
    for unused in (upper[1], stiffness[:2, 1], stiffness[2:, 0], damping[:2, 1], damping[2:, 0]):
        unused.view(np.uint8).fill(0)  # as bytes, the C library does it
    return matrix


def _by_joint(values: Array, shape: tuple[int, ...]) -> Array:
    """(2, samples) from `values` that broadcast to `shape` (..., 2)."""
    return (values if values.shape == shape else np.broadcast_to(values, shape)).reshape(-1, 2).T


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
        *arrays, origin = (relative(values, angles, name) for name, values in given.items())
        shape = np.broadcast(*arrays, origin).shape
    except ValueError:
        raise ArmidError("q, velocity and acceleration must be numbers of one shape, (samples, 2).") from None
    position, speed, change = (_by_joint(array, shape) for array in arrays)
    origin = origin[:, None] if origin.ndim == 1 else _by_joint(origin, shape)
    if tuple(chosen) == DEFAULT_TERMS:
        matrix = _default_columns(position, speed, change, origin)
    else:
        motion, displaced = Motion(position, speed, change), Motion(position - origin, speed, change)
        columns = [of(displaced if name == "stiffness" else motion) for name, of in chosen.items()]
        matrix = stacked([column for own in columns for column in own], motion)
    if angles == "absolute":
        matrix[:, 0] -= matrix[:, 1]
    return _named(matrix.T.reshape(*shape, len(matrix)), tuple(name for term in chosen for name in NAMES[term]))
