"""The way from a recording to estimates: select, align, pose, survey the rig, and solve."""

import contextlib
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from armid.arrays import rms
from armid.errors import ArmidError, suggestion, system_faults
from armid.estimation.diagnosis.evidence import Evidence
from armid.estimation.experiment import infer_design
from armid.estimation.methods import Solver, as_taken_by, estimator
from armid.estimation.methods.reflexes import initial_guess
from armid.estimation.methods.solution import MethodResult
from armid.estimation.movement import aligned_problem
from armid.estimation.preparation.cells import corrected_cells, describe_cells
from armid.estimation.preparation.covariates import with_covariates
from armid.estimation.preparation.inputs import without_load
from armid.estimation.preparation.problem import Problem
from armid.estimation.preparation.selection import Signals, select
from armid.estimation.smoothness import with_curves
from armid.estimation.solving.held_out import held_out_traces
from armid.estimation.survey.outcome import Survey, resumed, survey
from armid.model.model import Model
from armid.model.rig import Rig
from armid.model.settings import ModelSettings
from armid.recordings.recording import Recording
from armid.results.estimates import Estimates
from armid.results.traces import Trace, variance_accounted_for
from armid.setup import FitOptions, Setup


@system_faults()
def prepare(recording: Recording) -> Problem:
    """The recording as a method takes it."""
    settings, options = recording.setup.model.for_arm(recording.trials[0].arm), recording.setup.fit
    model = Model(settings.limb(recording.trials), settings, options.profile)
    recording, notices = without_load(recording) if any(settings.fixed.values()) else (recording, [])
    trial_sets = select(recording, model.limb)
    if settings.covariates:
        trial_sets, model, doubts = with_covariates(trial_sets, model)
        notices += doubts
    if settings.vary and options.subtract_movement is None and all(map(_pushes_differ, trial_sets)):
        options = replace(options, subtract_movement=True)  # K's change moves the limb too, alike in every trial
    problem = aligned_problem(trial_sets, model, options)
    return replace(problem, notices=[*notices, *problem.notices])


def _pushes_differ(signals: Signals) -> bool:
    load = signals.segments.centred(signals.load, axis=1)
    return len(signals.trials) > 2 and rms(signals.segments.less_mean_trial(load, 1)) > 0.3 * rms(load)


def _solved(
    problem: Problem, method: str, solver: Solver, setup: Setup | None, is_sound: bool
) -> tuple[Problem, Survey | None, MethodResult]:
    """The rig is surveyed with the limb's plain terms, and again once a reflex or a variation has been fitted."""
    model = problem.model
    is_plain = len(model.terms) == len(model.plain) and not model.settings.vary
    plain = problem if is_plain else problem.rebuilt(model=model.only(model.plain))
    surveyed = survey(plain, setup, is_sound) if setup else None
    if is_plain:
        problem = surveyed.corrected(problem) if surveyed else problem
        return problem, surveyed, solver(problem)
    starts = [surveyed.rigs if surveyed else problem.rigs]
    if model.reflex and model.settings.rig == "auto" and any(np.any(rig.compliance) for rig in starts[0]):
        # Without the reflex in the model, a grip may have stood in for it, so a flawless rig is tried first.
        starts.insert(0, [Rig(subtracted_mass=rig.subtracted_mass) for rig in starts[0]])
    found: list[tuple[Problem, Survey | None, MethodResult]] = []
    for rigs in starts:
        with contextlib.suppress(*[ArmidError] * bool(found or rigs is not starts[-1])):
            found.append(_solved_in_full(problem.with_rigs(rigs), method, solver, surveyed))
        if found and not _doubts(*found[-1][1:]):
            break
    return min(found, key=lambda own: _doubts(*own[1:]))


def _doubts(surveyed: Survey | None, solution: MethodResult) -> int:
    return (surveyed.doubts if surveyed else 0) + 5 * any(notice.code == "not_converged" for notice in solution.notices)


def _solved_in_full(
    problem: Problem, method: str, solver: Solver, surveyed: Survey | None
) -> tuple[Problem, Survey | None, MethodResult]:
    if problem.model.settings.vary:
        problem = with_curves(problem)
    if problem.model.reflex and method not in ("output-error", "static"):
        problem = initial_guess(problem)
    solution = solver(problem)
    if problem.values is not None:
        problem = problem.linearised_at(solution.estimate.values)
        if solution.model and solution.layout:  # it had to fix a parameter, and says so first
            notices = [*problem.notices, solution.notices[0]]
            problem = replace(problem, model=solution.model, layout=solution.layout, notices=notices)
            solution = replace(solution, notices=solution.notices[1:])
    if surveyed:
        surveyed = resumed(surveyed, problem, solution.estimate.values)
        if not all(rig.is_as_stated for rig in (*problem.rigs, *surveyed.rigs)):
            solution = solver(problem := problem.with_rigs(surveyed.rigs))
    return problem, surveyed, solution


def estimate(recording: Recording, method: str = "auto", intervals: str = "jackknife") -> Evidence:
    """A fit before its checks, with all that they look at."""
    problem = as_taken_by(method, prepare(recording))
    method, solver = estimator(method, intervals, problem)
    problem, surveyed, solution = _solved(
        problem, method, solver, None if intervals == "textbook" else recording.setup, not recording.lasting_damage
    )
    cells = describe_cells(problem)
    found, first = solution.estimate, problem.trial_sets[0].equations
    traces = solution.traces or held_out_traces(problem, found)
    result = Estimates(
        limb=problem.model.limb.name,
        method=method,
        variation=problem.model.variation,
        parameters=(solution.layout or problem.layout).parameters,
        values=found.values,
        covariance=found.covariance,
        dof=found.dof,
        trials=sum(len(trial_set.trials) for trial_set in problem.trial_sets),
        excluded=tuple(trial.name for trial in recording.excluded),
        clusters=len(found.leave_one_out),
        instrument=" and ".join(dict.fromkeys(instrument.source for instrument in solution.instruments)) or None,
        intervals=intervals,
        window=(float(min(trace.time[0] for trace in traces)), float(max(trace.time[-1] for trace in traces))),
        filter_margin=first.decimated.filter_margin,
        vaf=variance_accounted_for(traces),
        cells=corrected_cells(problem, cells),
        setup=replace(recording.setup, model=(solution.model or problem.model).settings, fit=problem.options),
        mean_subtracted=any(trial_set.equations.mean_subtracted for trial_set in problem.trial_sets),
        free_swing=any(trial_set.equations.swings_freely for trial_set in problem.trial_sets),
        responses=solution.responses,
        rate=1 / first.signals.step,
        corrections=recording.corrections,
        inputs=recording.inputs,
        traces=traces,
        experiment=_experiment(problem, traces),
        warnings=(*recording.warnings, *problem.notices),
    )
    result = surveyed.completed(result, cells) if surveyed else result
    return Evidence(recording, problem, surveyed, solver, solution, result)


def _experiment(problem: Problem, traces: Sequence[Trace]) -> dict[str, Any] | None:
    """With the mean square residual of the trials that it describes."""
    missed = np.concatenate([own.measured - own.predicted for own in traces[: len(problem.trial_sets[0].trials)]])
    return (found := infer_design(problem)) and found | {"residual": float(np.square(missed).mean())}


def with_settings(recording: Recording, settings: dict[str, Any]) -> Recording:
    """`recording` with keys of its setup's [model] and [fit] replaced."""
    sections = {
        key.name: name for name, kind in (("model", ModelSettings), ("fit", FitOptions)) for key in fields(kind)
    }
    changes = {"uncertainty": settings.pop("uncertainty")} if "uncertainty" in settings else {}
    for key in settings:
        if key not in sections:
            raise ArmidError(f"there is no setting '{key}'. {suggestion(key, [*sections, 'method', 'intervals'])}")
    changes |= {f"{sections[key]}.{key}": value for key, value in settings.items()}
    return replace(recording, setup=recording.setup.changed(changes)) if changes else recording
