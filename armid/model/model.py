"""A limb with the terms that were chosen for it."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from armid.arrays import Array, Pair
from armid.errors import ArmidError, suggestion
from armid.mechanics.regressor import Column, Motion, stacked
from armid.model.limb import Limb
from armid.model.parameters import Parameter, ParameterLayout, scales, span_name
from armid.model.settings import ModelSettings
from armid.model.terms import NonlinearParameter, Term, Values, nonlinear_parameters_of, regressor_of
from armid.model.variation import Variation

_FINITE_DIFFERENCE = 1e-3  # The step for a nonlinear parameter's column, as a share of its longest step.


class Product(NamedTuple):
    """A column of the regressor that is a product of K's or B's column and a factor, such as a covariate.

    Attributes:
        plain_columns: The columns whose sum is the one without the factor. There are none if it is the factor alone.
        factor: Its value at each sample or row.
    """

    plain_columns: tuple[int, ...]
    factor: Array


class _Slot(NamedTuple):
    """What one column of a cell's regressor belongs to: a term, a span of a profile, and one of the term's names."""

    term: Term
    span: int
    position: int


@dataclass(frozen=True, eq=False)
class Model:
    """The equation of motion that is fitted: load = W(motion) θ.

    Attributes:
        limb: The kind of limb.
        settings: The `[model]` section.
        edges: The times in s between which K and B take new values, if a profile is fitted.
        variation: What the data decided about the terms.
        symmetric_inertia: Whether a mass matrix is tied to be symmetric, as it is while the rig is examined.
    """

    limb: Limb
    settings: ModelSettings
    edges: tuple[float, ...] = ()
    variation: Variation = field(default_factory=Variation)
    symmetric_inertia: bool = False

    @functools.cached_property
    def terms(self) -> dict[str, Term]:
        """All terms by name, in the order of the parameters."""
        return self.settings.terms_of(self.limb, self.variation)

    @functools.cached_property
    def nonlinear_parameters(self) -> dict[str, NonlinearParameter]:
        return nonlinear_parameters_of(self.terms.values())

    @functools.cached_property
    def nonlinear_terms(self) -> list[Term]:
        return [term for term in self.terms.values() if term.nonlinear]

    @functools.cached_property
    def intrinsic(self) -> list[Term]:
        """The terms that act at once, which are all but a reflex's."""
        return [term for term in self.terms.values() if not term.memory and term.name not in self.nonlinear_parameters]

    @functools.cached_property
    def linear_terms(self) -> list[Term]:
        return [term for term in self.intrinsic if not term.nonlinear]

    @property
    def plain(self) -> list[Term]:
        """The terms that are linear in their parameters, without those that make them vary."""
        return [term for term in self.linear_terms if not term.factor]

    @functools.cached_property
    def reflex(self) -> list[Term]:
        """The terms of any reflex, with those that hold its delay and its other nonlinear parameters."""
        return [term for term in self.terms.values() if term.memory]

    @property
    def reflex_matrices(self) -> dict[str, Term]:
        """The reflexes that have a full matrix of gains, by the name of the term that each repeats."""
        return {name: term for name, term in self.limb.reflex_terms.items() if term.name in self.terms}

    @property
    def has_stretch_reflex(self) -> bool:
        return "stretch" in self.settings.reflex

    @property
    def is_for_stretches(self) -> bool:
        """Whether it has a passive curve or a reflex with a threshold, and so holds over a joint's whole range."""
        return "passive" in self.settings.terms or "threshold" in self.settings.reflex

    @property
    def memory(self) -> float:
        """How far back in s the load depends on the motion."""
        return max(term.memory for term in self.terms.values())

    @property
    def stiffness(self) -> Term | None:
        return next((term for term in self.intrinsic if term.order == 0), None)

    @property
    def inertia(self) -> Term | None:
        return next((term for term in self.intrinsic if term.order == 2), None)

    @property
    def spans(self) -> list[Pair | None]:
        """The spans of a profile in s, or else one None for the whole trial."""
        return list(itertools.pairwise(self.edges)) or [None]

    def with_variation(self, **changes: Any) -> "Model":
        return replace(self, variation=replace(self.variation, **changes))

    def only(self, terms: Sequence[Term]) -> "Model":
        """Return the model of only these of the limb's terms."""
        variation = Variation(travel=self.variation.travel, held=self.variation.held)
        return replace(self, settings=self.settings.only(terms), variation=variation)

    def fixes(self, term: Term | None) -> bool:
        """Whether any of this term's parameters is fixed."""
        return term is not None and self.settings.fixes(term)

    def _span_count(self, term: Term) -> int:
        return len(self.spans) if term.per_cell else 1

    def _span_of_samples(self, motion: Motion) -> Array:
        return np.digitize(motion.time, self.edges[1:-1])

    @functools.cached_property
    def _slots(self) -> list[_Slot]:
        slots = []
        for term in self.terms.values():
            for span in range(self._span_count(term)):
                slots += [_Slot(term, span, position) for position in range(len(term.names))]
        return slots

    def _by_name(self, values: Array, motion: Motion) -> dict[str, Any]:
        """Return one cell's `values` by name. In a profile, K and B have a value for each sample of the `motion`."""
        by_span: dict[str, list[float]] = {}
        for slot, value in zip(self._slots, values.tolist(), strict=True):
            by_span.setdefault(slot.term.names[slot.position], []).append(value)
        named: dict[str, Any] = {}
        for name, span_values in by_span.items():
            is_constant = len(span_values) == 1
            named[name] = span_values[0] if is_constant else np.array(span_values)[self._span_of_samples(motion)]
        return named

    def columns(self, motion: Motion, linearised_at: Array | None = None) -> Array:
        """Return the regressor W = ∂load/∂θ of one cell, (columns, axes, ...).

        In a profile, the columns of K and B come once for each span, and are 0 outside it. Nonlinear terms have columns only
        where the values of that cell's parameters are given, at which they are `linearised_at`. Otherwise theirs are 0.
        """
        columns: list[Column] = []
        for term in self.linear_terms:
            if self._span_count(term) == 1:
                columns += term.columns_at(motion, {})
                continue
            throughout = regressor_of(term, motion, {})
            span_of_samples = self._span_of_samples(motion)
            for span in range(len(self.spans)):
                columns.extend(throughout * (span_of_samples == span))
        no_load = [None] * len(motion.position)
        regressor = stacked(columns + [no_load] * (len(self._slots) - len(columns)), motion)
        if self.nonlinear_terms and linearised_at is not None:
            values = self._by_name(linearised_at, motion)
            column_of = {name: index for index, name in enumerate(values)}
            for term in self.nonlinear_terms:
                for name, derivative in _derivatives_of_load(term, motion, values).items():
                    regressor[column_of[name]] += derivative
        return regressor

    def load(self, motion: Motion, values: Array) -> Array:
        """Return the load (axes, ...) that one cell's `values` give for this motion."""
        return self._load_of([*self.linear_terms, *self.nonlinear_terms], motion, values)

    def reflex_load(self, motion: Motion, values: Array) -> Array:
        """Return the reflex's part of that load."""
        return self._load_of([term for term in self.nonlinear_terms if term.memory], motion, values)

    def _load_of(self, terms: Sequence[Term], motion: Motion, values: Array) -> Array:
        named = self._by_name(values, motion)
        load = np.zeros(motion.position.shape)
        for term in terms:
            load += term.load(motion, named)
        return load

    def products(self, motion: Motion) -> dict[int, Product]:
        """Return the columns that are a product, by their index. A span of a profile is a factor of 0 or 1."""
        products = {}
        for index, slot in enumerate(self._slots):
            term = slot.term
            if term.factor:
                factor = term.factor(motion)
            elif self._span_count(term) > 1:
                factor = self._span_of_samples(motion) == slot.span
            else:
                continue
            products[index] = Product(self._plain_columns(slot), factor)
        return products

    def _plain_columns(self, product: _Slot) -> tuple[int, ...]:
        if not product.term.entries:
            return ()
        plain = (product.term.varies or product.term.name, product.position)
        return tuple(index for index, slot in enumerate(self._slots) if (slot.term.name, slot.position) == plain)

    def at_typical(self, values: Values) -> dict[str, Any]:
        """Return one cell's values by name, with K and B at the covariates' means."""
        typical = dict(values)
        for term in self.terms.values():
            if not (term.varies and term.covariate in self.variation.typical):
                continue
            _, mean, _ = self.variation.typical[term.covariate]
            for name, slope_name in zip(self.terms[term.varies].names, term.names, strict=True):
                if name in values and slope_name in values:
                    typical[name] = typical[name] + mean * values[slope_name]
        return typical

    def slots(self, terms: Sequence[Term | NonlinearParameter]) -> Array:
        """Return which of one cell's parameters belong to these terms."""
        names = {term.name for term in terms}
        return np.array([slot.term.name in names for slot in self._slots])

    def step_scales(self, parameters: Sequence[Parameter], values: Array) -> Array:
        """Return `scales` for the steps of a search. A reflex starts from 0, so it takes the matrix's that it repeats."""
        parameter_scales = scales(parameters, values)
        matrix_scales = {}
        for parameter, scale in zip(parameters, parameter_scales, strict=True):
            matrix_scales[parameter.term, parameter.cell] = scale
        repeated = {reflex.name: name for name, reflex in self.reflex_matrices.items()}
        for index, parameter in enumerate(parameters):
            key = (repeated.get(parameter.term, ""), parameter.cell)
            parameter_scales[index] = matrix_scales.get(key, parameter_scales[index])
        return parameter_scales

    def matrices(self, values: Values, posture: Sequence[float]) -> dict[str, Array]:
        """Return inertia, stiffness and damping, as far as the model has them: (..., axes, axes) each."""
        return {term.name: term.matrix(values, posture) for term in self.intrinsic if term.order is not None}

    def lay_out(self, cells: Sequence[str], *, postures_differ: bool = False) -> ParameterLayout:
        """Return one set of shared parameters, and K and B for each of `cells` or, in a profile, for each span of each."""
        if self.limb.holds_at_one_posture and self.edges:
            raise ArmidError(
                "the hand's mass changes along a movement, and so does the inertia of more than two joints. Fit a profile in "
                "the joints of two links, with [arm] geometry."
            )
        if self.edges and (
            self.nonlinear_terms or self.is_for_stretches or self.settings.vary or self.settings.covariates
        ):
            raise ArmidError(
                "[fit] profile cannot be fitted together with a reflex, a passive curve, vary or covariates. Remove one."
            )

        parameters: list[Parameter] = []
        for term in self.terms.values():
            is_shared = not (term.per_cell or (postures_differ and self.limb.holds_at_one_posture))
            if is_shared:
                parameters += term.parameters()
                continue
            for cell, span in itertools.product(cells, self.spans):
                parameters += term.parameters(span_name(cell, span), span)

        columns = {}
        for cell in cells:
            applicable = {"", *(span_name(cell, span) for span in self.spans)}
            columns[cell] = np.flatnonzero([parameter.cell in applicable for parameter in parameters])
        expand, fixed = self._free_and_fixed(parameters)
        magnitudes = np.array([self._magnitude(self.terms[parameter.term]) for parameter in parameters])
        return ParameterLayout(tuple(parameters), expand, fixed, columns, magnitudes)

    def _magnitude(self, term: Term) -> float:
        if term.covariate not in self.variation.typical:
            return 1.0
        least, _, greatest = self.variation.typical[term.covariate]
        return min(greatest - least, 1.0)

    def _free_and_fixed(self, parameters: Sequence[Parameter]) -> tuple[Array, Array]:
        """Return `expand` and `fixed` of a ParameterLayout."""
        names = [parameter.name for parameter in parameters]
        for name in self.settings.fixed:
            if name not in names and all(name != parameter.base for parameter in parameters):
                raise ArmidError(
                    f"[model] fixed names '{name}', which this fit does not have. {suggestion(name, names)}"
                )

        by_entry = {(parameter.term, parameter.cell, parameter.entry): parameter for parameter in parameters}
        fixed = np.zeros(len(parameters))
        tied_indices: dict[frozenset[Parameter], list[int]] = {}
        for index, parameter in enumerate(parameters):
            twin = parameter
            if parameter.entry and self._is_symmetric(parameter.term):
                twin = by_entry[parameter.term, parameter.cell, parameter.entry[::-1]]
            values = {self.settings.fixed_value(parameter), self.settings.fixed_value(twin)} - {None}
            if len(values) > 1:
                raise ArmidError(
                    f"[model] fixed gives {parameter.name} and {twin.name} different values, but symmetric ties them. "
                    "Fix only one."
                )
            if values:
                fixed[index] = values.pop()
            elif parameter.name in self.variation.held:
                fixed[index] = self.variation.held[parameter.name]
            else:
                tied_indices.setdefault(frozenset({parameter, twin}), []).append(index)
        if not tied_indices:
            raise ArmidError("[model] fixed leaves nothing to estimate. Free at least one parameter.")

        expand = np.zeros((len(parameters), len(tied_indices)))
        for free_index, indices in enumerate(tied_indices.values()):
            expand[indices, free_index] = 1
        return expand, fixed

    def _is_symmetric(self, term: str) -> bool:
        ties_inertia = self.symmetric_inertia or self.limb.has_symmetric_inertia
        return self.settings.ties(term) or (ties_inertia and self.terms[term] is self.inertia)


def _derivatives_of_load(term: Term, motion: Motion, values: Values) -> dict[str, Array]:
    """Return the derivative (axes, ...) of a nonlinear term's load by each parameter that it depends on.

    Those by its nonlinear parameters are forward differences.
    """
    columns = regressor_of(term, motion, values)
    derivatives = dict(zip(term.names, columns, strict=True)) | term.columns_of_other_terms(motion, values)
    load = np.tensordot([values[name] for name in term.names], columns, 1)
    for parameter in term.nonlinear:
        step = _FINITE_DIFFERENCE * parameter.longest_step
        stepped = {**values, parameter.name: values[parameter.name] + step}
        derivatives[parameter.name] = (term.load(motion, stepped) - load) / step
    return derivatives
