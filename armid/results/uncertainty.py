"""What a fit knows beyond its sampling error: the rig's flaws, the rest of the total interval, and the model's checks."""

from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.rig.effect import Effect
from armid.rig.registry import EFFECTS, error_sources

SIGNIFICANCE_LEVEL = 0.005  # the p-value below which a departure from the model counts as significant
LEAST_FAILING_SHIFT = 0.1  # of scale. A departure that moves no parameter further fails no check.


@dataclass(frozen=True, eq=False)
class Systematic:
    """What is still unknown about the rig, as errors of zero mean that move the estimates linearly.

    An error whose source `is_one_sided` is independent of the others, and is never negative.

    Attributes:
        sources: For each error, the name that it is counted under, such as "delay". Several may share a name.
        covariance: (errors, errors).
        response: (parameters, errors): the derivative of each estimate by each error.
        states: (cells, state, errors): the derivative of each `Cell.state`, on which the hand's quantities also depend.
    """

    sources: tuple[str, ...]
    covariance: Array
    response: Array
    states: Array

    @property
    def is_one_sided(self) -> Array:
        """(errors,). Whether each is one that is never negative."""
        names = [source.name for source in error_sources().values() if source.is_one_sided]
        return np.array([source in names for source in self.sources], dtype=bool)

    def with_source(self, source: str, response: Array) -> "Systematic":
        """Return a copy with one more error, which is independent of the rest and moves no cell's state.

        Args:
            source: The name to count it under.
            response: (parameters,): how far one standard deviation of it moves the estimates.
        """
        covariance = np.pad(self.covariance, (0, 1))
        covariance[-1, -1] = 1
        return Systematic(
            sources=(*self.sources, source),
            covariance=covariance,
            response=np.column_stack([self.response, response]),
            states=np.pad(self.states, ((0, 0), (0, 0), (0, 1))),
        )

    def variances(self, jacobian: Array, source: str | None = None) -> Array:
        """Return the variance that these errors add to some quantities: diag(J C Jᵀ), with C their covariance.

        Args:
            jacobian: J, (quantities, errors).
            source: The only source to count. By default all are counted.
        """
        if source is not None:
            is_counted = [name == source for name in self.sources]
            jacobian = np.where(is_counted, jacobian, 0.0)
        variances = np.einsum("qi,qi->q", jacobian @ self.covariance, jacobian)
        return np.maximum(variances, 0)

    def variances_by_side(self, jacobian: Array) -> Array:
        """Return `variances` twice, (2, quantities): of the errors that could lower each quantity, and that could raise it."""
        is_one_sided = self.is_one_sided
        lowering = np.where(is_one_sided & (jacobian > 0), 0.0, jacobian)
        raising = np.where(is_one_sided & (jacobian < 0), 0.0, jacobian)
        return np.array([self.variances(lowering), self.variances(raising)])


@dataclass(frozen=True)
class FittedFlaw:
    """One row of `fit.rig` or `fit.muscle`. An effect that was fitted in parts has a row such as "delay[first]" for each."""

    name: str
    estimate: float
    se: float
    dof: float
    unit: str

    @property
    def base(self) -> str:
        """Its name without a part."""
        return self.name.partition("[")[0]

    @property
    def part(self) -> str:
        """The condition or the axis that it holds for, or nothing if it holds for all."""
        return self.name.partition("[")[2].removesuffix("]")

    @property
    def effect(self) -> Effect | None:
        """The effect that reports it. There is none if the fit was saved by a program that had added its own."""
        return next((effect for effect in EFFECTS if self.base in effect.row_names), None)

    @property
    def is_reciprocal(self) -> bool:
        """Whether it is one over what was fitted, so that the ends of its interval are too."""
        return self.effect is not None and self.base in self.effect.reciprocal_rows

    @property
    def is_logarithmic(self) -> bool:
        """Whether its logarithm was fitted, so that its interval is a factor to either side."""
        return self.effect is not None and self.base in self.effect.logarithmic_rows


@dataclass(frozen=True)
class Check:
    """A test of the model against one way of departing from it.

    Attributes:
        name: Also the code of the warning that the test may give.
        p: The test's p-value.
        shift: The most that allowing for the departure moves any parameter, as a share of that parameter's scale.
    """

    name: str
    p: float
    shift: float


@dataclass(frozen=True, eq=False)
class StiffnessByTrial:
    """One cell's K in each trial or block, in the order recorded, as a `factor` on the fitted K with its `se`.

    `trial` has each one's number, to which a block adds how far into its trial it starts. An older saved fit has none.
    """

    cell: str
    factor: Array
    se: Array
    trial: Array | None = None
