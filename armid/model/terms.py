"""The terms of a limb's equation of motion: load = Σ over the terms of columns × parameters.

Most terms are linear in all their parameters. A term may also have nonlinear ones, such as a delay or an exponent, on which
its columns depend. It then overrides `Term.columns_at`, and `estimation/methods/nonlinear.py` fits it.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from armid.arrays import Array, Pair
from armid.errors import Notice
from armid.mechanics.regressor import Column, Motion, damping_columns, derivative_columns, stacked
from armid.model.parameters import Parameter

Values: TypeAlias = Mapping[str, Any]  # by parameter's name: numbers, or arrays of one shape

# These three are indexed by a matrix's order, which is the derivative of the position that it multiplies.
ROLES = ("stiffness", "damping", "inertia")
CURES = (
    "Use larger or longer perturbations, or more trials.",
    "Use larger perturbations, or more trials.",
    "Use faster or larger perturbations, more trials or another posture, or give known values under [model] fixed.",
)
CONSTRAINTS = ("stable K", "stable B", "positive-definite inertia")

_FIXED_RANGE = 4.0  # A user may fix a nonlinear parameter at up to so many times its bounds. More is a wrong unit.


@dataclass(frozen=True, eq=False, kw_only=True)
class NonlinearParameter:
    """A parameter on which a term's columns depend. Several terms may share it.

    Attributes:
        name: Its name in the results.
        unit: Its unit, which is that of all the numbers below.
        usual: A typical value.
        bounds: The least and the greatest value that a fit may give it.
        longest_step: The most that one Gauss–Newton step may change it.
        starts: The values from which a fit may begin. The best is taken. By default it begins at `usual`.
        noun: What a message calls it, such as "delay". By default that is its name.
        per_cell: Whether every condition and posture has its own value.
        least_scale: What its error is measured against at the least, if its own size is no measure.
    """

    name: str
    unit: str
    usual: float
    bounds: Pair
    longest_step: float
    starts: tuple[float, ...] = ()
    noun: str = ""
    per_cell: bool = False
    least_scale: float = 0.0

    def can_be_fixed_at(self, value: float) -> bool:
        least, greatest = self.bounds
        return min(0, _FIXED_RANGE * least) < value <= _FIXED_RANGE * greatest

    def assumption(self, reached: float) -> Notice | None:
        """Return what to tell the user, if it is to be fixed at `usual` once a fit has `reached` one of its bounds."""
        return None


@dataclass(frozen=True)
class Start:
    """Where the fit of a nonlinear term begins: its nonlinear `values`, and what it adds to the model's `Variation`."""

    values: Mapping[str, float]
    variation: Mapping[str, Any] = field(default_factory=dict)


def _no_columns(motion: Motion) -> Sequence[Column]:
    return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Term:
    """One part of the equation of motion, such as the stiffness.

    Attributes:
        name: What `[model] terms` calls it.
        names: Its linear parameters.
        unit: Their unit.
        columns: Returns a column of the regressor for each of `names`, if the term has no nonlinear parameter.
        nonlinear: The parameters on which its columns depend, if it has any.
        memory: How far back in s its load depends on the motion. A term with a memory is a reflex.
        per_cell: Whether every condition and posture has its own values.
        phrase: What a sentence calls it, if not its name. That of a nonlinear term is a noun that can follow "a".
        cure: What to do when its parameters are poorly determined.
        peers: The parameters whose largest is its scale. By default they are its own.
        order: The derivative of the position that its `matrix` multiplies, if it is an inertia, damping or stiffness.
        entries: Each parameter's (row, column), if they are the entries of a matrix.
        constraint: What `[model] physical` keeps true, by holding `margin` above 0.
        acts_at_rest: Whether it loads a limb that is held still, as gravity does.
        opposes_motion: Whether it is a friction, which depends on the velocity's sign.
        is_checked_for: Whether every fit that leaves it out tests for it, and warns if the data show it.
        varies: The name of the term that this one makes vary, with a covariate or over time.
        factor: Returns the covariate or the function of time that multiplies that term's columns.
        covariate: The name of that covariate.
        shapes_a_curve: Whether its parameters only shape a curve, over time or over the angle, and mean nothing singly.
    """

    name: str
    names: tuple[str, ...]
    unit: str
    columns: Callable[[Motion], Sequence[Column]] = _no_columns
    nonlinear: tuple[NonlinearParameter, ...] = ()
    memory: float = 0.0
    per_cell: bool = False
    phrase: str = ""
    cure: str = "These need movement through a range of postures; or take the term out of [model] terms."
    peers: tuple[str, ...] | None = None
    order: int | None = None
    entries: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    constraint: str = ""
    acts_at_rest: bool = False
    opposes_motion: bool = False
    is_checked_for: bool = False
    varies: str = ""
    factor: Callable[[Motion], Array] | None = None
    covariate: str = ""
    shapes_a_curve: bool = False

    def parameters(self, cell: str = "", span: Pair | None = None) -> list[Parameter]:
        peers = self.names if self.peers is None else self.peers
        return [Parameter(base, cell, self.name, self.unit, span, self.entries.get(base), peers) for base in self.names]

    def adapted(self, variation: Any) -> "Term":
        """Return this term with whatever it takes from the model's `Variation`."""
        return self

    def columns_at(self, motion: Motion, values: Values) -> Sequence[Column]:
        """Return a column for each of `names`, with the nonlinear parameters at these `values`."""
        return self.columns(motion)

    def columns_of_other_terms(self, motion: Motion, values: Values) -> dict[str, Array]:
        """Return the derivative (axes, ...) of its load by each parameter of another term that it depends on."""
        return {}

    def load(self, motion: Motion, values: Values) -> Array:
        """Return Σ columns × values, (axes, ...)."""
        load = np.zeros(motion.position.shape)
        for name, column in zip(self.names, self.columns_at(motion, values), strict=True):
            for axis, entry in enumerate(column):
                if entry is not None:
                    load[axis] += entry * values[name]
        return load

    def choose_start(self, explained: Callable[["Term", Values], Array]) -> Start | None:
        """Return where its fit begins, or None to have every combination of its parameters' `starts` tried.

        Args:
            explained: Returns, for each column of a term at some nonlinear values, the sum of squares that a positive
                coefficient on it would take off the residual of the linear fit.
        """
        return None

    def matrix(self, values: Values, posture: Sequence[float]) -> Array:
        """Return its matrix (..., axes, axes) at this posture, for a term that has an `order`."""
        entries = np.stack([values[name] for name in self.names], axis=-1)
        return entries.reshape(*entries.shape[:-1], len(posture), len(posture))

    def margin(self, values: Values) -> float:
        """Return the least eigenvalue of its symmetric part or, if it is no matrix, its least parameter."""
        entries = np.array([values[name] for name in self.names])
        if not self.entries:
            return entries.min()
        matrix = entries.reshape(round(len(entries) ** 0.5), -1)
        return np.linalg.eigvalsh(matrix + matrix.T)[0] / 2

    def fault(self, values: Values, where: str) -> str | None:
        """Return why no passive limb has these values, if that is so."""
        if self.order is None:
            return None
        margin = self.margin(values)
        if margin >= 0:
            return None
        fault = "negative" if ROLES[self.order] == "inertia" else "unstable"
        direction = " in one direction" if len(self.names) > 1 else ""
        return f"the {self.name}{where} is {fault}, {margin:.3g} {self.unit}{direction}"

    def remedy(self, parameter: Parameter, postures: Array) -> str | None:
        """Return a cure that these postures (cells, axes) call for, ahead of the usual one."""
        return None


class _MatrixTerm(Term):
    def load(self, motion: Motion, values: Values) -> Array:
        """One matrix product is several times as quick as the sum over columns, where the matrix is constant."""
        entries = np.array([values[name] for name in self.names])
        is_lagged = self.columns is damping_columns and motion.lagged_velocity is not None
        if self.order is None or entries.ndim > 1 or is_lagged:
            return super().load(motion, values)
        derivative = motion.derivative(self.order)
        axes = len(derivative)
        return (entries.reshape(axes, axes) @ derivative.reshape(axes, -1)).reshape(derivative.shape)


def matrix_entries(letters: str, indices: str) -> dict[str, tuple[int, int]]:
    """Return the (row, column) of each entry by its name, such as k12 or mxy."""
    entries = {}
    for row, load_index in enumerate(indices):
        for column, motion_index in enumerate(indices):
            entries[letters + load_index + motion_index] = (row, column)
    return entries


def matrix_term(order: int, letters: str, indices: str, unit: str) -> Term:
    """Return the stiffness, damping or inertia matrix, which multiplies this derivative of the position."""
    entries = matrix_entries(letters, indices)
    return _MatrixTerm(
        name=ROLES[order],
        names=tuple(entries),
        unit=unit,
        columns=damping_columns if ROLES[order] == "damping" else functools.partial(derivative_columns, order),
        per_cell=ROLES[order] != "inertia",
        cure=CURES[order],
        order=order,
        constraint=CONSTRAINTS[order],
        entries=entries,
    )


def nonlinear_parameters_of(terms: Iterable[Term]) -> dict[str, NonlinearParameter]:
    """Return them by name. Where terms share one, the last term decides its bounds and its place in the results."""
    parameters: dict[str, NonlinearParameter] = {}
    for term in terms:
        for parameter in term.nonlinear:
            parameters.pop(parameter.name, None)
            parameters[parameter.name] = parameter
    return parameters


def terms_for_nonlinear_parameters(terms: Sequence[Term]) -> list[Term]:
    """Return a term without columns for each nonlinear parameter, which gives it a row in the results."""
    holders = []
    for parameter in nonlinear_parameters_of(terms).values():
        owner = next(term for term in terms if parameter in term.nonlinear)
        holder = Term(
            name=parameter.name,
            names=(parameter.name,),
            unit=parameter.unit,
            memory=owner.memory,
            per_cell=parameter.per_cell,
            cure=owner.cure,
        )
        holders.append(holder)
    return holders


def regressor_of(term: Term, motion: Motion, values: Values) -> Array:
    """Return a term's columns as one array (columns, axes, ...)."""
    return stacked(term.columns_at(motion, values), motion)


def by_name(terms: Iterable[Term]) -> dict[str, Term]:
    return {term.name: term for term in terms}
