"""Turn a fit's warnings into things to do while the subject is still there."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from armid.errors import Notice, listing
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.diagnosis.misfit import outliers
from armid.estimation.precision import early_drift
from armid.estimation.selection.thresholds import DEPARTURE_MATTERS
from armid.model.cell import where
from armid.recordings.live_files import UNFINISHED
from armid.results.budget import lag_advice

# With fewer independent trials, or blocks of a long trial, the standard errors are too uncertain to judge by.
_MIN_CLUSTERS = 6
# The p below which a drift of K is mentioned. A fit asks for less, but on the day a false alarm costs little.
_DRIFT_P_VALUE = 0.02
# A trial whose residual is this many times the median trial's is a fault, and not only worth a note.
_OUTLIER_FAULT_RATIO = 2.5
# An unexplained misfit of this share of the load points to a bad channel rather than to a poor model.
_MISFIT_FAULT_SHARE = 0.2
# K counts as undetermined where its median standard error exceeds this share of its scale.
_UNDETERMINED_ERROR_SHARE = 0.5
# After this many trials the pushes could have been repeated, so a lack of labelled repeats is a fault.
_TRIALS_IN_FIRST_ROUND = 8
# The advice has to fit on one screen.
_MAX_NOTES = 5

GO_ON = "Go on: it takes six trials or more, in several directions, to judge them."

# The tables below give the remedy for each warning code, the most urgent first.
# Faults that no number of trials mends, and that are seen without a fit.
_SIGNAL_FAULTS = {
    "dead_channel": "A channel is dead: check its cable and amplifier, and record again.",
    "dropout": "A signal drops out: check its cable, and repeat those trials.",
    "saturation": "The force sensor saturates: push less, or lower its gain, and repeat those trials.",
    "held_samples": "A sensor is read more slowly than it is logged: raise its rate.",
    "prefiltered": "One signal is filtered and the other is not: switch the filter off.",
    "coarse_resolution": "The position is too coarse: log more digits.",
    "duplicate_trials": "Some trials are copies of others: check the logging.",
    "two_arms": "Both arms may be in one recording.",
    "low_rate": "The rate is too low: record faster.",
}
# Faults that only a fit shows.
_FIT_FAULTS = {
    "force_sign": "The force sensor is reversed or miswired.",
    "implausible_size": "The numbers are not those of a limb: check the units and the geometry.",
    "body_mismatch": "The inertia does not suit this body: check the geometry.",
    "not_cut": "The recording has not been cut into trials.",
    "large_movement": "The subject moves: ask them to hold the posture, or label the movement.",
    "several_postures": "The posture changes between trials: bring the hand back, or label the postures.",
    "missing_command": "The robot's command is not logged in full.",
    "not_converged": "The rig does not behave as its setup says.",
}
# Of those, the faults that can cause all the others, and so are reported alone.
_ROOT_CAUSES = ("force_sign", "missing_command")
# Of those, the faults that can be seen even while the estimates mean nothing.
_TRIAL_FAULTS = ("not_cut", "large_movement", "several_postures")
# What is worth knowing now, though it does not stop the experiment.
_NOTES = {
    "geometry_mismatch": "The recorded angles disagree with the hand and [arm]: measure the arm again, and check the angles.",
    "ignored_axis": "A joint or an axis that is not fitted moves: brace it, or see what armid fit says.",
    "spike": "A signal has spikes, which were left out: check its cable.",
    "gap": "Samples are missing: check the logging.",
    "no_instrument": "Repeat each perturbation and label the repeats, or log the robot's command: without either, K is biased.",
    "weak_instrument": "Push harder, or keep the repeats more alike.",
    "unrepeated_trials": "Some perturbations have no repeat yet, and add nothing until they do.",
    "delayed_response": "The subject responds to the push: ask them not to intervene. K and B include the response.",
    "nonlinear": "K or B depends on the size of the push: keep that the same throughout, or push less far.",
    "lack_of_fit": "The model misses something that repeats: run armid fit for the details.",
    "poor_fit": "The subject's own torque is large compared with the pushes: push harder, or ask them to keep still.",
    "low_cutoff": "[fit] cutoff is too low for so stiff a limb: armid fit gives a better value.",
    "rig_corrected": "armid corrected for a flaw of the rig, such as a sensor delay or grip compliance: see armid fit.",
}


@dataclass(frozen=True)
class Advice:
    """What the experimenter should do, as whole sentences.

    Attributes:
        faults: What must be mended before going on, each with its evidence.
        notes: Lesser advice, which does not stop the experiment.
    """

    faults: list[str]
    notes: list[str] = field(default_factory=list)


def advise(warnings: Sequence[Notice], context: FitContext | None) -> Advice:
    """Return the advice for these warnings. `context` is None if no fit could be made."""
    messages: dict[str, str] = {}
    for notice in warnings:
        messages.setdefault(notice.code, notice.message)

    faults = _describe_faults(_SIGNAL_FAULTS, messages)
    if not context or is_too_early(context, warnings) or context.recording.lasting_damage:
        return Advice(faults)
    root_causes = _describe_faults(_ROOT_CAUSES, messages)
    if root_causes:
        return Advice(faults + root_causes)
    if find_obstacle(context):  # the estimates then say nothing
        return Advice(faults + _describe_faults(_TRIAL_FAULTS, messages))

    faults += _describe_faults(_FIT_FAULTS, messages)
    if "lack_of_fit" in messages and _has_gross_misfit(context):
        faults.append(f"The signals are not those of a passive limb: check each channel. {messages.pop('lack_of_fit')}")
    if "drift" in messages:
        faults.append(_describe_drift(context))
    if "no_instrument" in messages and _should_have_repeats(context):
        faults.append(_NOTES["no_instrument"])
        del messages["no_instrument"]

    notes = [remedy for code, remedy in _NOTES.items() if code in messages]
    notes += [notice.message for notice in warnings if notice.message.endswith(UNFINISHED)]
    if "weak_parameter" in messages and _posture_hides_a_parameter(context):
        notes.append("Add a posture with the elbow near 60 or 120 degrees: near 90, a3 cannot be estimated.")

    lag_in_doubt = lag_advice(context.fit)
    if lag_in_doubt:
        notes.append(lag_in_doubt)

    residual_ratios: dict[str, float] = {}
    for outliers_of_cell in outliers(context):
        residual_ratios |= outliers_of_cell
    if residual_ratios:
        worst_ratio = max(residual_ratios.values())
        cause = f"the model misses {worst_ratio:.1f} times as much of it as of the others"
        remedy = f"Repeat trial {listing(residual_ratios)}, and drop the old one with [trials] exclude: {cause}."
        if worst_ratio > _OUTLIER_FAULT_RATIO:
            faults.insert(0, remedy)
        else:
            notes.insert(0, remedy)
    return Advice(faults, notes[:_MAX_NOTES])


def _describe_faults(codes: Iterable[str], messages: Mapping[str, str]) -> list[str]:
    """Return the remedy and then the warning's message, for each of `codes` that was warned of."""
    remedies = _SIGNAL_FAULTS | _FIT_FAULTS
    return [f"{remedies[code]} {messages[code]}" for code in codes if code in messages]


def _has_gross_misfit(context: FitContext) -> bool:
    """Return whether the model misses much of the load, with no known kind of cause."""
    misfit = context.failed_checks.get("lack_of_fit")
    return misfit is not None and not misfit.kind and misfit.size > _MISFIT_FAULT_SHARE


def _should_have_repeats(context: FitContext) -> bool:
    """Return whether the first round of pushes is over, and still no push is labelled."""
    has_labels = any("perturbation" in trial.labels and not trial.unperturbed for trial in context.recording.trials)
    return context.fit.trials > _TRIALS_IN_FIRST_ROUND and not has_labels


def _describe_drift(context: FitContext) -> str:
    failed_check = context.failed_checks.get("drift")
    if failed_check:
        change = failed_check.size
        cell = failed_check.cell
    else:
        change, _ = early_drift(context)
        cell = ""
    trend = "relaxing" if change < 0 else "stiffening"
    observation = f"K{where(cell)} has gone from {1 - change / 2:.0%} to {1 + change / 2:.0%} of its mean"
    return f"The subject is {trend}: {observation}. Give them a rest and feedback of their effort, and start again."


def is_too_early(context: FitContext, warnings: Sequence[Notice]) -> bool:
    """Return whether there are too few trials to judge.

    A long trial counts as several blocks, unless the fit warns that they are too few.
    """
    if context.fit.clusters < _MIN_CLUSTERS:
        return True
    return context.fit.trials < _MIN_CLUSTERS and any(notice.code == "few_trials" for notice in warnings)


def find_obstacle(context: FitContext) -> str | None:
    """Return what must change before these trials can be judged, or None if more of the same would do."""
    if context.is_on_one_line:
        return "Push in other directions too: so far every push lies along one line."
    is_spring = [context.model.terms[parameter.term].order == 0 for parameter in context.fit.parameters]
    if np.median(context.relative_errors[is_spring]) > _UNDETERMINED_ERROR_SHARE:
        return "K is hardly determined yet. Repeat each push, in several directions, and push harder if you can."
    return None


def warn_of_likely_drift(context: FitContext) -> Iterator[Notice]:
    """Yield a warning if K is likely to be drifting, though not yet clearly enough for a fit to say so."""
    has_stiffness_by_trial = any(len(by_trial.se) for by_trial in context.fit.stiffness_by_trial)
    if context.fit.clusters < _MIN_CLUSTERS or not has_stiffness_by_trial or context.named_cause:
        return
    change, p_value = early_drift(context)
    if p_value < _DRIFT_P_VALUE and abs(change) / 2 > DEPARTURE_MATTERS:
        direction = "rise" if change > 0 else "fall"
        observation = f"K seems to {direction} by {abs(change):.0%} of its mean over the trials so far"
        yield Notice("drift", f"{observation} (p = {p_value:.3f}).")


def ask_for_more_trials(extra_by_cell: Mapping[str, int]) -> list[str]:
    """Return the advice for an experiment that is sound but not yet precise enough.

    Args:
        extra_by_cell: How many more trials each cell needs, by the cell's name.
    """
    steps = []
    if len(extra_by_cell) > 1:
        shortfalls = [f"{extra}{where(cell)}" for cell, extra in extra_by_cell.items() if extra > 0]
        steps.append(f"Record more trials: {listing(shortfalls)}.")
    steps.append("Go on as before. Pushes that are twice as large would need as few as a quarter of the trials.")
    return steps


def _posture_hides_a_parameter(context: FitContext) -> bool:
    postures = np.array([cell.angle for cell in context.fit.cells])
    is_fitted = context.fit.errors > 0
    for parameter in itertools.compress(context.fit.parameters, is_fitted):
        if context.model.terms[parameter.term].remedy(parameter, postures):
            return True
    return False
