"""The model's terms, and the regressor W with W θ = joint torque."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError, suggestion
from armid.mechanics import equations
from armid.mechanics.angles import Angles, relative

FRICTION_SPEED = 0.05  # rad/s over which Coulomb friction changes sign
DEFAULT_TERMS = ("inertia", "stiffness", "damping")

Column = tuple[Any, Any]  # (shoulder, elbow); None where the parameter does not act on that joint


@dataclass(frozen=True)
class Term:
    """Parameters that enter the torque linearly. `columns` takes q, q̇, q̈, each (2, ...), and gives one per name."""

    names: tuple[str, ...]
    unit: str
    columns: Callable[[Array, Array, Array], Sequence[Column]]
    per_cell: bool = False


def _coupling_column(coupling: Array, slope: Array, v: Array, a: Array) -> Column:
    i11, i12, _ = equations.inertia_entries(0.0, 0.0, coupling)
    shoulder, elbow = equations.velocity_torque(slope, v[0], v[1])
    return shoulder + i11 * a[0] + i12 * a[1], elbow + i12 * a[0]


def _inertia(q: Array, v: Array, a: Array) -> Sequence[Column]:
    forearm = a[0] + a[1]
    return (a[0], None), (forearm, forearm), _coupling_column(np.cos(q[1]), np.sin(q[1]), v, a)


def _offaxis(q: Array, v: Array, a: Array) -> Sequence[Column]:
    return (_coupling_column(*equations.coupling_terms(0.0, 1.0, np.cos(q[1]), np.sin(q[1])), v, a),)


def _matrix(motion: Array) -> Sequence[Column]:
    return (motion[0], None), (motion[1], None), (None, motion[0]), (None, motion[1])


def _gravity(q: Array, v: Array, a: Array) -> Sequence[Column]:
    forearm = equations.GRAVITY * np.cos(q[0] + q[1])
    return (equations.GRAVITY * np.cos(q[0]), None), (forearm, forearm)


def _friction(q: Array, v: Array, a: Array) -> Sequence[Column]:
    sign = np.tanh(v / FRICTION_SPEED)
    return (sign[0], None), (None, sign[1])


TERMS = {
    "inertia": Term(("a1+a4", "a2", "a3"), "kg m^2", _inertia),
    "stiffness": Term(("k11", "k12", "k21", "k22"), "N m/rad", lambda q, v, a: _matrix(q), per_cell=True),
    "damping": Term(("b11", "b12", "b21", "b22"), "N m s/rad", lambda q, v, a: _matrix(v), per_cell=True),
    "gravity": Term(("g1", "g2"), "kg m", _gravity),
    "friction": Term(("c1", "c2"), "N m", _friction),
    "rotor": Term(("rotor",), "kg m^2", lambda q, v, a: ((None, a[1]),)),
    "offaxis": Term(("a3_offaxis",), "kg m^2", _offaxis),
}
TERM_OF = {name: term for term, entry in TERMS.items() for name in entry.names}


class Regressor(np.ndarray):
    """An array (samples, 2, parameters) whose `names` label its last axis. What is computed from it is plain."""

    names: tuple[str, ...] = ()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __getitem__(self, index: Any) -> Any:
        return self.view(np.ndarray)[index]


def ordered_terms(terms: Iterable[str]) -> tuple[str, ...]:
    """`terms` in the order in which parameters are always listed."""
    chosen = [terms] if isinstance(terms, str) else list(terms)
    for term in chosen:
        if term not in TERMS:
            raise ArmidError(f"there is no model term '{term}'. {suggestion(term, TERMS)}")
    return tuple(term for term in TERMS if term in chosen)


def parameter_names(terms: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for term in ordered_terms(terms) for name in TERMS[term].names)


def regressor(
    q: ArrayLike,
    velocity: ArrayLike,
    acceleration: ArrayLike,
    *,
    terms: Iterable[str] = DEFAULT_TERMS,
    rest: ArrayLike = (0.0, 0.0),
    angles: Angles = "relative",
) -> Regressor:
    """W (samples, 2, parameters) with W θ = I(q) q̈ + C(q, q̇) q̇ + g(q) + K (q − rest) + B q̇ + ..., in N m.

    `q`, `velocity` and `acceleration` are (samples, 2) in rad and s. `W.names` lists the parameters.
    With absolute angles the rows are the generalised torques (τ1 − τ2, τ2); the parameters keep their meaning.
    """
    chosen = ordered_terms(terms)
    given = {"q": q, "velocity": velocity, "acceleration": acceleration, "rest": rest}
    try:
        arrays = np.broadcast_arrays(*(relative(values, angles, name) for name, values in given.items()))
    except ValueError:
        raise ArmidError("q, velocity and acceleration must be numbers of one shape, (samples, 2).") from None
    position, speed, change, origin = (np.moveaxis(array, -1, 0) for array in arrays)
    names = parameter_names(chosen)
    # Built column by column in contiguous memory, which is several times faster than filling the last axis.
    matrix = np.empty((len(names), *position.shape))
    index = 0
    for term in chosen:
        for column in TERMS[term].columns(position - origin if term == "stiffness" else position, speed, change):
            for joint, values in enumerate(column):
                matrix[index, joint] = 0.0 if values is None else values
            index += 1
    if angles == "absolute":
        matrix[:, 0] -= matrix[:, 1]
    result = np.moveaxis(matrix, (0, 1), (-1, -2)).view(Regressor)
    result.names = names
    return result
