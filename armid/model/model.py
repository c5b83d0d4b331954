"""A limb with the terms that were chosen for it."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from armid.arrays import Array, Pair
from armid.errors import ArmidError, suggestion
from armid.mechanics.regressor import Column, Motion, stacked
from armid.model.limb import Limb
from armid.model.parameters import Parameter, ParameterLayout, scales, span_name
from armid.model.reflex import MEMORY, STRETCH_MEMORY, reflex_columns, reflex_load
from armid.model.settings import ModelSettings
from armid.model.terms import Term, Values, by_name
from armid.model.variation import Variation


@dataclass(frozen=True, eq=False)
class Model:
    """Between the `edges` of a profile, in s, K and B take new values."""

    limb: Limb
    settings: ModelSettings
    edges: tuple[float, ...] = ()
    variation: Variation = field(default_factory=Variation)
    symmetric_inertia: bool = False

    @functools.cached_property
    def terms(self) -> dict[str, Term]:
        return self.settings.terms_of(self.limb, self.variation)

    @property
    def plain(self) -> list[Term]:
        """The limb's own terms."""
        return [term for term in self.terms.values() if term.name in self.limb.terms]

    @functools.cached_property
    def intrinsic(self) -> list[Term]:
        """The terms that act at once: all but the reflex's."""
        return [term for term in self.terms.values() if term.name in self.limb.terms or term.factor]

    @functools.cached_property
    def reflex(self) -> list[Term]:
        return list(self.terms.values())[len(self.intrinsic) :]

    @property
    def reflex_matrices(self) -> dict[str, Term]:
        """By the term that each repeats."""
        return {name: self.terms[term.name] for name, term in self.limb.reflex_terms.items() if term.name in self.terms}

    @property
    def has_stretch_reflex(self) -> bool:
        return "stretch" in self.settings.reflex

    @property
    def memory(self) -> float:
        """How far back in s the load depends on the motion."""
        return STRETCH_MEMORY if self.has_stretch_reflex else MEMORY * bool(self.reflex)

    def with_variation(self, **changes: Any) -> "Model":
        return replace(self, variation=replace(self.variation, **changes))

    @property
    def stiffness(self) -> Term | None:
        return next((term for term in self.intrinsic if term.order == 0), None)

    @property
    def inertia(self) -> Term | None:
        return next((term for term in self.intrinsic if term.order == 2), None)

    @property
    def spans(self) -> list[Pair | None]:
        return [*itertools.pairwise(self.edges)] or [None]

    def fixes(self, term: Term | None) -> bool:
        """Whether any of this term's parameters is fixed."""
        return bool(term and self.settings.only([term]).fixed)

    def only(self, terms: Sequence[Term]) -> "Model":
        return replace(self, settings=self.settings.only(terms), variation=Variation())

    def _spans_of(self, term: Term) -> int:
        return len(self.spans) if term.per_cell else 1

    def _named(self, values: Array) -> dict[str, float]:
        """One cell's values. A reflex is never fitted in a profile."""
        return dict(zip((base for term in self.terms.values() for base in term.names), values, strict=True))

    def columns(self, motion: Motion, about: Array | None = None) -> Array:
        """The regressor (columns, axes, ...). In a profile, those of K and B come once for each span, and are 0 outside it.

        A reflex's are its derivatives `about` one cell's values, and 0 without those.
        """
        whole = stacked(self.plain_columns(motion), motion)
        if self.reflex and about is not None:
            values = self._named(about)
            for base, column in reflex_columns(self.limb, self.terms, motion, values, self.variation.sides).items():
                whole[list(values).index(base)] += column
        return whole

    def plain_columns(self, motion: Motion) -> list[Column]:
        """The same with a reflex's 0, and not yet in one array."""
        span, columns = np.digitize(motion.time, self.edges[1:-1]) if self.edges else 0, list[Any]()
        for term in self.intrinsic:
            if self._spans_of(term) > 1:
                block = stacked(term.columns(motion), motion)
                columns += [column for at in range(len(self.spans)) for column in block * (span == at)]
            else:
                columns += term.columns(motion)
        return columns + [[None] * len(motion.position) for term in self.reflex for _ in term.names]

    def load(self, motion: Motion, values: Array) -> Array:
        """What one cell's `values` make of this motion, (axes, ...), without building every column."""
        total, at = self.reflex_load(motion, values), 0
        span = np.digitize(motion.time, self.edges[1:-1]) if self.edges else 0
        for term in self.intrinsic:
            count = len(term.names) * self._spans_of(term)
            own, at = values[at : at + count].reshape(-1, len(term.names)), at + count
            term.add_load(total, motion, [each[span] for each in own.T] if len(own) > 1 else own[0].tolist())
        return total

    def load_slopes(self, motion: Motion, values: Array) -> Array | None:
        """As `Term.add_slopes`, of one cell's `values`; None unless every term knows its own."""
        if self.reflex or self.edges:
            return None
        total, named = np.zeros((3, len(motion.position), *motion.position.shape)), self._named(values)
        known = all(term.add_slopes(total, motion, [named[base] for base in term.names]) for term in self.intrinsic)
        return total if known else None

    def reflex_load(self, motion: Motion, values: Array) -> Array:
        if not self.reflex:
            return np.zeros(motion.position.shape)
        return reflex_load(self.limb, self.terms, motion, self._named(values), self.variation.sides)

    def products(self, at: Motion) -> dict[int, tuple[tuple[int, ...], Array]]:
        """The columns that are a product: for each, the columns whose sum is its plain part, and its factor `at` some rows."""
        order = [
            (term, span, entry)
            for term in self.terms.values()
            for span in range(self._spans_of(term))
            for entry in range(len(term.names))
        ]
        found, spans = {}, np.digitize(at.time, self.edges[1:-1]) if self.edges else np.zeros(1)
        for column, (term, span, entry) in enumerate(order):
            if term.factor or self._spans_of(term) > 1:
                plain = tuple(
                    n
                    for n, (own, _, place) in enumerate(order)
                    if (own.name, place) == (term.varies or term.name, entry)
                )
                found[column] = (plain * bool(term.entries), term.factor(at) if term.factor else spans == span)
        return found

    def at_typical(self, values: Values) -> dict[str, Any]:
        """One cell's values by name, with K and B at the covariates' means."""
        own = dict(values)
        for name, (_, mean, _) in self.variation.typical.items():
            own |= {base: own[base] + mean * own[f"{base}:{name}"] for base in values if f"{base}:{name}" in own}
        return own

    def slots(self, terms: Sequence[Term]) -> Array:
        """Which of one cell's parameters belong to these terms."""
        return np.array([term.name in by_name(terms) for term in self.terms.values() for _ in term.names])

    def step_scales(self, parameters: Sequence[Parameter], values: Array) -> Array:
        """Like `scales`. A reflex starts from nothing, so it takes that of the matrix that it repeats."""
        found = {(p.term, p.cell): size for p, size in zip(parameters, scales(parameters, values), strict=True)}
        repeated = {gain.name: name for name, gain in self.reflex_matrices.items()}
        own = zip(parameters, scales(parameters, values), strict=True)
        return np.array([found.get((repeated.get(p.term, ""), p.cell), size) for p, size in own])

    def matrices(self, values: Values, posture: Sequence[float]) -> dict[str, Array]:
        """Inertia, stiffness and damping, as far as the model has them: (..., axes, axes) each."""
        return {term.name: term.matrix(values, posture) for term in self.intrinsic if term.order is not None}

    def lay_out(self, cells: Sequence[str], *, postures_differ: bool = False) -> ParameterLayout:
        """One set of shared parameters, and K and B for each of `cells` or, in a profile, for each span of each."""
        if self.limb.is_linearised and self.edges:
            raise ArmidError(
                "the hand's mass changes along a movement. Fit a profile in the joints, with [arm] geometry."
            )
        if self.edges and (self.reflex or self.settings.vary or self.settings.covariates):
            raise ArmidError("[fit] profile cannot be fitted together with a reflex, vary or covariates. Remove one.")
        parts = {cell: {span_name(cell, span): span for span in self.spans} for cell in cells}
        places = [place for spans in parts.values() for place in spans.items()]
        parameters = tuple(
            parameter
            for term in self.terms.values()
            for place in (places if term.per_cell or (postures_differ and self.limb.is_linearised) else [("", None)])
            for parameter in term.parameters(*place)
        )
        columns = {cell: np.flatnonzero([p.cell in ("", *parts[cell]) for p in parameters]) for cell in cells}
        spans = {name: min(most - least, 1.0) for name, (least, _, most) in self.variation.typical.items()}
        magnitudes = np.array([spans.get(parameter.term.partition(":")[2], 1.0) for parameter in parameters])
        return ParameterLayout(parameters, *self._free_and_fixed(parameters), columns, magnitudes)

    def _free_and_fixed(self, parameters: Sequence[Parameter]) -> tuple[Array, Array]:
        names, at_entry = [p.name for p in parameters], {(p.term, p.cell, p.entry): p for p in parameters}
        for name in self.settings.fixed:
            if name not in names and all(name != p.base for p in parameters):
                raise ArmidError(
                    f"[model] fixed names '{name}', which this fit does not have. {suggestion(name, names)}"
                )
        fixed, free = np.zeros(len(parameters)), dict[frozenset[Parameter], list[int]]()
        for index, own in enumerate(parameters):
            tied = self.settings.ties(own.term) or (self.symmetric_inertia and self.terms[own.term] is self.inertia)
            twin = at_entry[own.term, own.cell, own.entry[::-1]] if own.entry and tied else own
            values = {self.settings.fixed_value(own), self.settings.fixed_value(twin)} - {None}
            if len(values) > 1:
                raise ArmidError(
                    f"[model] fixed gives {own.name} and {twin.name} different values, but symmetric ties them. Fix only one."
                )
            if values:
                fixed[index] = values.pop()
            else:
                free.setdefault(frozenset({own, twin}), []).append(index)
        if not free:
            raise ArmidError("[model] fixed leaves nothing to estimate. Free at least one parameter.")
        expand = np.zeros((len(parameters), len(free)))
        for column, rows in enumerate(free.values()):
            expand[rows, column] = 1
        return expand, fixed
