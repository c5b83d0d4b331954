"""Stepwise selection at one operating point: which candidates are significant, each given the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.estimation.methods.linear import uninstrumented
from armid.estimation.selection.candidates import Candidate, Explanation, columns_of, without
from armid.estimation.selection.linearisation import Linearisation
from armid.estimation.selection.regression import Posterior
from armid.estimation.selection.thresholds import (
    ALTERNATIVE_LEVEL,
    CONFOUNDED_CHI2,
    EFFECT_LEVEL,
    EFFECT_MATTERS,
    FILTER_ERROR,
    LEAST_CHI2,
    MOST_FAKED_BY_NOISE,
    POSITIVE_LEVEL,
)


@dataclass(frozen=True, eq=False)
class WaldTest:
    """The test of one candidate, given some others.

    Attributes:
        candidate: What was tested.
        p: The chance that noise alone would show as much, allowing for the number of comparisons.
        is_significant: Whether p is low enough, and the candidate explains more than noise or the filters could fake.
        coefficients: The fitted coefficients of its columns.
        shifts: How far fitting it moves each of the model's parameters, as a share of scale.
    """

    candidate: Candidate
    p: float
    is_significant: bool
    coefficients: Array
    shifts: Array

    @property
    def shift(self) -> float:
        return float(np.abs(self.shifts).max())

    @property
    def matters(self) -> bool:
        """Whether it moves some parameter far enough to be worth fitting."""
        return self.shift > EFFECT_MATTERS


@dataclass(frozen=True, eq=False)
class Confounding:
    """A selected candidate, and the test of a rival that would explain the data about as well in its place."""

    selected: Candidate
    rival: WaldTest


class StepwiseSelector:
    """Tests and selects candidates. Wherever some are `held`, those stay in the regression and are not tested."""

    def __init__(self, linearisation: Linearisation) -> None:
        self.linearisation = linearisation
        self.regression = linearisation.regression

    def select(self, held: Sequence[Candidate] = ()) -> list[Candidate]:
        """Return the best set of candidates besides those `held`.

        Adding one at a time can miss effects that hide or mimic each other. So the steps are taken both forward from none and
        backward from all effects, and then each selected candidate is exchanged for its rivals. The best score wins.
        """

        def score(selected: Sequence[Candidate]) -> float:
            return self.score([*held, *selected])

        selections = [self._step_until_stable([], held)]
        other_effects = [candidate for candidate in self.linearisation.effect_candidates if candidate not in held]
        if self.could_be_significant(other_effects, held):
            selections.append(self._step_until_stable(other_effects, held))
        best = max(selections, key=score)
        for confounding in self.confoundings(best, held):
            selections.append([*without(best, confounding.selected), confounding.rival.candidate])
        return max(selections, key=score)

    def _step_until_stable(self, start: Sequence[Candidate], held: Sequence[Candidate]) -> list[Candidate]:
        """Drop the weakest candidate that is not significant, or else add the strongest that is, until nothing changes."""
        selected = list(start)
        visited = set()
        while frozenset(selected) not in visited:
            visited.add(frozenset(selected))
            selected = self._in_best_forms(selected, held)
            tests = [self.wald_test(candidate, [*held, *without(selected, candidate)]) for candidate in selected]
            insignificant = [test for test in tests if not test.is_significant]
            if insignificant:
                selected.remove(max(insignificant, key=lambda test: test.p).candidate)
            elif addition := self._strongest_addition([*held, *selected]):
                selected.append(addition)
        return selected

    def _in_best_forms(self, selected: Sequence[Candidate], held: Sequence[Candidate]) -> list[Candidate]:
        """Exchange each candidate for the best form of its explanation, such as a reflex's lag, given the rest."""
        updated = list(selected)
        for candidate in selected:
            if len(self.linearisation.candidates[candidate.explanation]) > 1:
                others = without(updated, candidate)
                updated = [*others, self.best_form(candidate.explanation, [*held, *others])]
        return updated

    def _strongest_addition(self, present: Sequence[Candidate]) -> Candidate | None:
        """Return the significant candidate that adds most to those `present`, if there is one."""
        significant = []
        for explanation in self._explanations_besides(present):
            forms = self.linearisation.candidates[explanation]
            if max(self.delta_chi2(form, present) for form in forms) > LEAST_CHI2:
                best = self.best_form(explanation, present)
                if self.wald_test(best, present).is_significant:
                    significant.append(best)
        return max(significant, key=lambda candidate: self._net_gain(candidate, present), default=None)

    def _explanations_besides(self, candidates: Sequence[Candidate]) -> list[Explanation]:
        taken = {candidate.explanation for candidate in candidates}
        return [explanation for explanation in self.linearisation.candidates if explanation not in taken]

    def confoundings(self, selected: Sequence[Candidate], held: Sequence[Candidate] = ()) -> list[Confounding]:
        """Return each of the `selected` that another explanation could replace about as well."""
        confoundings = []
        for candidate in selected:
            others = [*held, *without(selected, candidate)]
            for explanation in self._explanations_besides([*held, *selected]):
                rival = self.wald_test(self.best_form(explanation, others), others)
                loss = self.score([*held, *selected]) - self.score([*others, rival.candidate])
                if rival.is_significant and loss < CONFOUNDED_CHI2:
                    confoundings.append(Confounding(candidate, rival))
        return confoundings

    def wald_test(self, candidate: Candidate, others: Sequence[Candidate]) -> WaldTest:
        """Test whether the coefficients of a candidate are all 0, with the `others` in the regression too."""
        linearisation = self.linearisation
        given = columns_of(others)
        columns = sorted({*given, *candidate.columns})
        posterior = self.regression.solve(columns)
        p = posterior.wald_p_value(candidate.columns)
        if linearisation.regression_by_load:
            # Noise in either sensor can fake a finding when that sensor is the instrument, but not in both alike.
            p = max(p, linearisation.regression_by_load.solve(columns).wald_p_value(candidate.columns))
        p = min(1.0, p * candidate.comparisons)

        is_significant = (
            p < (EFFECT_LEVEL if candidate.effect else ALTERNATIVE_LEVEL)
            and self.delta_chi2(candidate, others) > self.fakeable_chi2()
            and self._has_the_right_sign(candidate, posterior)
        )
        coefficients = posterior.padded(self.regression.count)
        change = coefficients - self.regression.solve(given).padded(self.regression.count)
        shifts = linearisation.jacobian @ change * linearisation.per_scale
        return WaldTest(candidate, p, is_significant, coefficients[list(candidate.columns)], shifts)

    def fakeable_chi2(self) -> float:
        """Return the χ² that a candidate could owe to the filters' own error or, with no instrument, to motor noise."""
        chi2 = FILTER_ERROR**2 * self.linearisation.load_energy
        if uninstrumented(self.linearisation.problem):
            chi2 += MOST_FAKED_BY_NOISE * self.regression.observations
        return chi2

    def _has_the_right_sign(self, candidate: Candidate, posterior: Posterior) -> bool:
        """An effect whose size can only be positive must show a positive size somewhere, whatever its shape explains."""
        if not candidate.effect:
            return True
        sizes = [
            index for index in candidate.columns if self.linearisation.rig_coefficients[index].parameter.is_positive
        ]
        if not sizes:
            return True
        coefficients = posterior.padded(self.regression.count)
        return any(coefficients[index] > 0 and posterior.wald_p_value([index]) < POSITIVE_LEVEL for index in sizes)

    def best_form(self, explanation: Explanation, others: Sequence[Candidate]) -> Candidate:
        """Return the candidate of an explanation that adds most to the `others`."""
        return max(self.linearisation.candidates[explanation], key=lambda form: self._net_gain(form, others))

    def delta_chi2(self, candidate: Candidate, others: Sequence[Candidate]) -> float:
        """Return the χ² that a candidate explains beyond the `others`."""
        given = columns_of(others)
        with_candidate = tuple(sorted({*given, *candidate.columns}))
        return self.regression.explained_chi2(with_candidate) - self.regression.explained_chi2(given)

    def _net_gain(self, candidate: Candidate, others: Sequence[Candidate]) -> float:
        return self.delta_chi2(candidate, others) - candidate.penalty

    def could_be_significant(self, candidates: Sequence[Candidate], others: Sequence[Candidate]) -> bool:
        """Whether all these candidates together explain, beyond the `others`, as much as any one of them must."""
        explained = self.regression.explained_chi2
        return explained(columns_of([*candidates, *others])) - explained(columns_of(others)) > LEAST_CHI2

    def score(self, selected: Sequence[Candidate]) -> float:
        """Return the χ² that a selection explains, less its penalties. Neighbouring columns earn it nothing."""
        columns = sorted({index for candidate in selected for index in candidate.columns})
        return self.regression.explained_chi2(tuple(columns)) - sum(candidate.penalty for candidate in selected)
