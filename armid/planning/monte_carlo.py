"""Many simulated experiments, each fitted as by `armid.fit` and kept only as running sums so that memory does not grow."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from armid.analyses.fitted import Fit, as_fit
from armid.arrays import Array
from armid.errors import ArmidError, system_faults
from armid.estimation.pipeline import estimate, with_warnings
from armid.model.parameters import Parameter
from armid.parallel import in_parallel
from armid.recordings.recording import Recording
from armid.results.fit_data import FitData
from armid.results.intervals import half_interval, total_half_interval
from armid.simulation.design import Design
from armid.simulation.experiment import simulate

_LEVEL = 0.95  # of the intervals whose width and coverage are counted
_RUNS_PER_BATCH = 10  # fixed, so that sums are taken in the same order by any number of workers
_MOST_FAILURE_REASONS = 3  # a few examples are enough
_ROUNDING = 1e-12  # in the parameter's unit, so that a fixed parameter's interval of no width still holds its truth


def is_forecast(fit: FitData, parameter: Parameter) -> bool:
    """Whether a parameter has a truth. How many coefficients a curve takes differs between runs, so those are left out."""
    return not fit.model.terms[parameter.term].shapes_a_curve


class IntervalSums:
    """For each parameter, the summed widths of one kind of interval, and how many of them held the truth."""

    def __init__(self, parameter_count: int) -> None:
        self.width = np.zeros(parameter_count)
        self.covered = np.zeros(parameter_count)

    def add_run(self, error: Array, below: Array, above: Array) -> None:
        """Count an interval that reaches so far `below` and `above` an estimate, which is the truth plus `error`."""
        self.width += below + above
        self.covered += (error <= below + _ROUNDING) & (-error <= above + _ROUNDING)

    def merge(self, other: "IntervalSums") -> None:
        self.width += other.width
        self.covered += other.covered


@dataclass
class Tally:
    """Sums over simulated experiments. Each array has an entry for each parameter.

    Attributes:
        error: The sum of estimate − truth.
        squared_error: The sum of its square.
        sampling_interval: The sums for the 95% interval that counts noise alone.
        total_interval: Those for the 95% interval that counts the rig's uncertainty too.
        fitted: The number of runs that gave a fit. Only those are in the sums.
        failures: The number of the other runs, by their error message.
        warnings: The number of runs that gave each warning code.
    """

    error: Array
    squared_error: Array
    sampling_interval: IntervalSums
    total_interval: IntervalSums
    fitted: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    warnings: Counter[str] = field(default_factory=Counter)

    @classmethod
    def empty(cls, parameter_count: int) -> "Tally":
        return cls(
            error=np.zeros(parameter_count),
            squared_error=np.zeros(parameter_count),
            sampling_interval=IntervalSums(parameter_count),
            total_interval=IntervalSums(parameter_count),
        )

    def add_run(self, result: Fit, truth: Array) -> None:
        counted = [is_forecast(result, parameter) for parameter in result.parameters]
        error = result.values[counted] - truth
        self.error += error
        self.squared_error += error**2
        half_width = half_interval(result.errors, result.dof, _LEVEL)[counted]
        self.sampling_interval.add_run(error, half_width, half_width)
        below, above = total_half_interval(result.errors, result.dof, result.total_errors_by_side, _LEVEL)
        self.total_interval.add_run(error, below[counted], above[counted])
        self.fitted += 1
        self.warnings.update(sorted({notice.code for notice in result.warnings}))

    def merge(self, other: "Tally") -> None:
        self.error += other.error
        self.squared_error += other.squared_error
        self.sampling_interval.merge(other.sampling_interval)
        self.total_interval.merge(other.total_interval)
        self.fitted += other.fitted
        self.warnings += other.warnings
        for reason, count in other.failures.items():
            if reason in self.failures or len(self.failures) < _MOST_FAILURE_REASONS:
                self.failures[reason] += count
            else:
                self.failures["other reasons"] += count


class _Batch(NamedTuple):
    """The runs that one worker does at a time."""

    design: Design
    method: str
    truth: Array
    seeds: range


def run_monte_carlo(
    design: Design, method: str, truth: Array, *, runs: int, seed: int, jobs: int | None, progress: str | None
) -> Tally:
    """Simulate and fit the design `runs` times, and sum the errors from `truth`. Run r has the seed `seed` × 2³² + r."""
    first_seed = seed << 32
    seeds = range(first_seed, first_seed + runs)
    batches = (
        _Batch(design, method, truth, seeds[start : start + _RUNS_PER_BATCH])
        for start in range(0, runs, _RUNS_PER_BATCH)
    )
    total = Tally.empty(len(truth))
    for batch_tally in in_parallel(_run_batch, batches, math.ceil(runs / _RUNS_PER_BATCH), jobs, progress):
        total.merge(batch_tally)
    return total


@system_faults()
def _fit_without_trying_remedies(recording: Recording, method: str) -> Fit:
    """Only the warnings' codes are counted, so the further fits that their advice rests on are spared."""
    return as_fit(with_warnings(replace(estimate(recording, method), fit_again=None)))


def _run_batch(batch: _Batch) -> Tally:
    tally = Tally.empty(len(batch.truth))
    for seed in batch.seeds:
        try:
            result = _fit_without_trying_remedies(simulate(batch.design, seed), batch.method)
        except ArmidError as error:
            tally.failures[str(error)] += 1
        else:
            tally.add_run(result, batch.truth)
    return tally
