"""Does the model fit? Each alternative term is tested, given the other explanations that are significant.

A last check needs no explanation at all: it asks whether the other trials predict a trial's residual.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.estimation.methods.linear import uninstrumented, unweighted_fit
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.selection import thresholds
from armid.estimation.selection.alternatives import CHANGE_WITHIN_TRIAL, Alternative
from armid.estimation.selection.candidates import Candidate, columns_of, without
from armid.estimation.selection.descent import SearchResult
from armid.estimation.selection.linearisation import Linearisation
from armid.estimation.selection.stepwise import StepwiseSelector, WaldTest
from armid.estimation.solving.instruments import has_repeats, mean_of_repeats
from armid.results.uncertainty import Check

GENERAL_CHECK = CHANGE_WITHIN_TRIAL.check
_TESTS_OF_GENERAL_MISFIT = 2  # K's change within the trial, and the misfit with no name. Each one's p allows for both.


@dataclass(frozen=True)
class Verdict:
    """One check of the model, with what its warning needs.

    Attributes:
        check: What the fit reports of it.
        fails: Whether the departure from the model is significant, and large enough to matter.
        alternative: The alternative term that was tested, or None for a misfit with no name.
        omitted: The term of a large stretch that was tested instead, such as "passive".
        kind: The form of the departure, such as "friction".
        size: The departure as a share of K or B or, for a misfit with no name, of the load.
        lag: The lag in s of a delayed response.
        parameter: The name of the parameter that it moves most.
        unexplained: The share of a misfit with no name that the selected alternative terms leave.
        p_of_unexplained: The p of that part.
        cell: Where it is clearest, if the cells do not all show it.
    """

    check: Check
    fails: bool
    alternative: Alternative | None = None
    omitted: str = ""
    kind: str = ""
    size: float = 0.0
    lag: float = 0.0
    parameter: str = ""
    unexplained: float = 0.0
    p_of_unexplained: float = 1.0
    cell: str = ""

    @property
    def warning_code(self) -> str:
        return self.alternative.warning_code if self.alternative else self.check.name

    def with_p(self, p: float) -> "Verdict":
        return replace(self, check=replace(self.check, p=p))


def check_model(result: SearchResult) -> list[Verdict]:
    """Check all cells together, and each alone: one cell's departure can be lost among the others, or cancel theirs."""
    together = _verdicts(result.linearisation, result.selected)
    cells = list(result.linearisation.problem.layout.columns)
    if len(cells) == 1:
        return together
    by_check: dict[str, list[Verdict]] = {}
    for cell in cells:
        alone = result.linearisation.of_cell(cell)
        selected = [*result.fitted, *StepwiseSelector(alone).select(held=result.fitted)]
        for verdict in _verdicts(alone, selected):
            by_check.setdefault(verdict.check.name, []).append(replace(verdict, cell=cell))
    return [_over_cells(pooled, by_check.get(pooled.check.name, []), len(cells)) for pooled in together]


def _over_cells(pooled: Verdict, by_cell: Sequence[Verdict], cells: int) -> Verdict:
    """Join one check's verdict on all cells with those on each. A cell's p is multiplied by the number of cells."""
    adjusted = [verdict.with_p(verdict.check.p * cells) for verdict in by_cell]
    failing = [verdict for verdict in adjusted if verdict.fails and verdict.check.p < thresholds.ALTERNATIVE_LEVEL]
    fails_everywhere = pooled.fails and len(failing) == cells
    if failing and not fails_everywhere:
        return min(failing, key=lambda verdict: verdict.check.p)
    if pooled.fails:
        return pooled
    least_p = min(verdict.check.p for verdict in (pooled, *adjusted))
    return pooled.with_p(min(1.0, 2 * least_p))  # for the two ways of looking, together and alone


def _verdicts(linearisation: Linearisation, selected: Sequence[Candidate]) -> list[Verdict]:
    selector = StepwiseSelector(linearisation)
    changing = _change_within_trial(linearisation)
    if changing and _is_the_better_explanation(selector, changing, selected):
        selected = [*(candidate for candidate in selected if candidate.effect), changing]

    by_check: dict[str, list[Verdict]] = {}
    for explanation in linearisation.candidates:
        if isinstance(explanation, Alternative):
            by_check.setdefault(explanation.check, []).append(_test_alternative(selector, explanation, selected))
    verdicts = [_joint_verdict(forms) for forms in by_check.values()]

    misfit = _unnamed_misfit(linearisation, selected)
    within_trial = _test_change_within_trial(selector, changing, selected) if changing else None
    if misfit and misfit.fails and not (within_trial and within_trial.fails):
        return [*verdicts, _with_its_kind(misfit, linearisation, selected)]
    general = within_trial or misfit
    return [*verdicts, general] if general else verdicts


def _joint_verdict(verdicts: Sequence[Verdict]) -> Verdict:
    """Join the alternative terms of one check. Among those that fail, the one that is listed last is the most specific."""
    failing = [verdict for verdict in verdicts if verdict.fails]
    clearest = min(verdicts, key=lambda verdict: verdict.check.p)
    named = failing[-1] if failing else clearest
    return named.with_p(min(1.0, len(verdicts) * clearest.check.p))


def _test_alternative(selector: StepwiseSelector, alternative: Alternative, selected: Sequence[Candidate]) -> Verdict:
    linearisation = selector.linearisation
    others = [candidate for candidate in selected if candidate.explanation != alternative]
    test = selector.wald_test(selector.best_form(alternative, others), others)
    label = linearisation.labels[test.candidate.columns[0]]
    lag, shifts = label.lag, test.shifts
    if alternative.scans_lags and test.is_significant:
        lag, shifts = _between_lags(selector, test, others)
    shift = alternative.shift(test.coefficients, shifts)
    return Verdict(
        Check(alternative.check, test.p, shift),
        fails=test.is_significant and shift > thresholds.DEPARTURE_MATTERS,
        alternative=alternative,
        kind=label.kind,
        size=float(test.coefficients[0]),
        lag=lag,
        parameter=_most_moved(linearisation, shifts),
    )


def _most_moved(linearisation: Linearisation, shifts: Array) -> str:
    return linearisation.problem.layout.parameters[int(np.abs(shifts).argmax())].name


def _between_lags(selector: StepwiseSelector, test: WaldTest, others: Sequence[Candidate]) -> tuple[float, Array]:
    """Return the lag in s and the shifts at the top of a parabola through the χ² of the best lag and of its neighbours."""
    linearisation = selector.linearisation
    forms = linearisation.candidates[test.candidate.explanation]
    lags = [linearisation.labels[form.columns[0]].lag for form in forms]
    best = forms.index(test.candidate)
    if best in (0, len(forms) - 1):
        return lags[best], test.shifts
    shorter, at_best, longer = (selector.delta_chi2(form, others) for form in forms[best - 1 : best + 2])
    curvature = 2 * at_best - shorter - longer
    offset = float(np.clip((longer - shorter) / max(2 * curvature, 1e-9), -0.5, 0.5))
    neighbour = selector.wald_test(forms[best + 1 if offset > 0 else best - 1], others)
    lag = lags[best] * (lags[best + 1] / lags[best]) ** offset
    return lag, test.shifts + abs(offset) * (neighbour.shifts - test.shifts)


def _change_within_trial(linearisation: Linearisation) -> Candidate | None:
    """Return the candidate for a K that changes within the trial, unless that is fitted or there are too few trials."""
    problem = linearisation.problem
    columns = tuple(linearisation.labels_of(CHANGE_WITHIN_TRIAL))
    fewest_trials = min(len(trial_set.trials) for trial_set in problem.trial_sets)
    if (
        not columns
        or problem.model.edges
        or problem.model.settings.vary == "time"
        or fewest_trials < thresholds.FEWEST_CLUSTERS
    ):
        return None
    return Candidate(CHANGE_WITHIN_TRIAL, columns, comparisons=_TESTS_OF_GENERAL_MISFIT)


def _is_the_better_explanation(selector: StepwiseSelector, changing: Candidate, selected: Sequence[Candidate]) -> bool:
    """Whether K's change in time should replace the selected alternative terms. Only in a movement is K so apt to change."""
    trial_sets = selector.linearisation.problem.trial_sets
    effects = [candidate for candidate in selected if candidate.effect]
    alternatives = [candidate for candidate in selected if not candidate.effect]
    if not alternatives or not all(trial_set.equations.mean_subtracted for trial_set in trial_sets):
        return False
    best_other = max(selector.delta_chi2(candidate, effects) for candidate in alternatives)
    return selector.delta_chi2(changing, effects) > thresholds.CHANGE_IN_TIME_SHARE * best_other


def _test_change_within_trial(
    selector: StepwiseSelector, changing: Candidate, selected: Sequence[Candidate]
) -> Verdict:
    test = selector.wald_test(changing, without(selected, changing))
    swing = CHANGE_WITHIN_TRIAL.shift(test.coefficients, test.shifts)
    fails = test.is_significant and swing > thresholds.DEPARTURE_MATTERS
    return Verdict(Check(GENERAL_CHECK, test.p, swing), fails, CHANGE_WITHIN_TRIAL, kind="within_trials", size=swing)


def _unnamed_misfit(
    linearisation: Linearisation, selected: Sequence[Candidate], *, only_linear: bool = False
) -> Verdict | None:
    """Test whether the other trials predict a trial's residual or, with `only_linear`, its part that is linear in the load.

    Each cluster gives the product eᵀê of its residual e and the others' prediction ê of it, whose mean is 0 if the residual is
    noise. The check's shift is how far the estimates depend on the weighting of frequencies, as they do only if the model is
    wrong. There is no verdict where there is nothing to predict from.
    """
    problem = linearisation.problem
    if uninstrumented(problem) or linearisation.regression.clusters < thresholds.FEWEST_CLUSTERS:
        return None
    values = linearisation.values_at(linearisation.present)
    with_selected = linearisation.regression.solve(columns_of(selected)).padded(linearisation.regression.count)
    step = values - linearisation.point.values
    step_with_selected = linearisation.values_at(with_selected) - linearisation.point.values

    # There are three residuals, in this order along the last axis: the whitened one, the plain one for the misfit's size,
    # and the whitened one that is left once the selected alternative terms are fitted too.
    products_by_set = []
    white_variances = np.zeros(3)
    load_squares = 0.0
    for trial_set, sums in zip(problem.trial_sets, linearisation.sums, strict=True):
        coefficient_steps = (with_selected - linearisation.present)[sums.coefficients]
        residuals = np.dstack(
            [
                sums.residual_after(problem.in_cell_of(trial_set, step)),
                trial_set.equations.residual(problem.in_cell_of(trial_set, values)),
                sums.residual_after(np.append(problem.in_cell_of(trial_set, step_with_selected), coefficient_steps)),
            ]
        )
        predicted = _predicted_by_other_trials(trial_set, residuals, only_linear)
        products_by_set.append(np.add.reduceat((residuals * predicted).sum(axis=0), trial_set.bounds[:-1]))
        white_variances += np.square(predicted).sum(axis=(0, 1))
        load_squares += np.square(trial_set.equations.target).sum()
    whitened, plain, unexplained = np.concatenate(products_by_set).T

    p = _p_of_repeatability(whitened, white_variances[0])
    size = float(np.sqrt(max(plain.sum(), 0) / load_squares))
    shifts = (unweighted_fit(problem) - values) * linearisation.per_scale
    shift = float(np.abs(shifts).max())
    matters = max(shift, size) > thresholds.DEPARTURE_MATTERS and size > thresholds.LEAST_MISFIT
    return Verdict(
        Check(GENERAL_CHECK, p, shift),
        fails=p < thresholds.ALTERNATIVE_LEVEL and matters,
        size=size,
        parameter=_most_moved(linearisation, shifts),
        unexplained=unexplained.sum() / max(whitened.sum(), 1e-150),
        p_of_unexplained=_p_of_repeatability(unexplained, white_variances[2]),
    )


def _p_of_repeatability(products: Array, white_variance: float) -> float:
    """Test, on one side, that the sum of the clusters' `products` is above 0.

    Its variance is taken from their scatter, but no lower than white residuals would give. Every pair of trials is in the
    sum twice, which doubles the variance and halves the degrees of freedom.
    """
    from scipy.special import stdtr

    variance = 2 * max(len(products) * products.var(ddof=1), white_variance + 1e-300)
    p = stdtr(len(products) / 2, -products.sum() / np.sqrt(variance))
    return float(min(1.0, _TESTS_OF_GENERAL_MISFIT * p))


def _predicted_by_other_trials(trial_set: TrialSet, residuals: Array, only_linear: bool) -> Array:
    """Return `residuals` (axes, rows, kinds) as the repeats predict them, or else a filter of the robot's input."""
    equations = trial_set.equations
    if has_repeats(trial_set) and only_linear:
        load_of_repeats = mean_of_repeats(trial_set, equations.load[..., None])[..., 0]
        return trial_set.command_filter.of_signal(load_of_repeats).predict(residuals)
    if has_repeats(trial_set):
        return mean_of_repeats(trial_set, residuals)
    if trial_set.motion_is_imposed:
        return trial_set.command_filter.of_signal(equations.position).predict(residuals)
    return trial_set.command_filter.predict(residuals)


def _with_its_kind(misfit: Verdict, linearisation: Linearisation, selected: Sequence[Candidate]) -> Verdict:
    """Call a misfit "curved" where a model of the hand misses little that is linear in the load."""
    if not linearisation.problem.model.limb.holds_at_one_posture:
        return misfit
    linear_part = _unnamed_misfit(linearisation, selected, only_linear=True)
    assert linear_part
    return replace(misfit, kind="curved") if linear_part.size < thresholds.LINEAR_SHARE * misfit.size else misfit


def _misfit_that_a_rig_could_cause(result: SearchResult) -> Verdict | None:
    """A model of the hand misses the arm's curved geometry, alike for opposite pushes. No effect could stand in for that."""
    only_linear = result.linearisation.problem.model.limb.holds_at_one_posture
    return _unnamed_misfit(result.linearisation, result.selected, only_linear=only_linear)


def misfit_size(result: SearchResult) -> float:
    """Return the share of the load that the model misses alike in every trial."""
    misfit = _misfit_that_a_rig_could_cause(result)
    return misfit.size if misfit else 0.0


def unexplained_misfit_size(result: SearchResult) -> float:
    """Return the same without what the selected alternative terms explain, or 0 if the misfit fails no check."""
    misfit = _misfit_that_a_rig_could_cause(result)
    if not (misfit and misfit.fails):
        return 0.0
    return misfit.size * float(np.sqrt(np.clip(misfit.unexplained, 0, 1)))


def explains_everything(result: SearchResult) -> bool:
    """Whether the other trials predict nothing of the residual that the selected explanations leave."""
    misfit = _unnamed_misfit(result.linearisation, result.selected)
    return not misfit or misfit.p_of_unexplained > thresholds.ALTERNATIVE_LEVEL
