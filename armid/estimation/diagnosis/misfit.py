"""Checks on how well the model describes the data, over all trials and in each."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from armid.arrays import rms
from armid.errors import Notice, listing
from armid.estimation.diagnosis.context import FitContext
from armid.results.traces import Trace
from armid.results.uncertainty import SIGNIFICANCE_LEVEL
from armid.signals.smoothing import smoothed

# A fit is poor if it accounts for less than this share of the load's variance, at all frequencies and at the low ones.
_LEAST_VAF = 0.8
# In cycles per row, which is about 0.4 of the fit's cutoff. The low frequencies end here.
_LOW_FREQUENCY_CUTOFF = 0.08

# A trial is an outlier if its residual is at least this multiple of the median trial's. Among n trials that is raised
# by the factor 1 + 2 / n, since the median of few is uncertain.
_OUTLIER_RATIO = 1.7
# Where the trials differ anyway, its log residual must also lie this many robust standard deviations above the median.
_OUTLIER_DEVIATIONS = 4
# A normal distribution's standard deviation over its median absolute deviation.
_DEVIATION_OVER_MAD = 1.48
# Among reaches that differ, the limit is raised by this factor. An unusual one leaves more, and is weighted down already.
_REACH_ALLOWANCE = 2
# No trial is an outlier with a residual below this share of the typical load.
_NEGLIGIBLE_RESIDUAL = 0.05
# Outliers are sought among no fewer trials than this. Only those with so many rows count, which a static fit's lack.
_FEWEST_TRIALS = 4
_FEWEST_ROWS = 3


def poor_fit(context: FitContext) -> Iterator[Notice]:
    """Warn if the model accounts for little of the load.

    Noisy positions make accelerations, and so predictions, rough without harming the estimates. So the fit must be poor
    at low frequencies too.
    """
    vaf = context.fit.vaf
    if vaf < _LEAST_VAF and _low_frequency_vaf(context.fit.traces) < _LEAST_VAF:
        load = context.model.limb.load_name
        share = f"only {vaf:.0%}" if vaf > 0 else "none"
        yield Notice(
            "poor_fit",
            f"The model accounts for {share} of the {load}'s variance in held-out data, which were left out of the fit. "
            f"{_why_poor(context)}",
        )


def _low_frequency_vaf(traces: Sequence[Trace]) -> float:
    """Return the variance accounted for, 1 − Σ residual² / Σ load², after smoothing both."""
    residual_squares = 0.0
    load_squares = 0.0
    for _, group in itertools.groupby(traces, key=lambda trace: len(trace.time)):
        equally_long = list(group)  # these are smoothed in one call
        measured = np.hstack([trace.measured for trace in equally_long])
        predicted = np.hstack([trace.predicted for trace in equally_long])
        residual_squares += np.square(smoothed(measured - predicted, 1, _LOW_FREQUENCY_CUTOFF)).sum()
        load_squares += np.square(smoothed(measured, 1, _LOW_FREQUENCY_CUTOFF)).sum()
    return float(1 - residual_squares / load_squares)


def _why_poor(context: FitContext) -> str:
    if context.named_cause:
        return f"For the cause, see {context.named_cause}."
    lack_of_fit = next((check for check in context.fit.model_checks if check.name == "lack_of_fit"), None)
    if lack_of_fit is None:
        return (
            "Without repeats or the robot's command, armid cannot distinguish a wrong model from noise. Record either."
        )
    if lack_of_fit.p < SIGNIFICANCE_LEVEL:
        return "Some of the rest repeats from trial to trial, though no departure that was tested explains it."
    return (
        "The rest does not repeat from trial to trial, so it is the subject's or a sensor's noise, which the confidence "
        "intervals allow for. Use larger perturbations."
    )


def outlier_trials(context: FitContext) -> Iterator[Notice]:
    """Warn of trials that the model fits far worse than the others of their cell."""
    for ratio_by_trial in outliers(context):
        named = listing(f"{trial} ({ratio:.1f} times)" for trial, ratio in ratio_by_trial.items())
        yield Notice(
            "outlier_trial",
            f"The model's error is far larger than usual in trial {named}. Every trial is still in the fit: "
            "look at these, and if the subject or the rig misbehaved, leave them out with [trials] exclude.",
        )


def outliers(context: FitContext) -> Iterator[dict[str, float]]:
    """Yield, for each cell that has outliers, their residuals over the median trial's, by the trial's name."""
    if context.is_a_stretch:  # A reflex varies from trial to trial, and so the faster stretches always leave more.
        return
    for cell in context.problem.layout.columns:
        traces = [trace for trace in context.fit.traces if trace.cell == cell and len(trace.time) >= _FEWEST_ROWS]
        if len(traces) < _FEWEST_TRIALS:
            continue
        ratios = _residual_ratios(traces)
        limit = _outlier_limit(ratios)
        if context.problem.plans:
            limit *= _REACH_ALLOWANCE
        at_ends = _trials_at_ends_of_curve(context, cell)
        ratio_by_trial = {
            trace.trial: ratio
            for trace, ratio in zip(traces, ratios, strict=True)
            if ratio > limit and trace.trial not in at_ends
        }
        if ratio_by_trial:
            yield ratio_by_trial


def _trials_at_ends_of_curve(context: FitContext, cell: str) -> set[str]:
    """A curve over the trials that is fitted without one of its first or last trials can only guess at that one."""
    numbers = context.model.variation.trials.get(cell)
    if not numbers:
        return set()
    count = len(context.model.limb.axes)
    trial_sets = [trial_set for trial_set in context.problem.trial_sets if trial_set.cell == cell]
    trials = [trial for trial_set in trial_sets for trial in trial_set.trials]
    return {trial.name for trial in trials if not numbers[count] < trial.number < numbers[-1 - count]}


def _residual_ratios(traces: Sequence[Trace]) -> list[float]:
    """Return each trace's root mean square residual over the median one. Negligible residuals all count as equal."""
    typical_load = statistics.median(rms(trace.measured) for trace in traces)
    floor = max(_NEGLIGIBLE_RESIDUAL * typical_load / _OUTLIER_RATIO, 1e-12)
    residuals = [max(rms(trace.measured - trace.predicted), floor) for trace in traces]
    typical_residual = statistics.median(residuals)
    return [residual / typical_residual for residual in residuals]


def _outlier_limit(ratios: Sequence[float]) -> float:
    """Return the ratio above which a trial is an outlier among trials that have these `ratios`."""
    log_deviation = _DEVIATION_OVER_MAD * statistics.median(np.abs(np.log(ratios)).tolist())
    return max(_OUTLIER_RATIO * (1 + 2 / len(ratios)), np.exp(_OUTLIER_DEVIATIONS * log_deviation))
