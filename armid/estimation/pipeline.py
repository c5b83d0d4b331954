"""The whole way from a recording to a fit. `estimate` and then `with_warnings` take every step, in order."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armid.arrays import rms
from armid.errors import ArmidError, system_faults
from armid.estimation.body_prior import check_body_prior, with_body_prior
from armid.estimation.curve_selection import with_curves
from armid.estimation.diagnosis.checklist import diagnose
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.experiment import infer_design
from armid.estimation.methods.choice import Solver, adapt_problem, choose_method, takes_gauss_newton_steps
from armid.estimation.methods.nonlinear import initial_guess
from armid.estimation.methods.result import MethodResult
from armid.estimation.movement import aligned_problem
from armid.estimation.muscle.budget import add_uncertainty_of_lag
from armid.estimation.muscle.choice import (
    check_lag_can_be_fitted,
    may_lag,
    weigh_lag,
    with_typical_lag,
)
from armid.estimation.muscle.hints import hints_at_a_lag
from armid.estimation.preparation.cells import corrected_cells, describe_cells
from armid.estimation.preparation.covariates import with_covariates
from armid.estimation.preparation.inputs import with_zero_load
from armid.estimation.preparation.mean_paths import mean_paths
from armid.estimation.preparation.problem import Problem
from armid.estimation.preparation.trial_numbers import with_trial_curves
from armid.estimation.preparation.trial_signals import Signals, gather_signals
from armid.estimation.selection.budget import add_uncertainty_of_rig
from armid.estimation.selection.decision import ModelSelection, continue_selection, select_model, with_close_rivals
from armid.estimation.solving.held_out import held_out_traces
from armid.estimation.stretches.description import describe_stretches
from armid.estimation.stretches.drops import cut_at_releases
from armid.estimation.stretches.examination import examine, with_start_of_reflex, with_true_causes
from armid.estimation.stretches.travel import is_large_stretch, with_travel
from armid.estimation.trial_curve_selection import with_curves_over_trials
from armid.model.cell import Cell
from armid.model.model import Model
from armid.recordings.recording import Recording
from armid.results.fit_data import FitData
from armid.results.traces import Trace, variance_accounted_for

_PUSHES_DIFFER = 0.3  # The trials are pushed differently if this share of their load is left without the mean trial.

# Of two fits from different starts, the one with less amiss is kept. These count as so many failed checks.
_SEARCH_FAILED = 10
_NOT_CONVERGED = 5


def estimate(recording: Recording, method: str = "auto", intervals: str = "jackknife") -> FitContext:
    """Fit a recording, and return the fit before its warnings, with all that those look at."""
    # 1. Turn the trials into smoothed equations W θ = τ.
    problem = adapt_problem(method, prepare(recording))

    # 2. Choose the estimator.
    method, solver = choose_method(method, intervals, problem)
    if recording.setup.model.prior:
        check_body_prior(problem, method, intervals)

    # 3. If one joint is stretched far, look for a curved elastic torque and for the threshold of a reflex.
    stretch = examine(problem)
    if stretch:
        problem = with_start_of_reflex(problem, stretch)
    trusts_effects = not (stretch or recording.lasting_damage)

    # 4. Find the effects of the rig, correct the signals for them, and solve.
    if recording.setup.model.muscle == "elastic":
        check_lag_can_be_fitted(problem, method, intervals)
        problem = with_typical_lag(problem, recording.setup)
    select_and_solve = functools.partial(_select_and_solve, recording, method, intervals, solver, trusts_effects)
    solved = select_and_solve(problem)
    if stretch and solved.selection:
        verdicts = with_true_causes(solved.selection.verdicts, stretch)
        solved = replace(solved, selection=replace(solved.selection, verdicts=verdicts))

    # 5. If that fit hints at a lag of the muscles' damping, make it again with one, and keep the better.
    if may_lag(recording.setup) and method != "static" and trusts_effects:
        solved = _with_lag_if_better(solved, lambda: select_and_solve(with_typical_lag(problem, recording.setup)))

    # 6. Ask whether other effects could as well have been chosen.
    if solved.selection:
        solved = replace(solved, selection=with_close_rivals(solved.selection))

    # 7. Gather the result, and add what is unknown about the rig to its intervals.
    cells = describe_cells(solved.problem, solved.result.plateaus)
    fit = _gather(recording, solved, method, intervals, cells)
    add_uncertainty = functools.partial(_add_uncertainty, fit, cells)
    if solved.selection and recording.setup.model.prior:
        fit = with_body_prior(fit, solved.selection, cells, add_uncertainty)
    elif solved.selection:
        fit = add_uncertainty(solved.selection)
    fit_again = functools.partial(estimate, method=method, intervals=intervals)
    return FitContext(recording, solved.problem, solved.selection, solver, solved.result, fit, fit_again)


def with_warnings(context: FitContext) -> FitData:
    """Take the last step: run the diagnostics, and add their warnings to the fit."""
    return replace(context.fit, warnings=(*context.fit.warnings, *diagnose(context)))


@system_faults()
def prepare(recording: Recording) -> Problem:
    """Gather the trials into sets, align them in time, and build their equations."""
    settings = recording.setup.model.for_arm(recording.trials[0].arm)
    options = recording.setup.fit
    model = Model(settings.limb(recording.trials), settings, options.profile)
    notices = []
    if any(settings.fixed.values()):  # A fixed parameter gives the scale, so the limb may be swinging freely.
        recording, load_notices = with_zero_load(recording)
        notices += load_notices
    signals = gather_signals(recording, model.limb)
    if settings.covariates:
        signals, model, covariate_notices = with_covariates(signals, model)
        notices += covariate_notices
    if settings.vary == "trial":
        signals, model = with_trial_curves(signals, model)
    if settings.vary == "time" and options.subtract_movement is None and all(map(_pushes_differ, signals)):
        options = replace(options, subtract_movement=True)  # K's change moves the limb too, alike in every trial.
    problem = aligned_problem(signals, model, options)
    is_dropped = problem.trial_sets[0].equations.swings_freely and is_large_stretch(problem)
    if is_dropped and not options.window and (cut := cut_at_releases(recording)):
        recording, notice = cut
        notices.append(notice)
        problem = aligned_problem(gather_signals(recording, model.limb), model, replace(options, align=None))
    problem = with_travel(problem)
    return replace(problem, notices=[*notices, *problem.notices])


def _pushes_differ(signals: Signals) -> bool:
    load = signals.segments.centred(signals.load, axis=1)
    return len(signals.trials) > 2 and rms(signals.segments.less_mean_trial(load, 1)) > _PUSHES_DIFFER * rms(load)


def _is_plain(model: Model) -> bool:
    """Whether the model has no nonlinear term such as a reflex, and K and B that do not vary."""
    return len(model.terms) == len(model.plain) and not model.settings.vary


def _plain(problem: Problem) -> Problem:
    model = problem.model
    return problem if _is_plain(model) else problem.rebuilt(model=model.only(model.plain))


@dataclass(frozen=True, eq=False)
class _Solved:
    """A method's result, with the corrected problem that it solved and the model selection behind that."""

    problem: Problem
    selection: ModelSelection | None
    result: MethodResult

    @property
    def amiss(self) -> int:
        """How much is still wrong, with 0 for a model and a rig that explain everything."""
        amiss = _NOT_CONVERGED if any(notice.code == "not_converged" for notice in self.result.notices) else 0
        if self.selection:
            amiss += self.selection.open_questions + (_SEARCH_FAILED if self.selection.result.failed else 0)
        return amiss


def _select_and_solve(
    recording: Recording, method: str, intervals: str, solver: Solver, trusts_effects: bool, problem: Problem
) -> _Solved:
    """Select the effects with the limb's plain terms, and solve. Textbook intervals go without any selection."""
    selection = None
    if intervals != "textbook":
        selection = select_model(_plain(problem), recording.setup, trusts_effects=trusts_effects)
    if not _is_plain(problem.model):
        return _solve_fuller_model(problem, method, solver, selection)
    problem = selection.correct(problem) if selection else problem
    return _Solved(problem, selection, solver(problem))


def _with_lag_if_better(rigid: _Solved, solve_with_lag: Callable[[], _Solved]) -> _Solved:
    if not (rigid.selection and hints_at_a_lag(rigid.selection)):
        return rigid
    try:
        lagged = solve_with_lag()
    except ArmidError:  # Where it cannot be fitted, the total interval still counts it.
        return rigid
    assert lagged.selection
    selection = weigh_lag(lagged.selection, rigid.selection)
    better = lagged if selection.result is lagged.selection.result else rigid
    return replace(better, selection=selection)


def _solve_fuller_model(problem: Problem, method: str, solver: Solver, selection: ModelSelection | None) -> _Solved:
    """Fit a model that is more than plain, from the rigs that were found with the plain one.

    While the model lacked its reflex, an effect may have stood in for it. So a rig without effects is then tried first.
    """
    rigs = selection.rigs if selection else problem.rigs
    model = problem.model
    if not (model.reflex and model.settings.rig == "auto" and any(rig.mimics_reflex for rig in rigs)):
        return _solve_and_select_again(problem.with_rigs(rigs), method, solver, selection)

    attempts: list[_Solved] = []
    for start in ([rig.as_stated() for rig in rigs], rigs):
        try:
            attempts.append(_solve_and_select_again(problem.with_rigs(start), method, solver, selection))
        except ArmidError:
            if start is rigs and not attempts:
                raise
        if attempts and not attempts[-1].amiss:
            break
    return min(attempts, key=lambda attempt: attempt.amiss)


def _solve_and_select_again(problem: Problem, method: str, solver: Solver, selection: ModelSelection | None) -> _Solved:
    """Solve, carry model selection on from that fit, and solve once more if the rig is corrected for anything."""
    if problem.model.settings.vary:
        problem = with_curves_over_trials(problem) if problem.model.variation.trials else with_curves(problem)
    if takes_gauss_newton_steps(method, problem):
        problem = initial_guess(problem)
    result = solver(problem)
    if problem.values is not None:
        problem = problem.linearised_at(result.estimate.values)
        if (
            result.model and result.layout
        ):  # The method had to fix a parameter, which stays fixed. Its first notice says so.
            problem = replace(
                problem, model=result.model, layout=result.layout, notices=[*problem.notices, result.notices[0]]
            )
            result = replace(result, notices=result.notices[1:])
    if selection:
        selection = continue_selection(selection, problem, result.estimate.values)
        if any(rig.effects for rig in (*problem.rigs, *selection.rigs)):
            problem = problem.with_rigs(selection.rigs)
            result = solver(problem)
    return _Solved(problem, selection, result)


def _gather(recording: Recording, solved: _Solved, method: str, intervals: str, cells: Sequence[Cell]) -> FitData:
    """Return the estimates as plain data, which hold no recording and no sums of products."""
    problem, result = solved.problem, solved.result
    all_equations = [trial_set.equations for trial_set in problem.trial_sets]
    traces = result.traces or held_out_traces(problem, result.estimate)
    instruments = dict.fromkeys(instrument.source for instrument in result.instruments)
    return FitData(
        limb=problem.model.limb.name,
        method=method,
        variation=problem.model.variation,
        parameters=(result.layout or problem.layout).parameters,
        values=result.estimate.values,
        covariance=result.estimate.covariance,
        dof=result.estimate.dof,
        trials=sum(len(trial_set.trials) for trial_set in problem.trial_sets),
        excluded=tuple(trial.name for trial in recording.excluded),
        clusters=len(result.estimate.leave_one_out),
        instrument=" and ".join(instruments) or None,
        intervals=intervals,
        window=(float(min(trace.time[0] for trace in traces)), float(max(trace.time[-1] for trace in traces))),
        filter_margin=all_equations[0].decimated.filter_margin,
        vaf=variance_accounted_for(traces),
        cells=corrected_cells(problem, cells),
        setup=replace(recording.setup, model=(result.model or problem.model).settings, fit=problem.options),
        mean_subtracted=any(equations.mean_subtracted for equations in all_equations),
        free_swing=any(equations.swings_freely for equations in all_equations),
        responses=result.responses,
        rate=1 / all_equations[0].signals.step,
        corrections=recording.corrections,
        inputs=recording.inputs,
        traces=traces,
        paths=mean_paths(problem),
        stretches=describe_stretches(problem, result.estimate.values),
        experiment=_describe_experiment(problem, traces),
        warnings=(*recording.warnings, *problem.notices),
    )


def _add_uncertainty(fit: FitData, cells: Sequence[Cell], selection: ModelSelection) -> FitData:
    fit = add_uncertainty_of_rig(fit, selection, cells)
    if may_lag(fit.setup) and fit.method != "static":
        fit = add_uncertainty_of_lag(fit, selection)
    return fit


def _describe_experiment(problem: Problem, traces: Sequence[Trace]) -> dict[str, Any] | None:
    """Return the design that the first trial set seems to have had, with the mean square of its residual."""
    design = None if problem.model.is_for_stretches or is_large_stretch(problem) else infer_design(problem)
    if not design:
        return design
    first_traces = traces[: len(problem.trial_sets[0].trials)]
    residual = np.concatenate([trace.measured - trace.predicted for trace in first_traces])
    return design | {"residual": float(np.square(residual).mean())}
