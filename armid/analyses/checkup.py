"""`armid.check`: whether the trials so far are good, how many more it takes, and what to do now."""

import numbers
import textwrap
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from armid._version import OUTPUT_FORMAT
from armid.analyses import advice
from armid.analyses.fitted import Fit, as_fit
from armid.arrays import Array
from armid.display import html_table
from armid.errors import ArmidError, InseparableError, NoInputError, Notice, TooLittleDataError, system_faults
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.pipeline import estimate, with_warnings
from armid.estimation.precision import MOST_TRIALS, likely_scale, steady_errors, trials_for
from armid.model.parameters import scales
from armid.recordings.live_files import drop_unfinished_trial, read_so_far
from armid.recordings.lookup import SetupLike
from armid.recordings.reading import Source
from armid.recordings.recording import Recording
from armid.results.brief import plus_minus
from armid.results.intervals import half_interval
from armid.results.summary import WIDTH
from armid.results.varying import at_covariate_means
from armid.tables import align_columns

# Fewer pushed trials than this may lack a direction, or be too short to fit, through no fault of the rig.
_MIN_TRIALS_TO_JUDGE = 4
# The summary has to fit on one screen, so it shows K for only this many of the latest cells.
_MAX_CELLS_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class Checkup:
    """What `check` returns.

    Attributes:
        verdict: "fix" if something is wrong that more trials would not mend, "good" if K is known as well as was asked
            for, and otherwise "more".
        trials: How many were judged.
        trials_needed: How many it takes in all; None if that cannot yet be told.
        precision: The widest 95% sampling half-interval of K so far, as a share of its largest entry; None without a fit. With
            covariates it is that of K at their means.
        target: The `precision` that was asked for.
        advice: What to do now, the most urgent first.
        warnings: Each `Notice` about the recording or its fit.
        fit: The `Fit` so far, or None.
    """

    verdict: Literal["good", "more", "fix"]
    trials: int
    trials_needed: int | None
    precision: float | None
    target: float
    advice: tuple[str, ...]
    warnings: tuple[Notice, ...]
    fit: Fit | None

    def to_dict(self) -> dict[str, Any]:
        """Return what `armid check --json` prints."""
        return {
            "format": OUTPUT_FORMAT,
            "verdict": self.verdict,
            "trials": self.trials,
            "trials_needed": self.trials_needed,
            "precision": self.precision,
            "target": self.target,
            "advice": list(self.advice),
            "warnings": [asdict(notice) for notice in self.warnings],
        }

    def summary(self) -> str:
        """Return one screen of text: the verdict, K so far, and what to do now."""
        paragraphs = [textwrap.fill(self._headline(), WIDTH)]
        table = self._stiffness_table()
        if table.size:
            heading = [table.columns.name, *table.columns]
            rows = [list(row) for row in table.itertuples()]
            paragraphs.append(align_columns([heading, *rows]))
        if self.advice:
            bullets = [textwrap.fill(step, WIDTH, initial_indent="- ", subsequent_indent="  ") for step in self.advice]
            paragraphs.append("\n".join(bullets))
        return "\n\n".join(paragraphs)

    def _headline(self) -> str:
        trials = "1 trial" if self.trials == 1 else f"{self.trials} trials"
        if self.verdict == "fix":
            return f"FIX: something is wrong that more trials will not correct. {trials} so far."
        if self.precision is None or self.trials_needed is None:
            return f"MORE: {trials} so far, which cannot be judged yet."
        known = f"K is known to ±{self.precision:.1%} of its largest entry"
        progress = f"after {trials}, {known}; the target is ±{100 * self.target:g}%."
        if self.verdict == "good":
            return f"GOOD: {progress} This verdict is on the stiffness alone."
        if self.trials_needed >= MOST_TRIALS:
            return f"MORE: {progress} No number of such trials would reach it."
        extra_trials = self.trials_needed - self.trials
        return f"MORE: {progress} That takes about {self.trials_needed} in all, or {extra_trials} more."

    def _stiffness_table(self) -> pd.DataFrame:
        """Return K with a row for each cell. The table is empty while a fault makes the numbers wrong."""
        if not self.fit or self.precision is None or self.verdict == "fix":
            return pd.DataFrame()
        stiffness = self.fit.model.stiffness
        assert stiffness
        estimates = at_covariate_means(self.fit).table()
        rows: dict[str, dict[str, str]] = {}
        for parameter in self.fit.parameters:
            if parameter.term == stiffness.name:
                row = rows.setdefault(parameter.cell or "so far", {})
                row[parameter.base] = plus_minus(estimates.loc[parameter.name], "")
        means = [f" at {name} {mean:.3g}" for name, (_, mean, _) in self.fit.variation.typical.items()]
        heading = f"K{' and'.join(means)}, {stiffness.unit}"
        return pd.DataFrame(rows).T.tail(_MAX_CELLS_SHOWN).rename_axis(columns=heading)

    def __repr__(self) -> str:
        return f"<Checkup: {self._headline()}>"

    def _repr_html_(self) -> str:
        return html_table(self._headline(), self._stiffness_table(), note=" ".join(self.advice))


@dataclass(frozen=True)
class _CellProgress:
    """How near one cell is to the target.

    Attributes:
        trials: How many it has.
        extra_trials: How many more it needs. It is negative if fewer would have done.
        precision: The widest 95% half-interval of its K, as a share of its largest entry.
    """

    name: str
    trials: int
    extra_trials: int
    precision: float


@system_faults()
def check(source: Recording | Source, setup: SetupLike | None = None, *, target: float = 0.1) -> Checkup:
    """Judge the trials so far, while the subject is still there. A trial that is still being written is left out.

    Args:
        source: A `Recording`, or whatever `read` takes. The rig may still be writing it.
        setup: As for `read`.
        target: The precision wanted in K, as a fraction of its largest entry. 0.1 asks for 95% sampling intervals of ±10%.

    Returns:
        A `Checkup`.
    """
    check_target(target)
    if not isinstance(source, Recording):
        source = read_so_far(source, setup)
    elif setup is not None:
        raise ArmidError("a Recording has its setup already. Give the target by name, as in target=0.1.")
    recording = drop_unfinished_trial(source)
    try:
        context = estimate(recording)
        fit = as_fit(with_warnings(context))
    except ArmidError as error:
        return _judge_failure(recording, target, error)
    if not context.model.stiffness:
        raise ArmidError('armid check judges the precision of K. Add "stiffness" to [model] terms.')
    return _judge_fit(fit, context, len(recording.trials), target)


def check_target(target: float) -> None:
    if not (isinstance(target, numbers.Real) and 1e-4 <= target <= 1):
        raise ArmidError(f"the target is {target!r}, but must be a share from 0.0001 to 1. For ±10%, give 0.1.")


def _judge_fit(fit: Fit, context: FitContext, trial_count: int, target: float) -> Checkup:
    """Return the checkup of a recording that could be fitted."""
    warnings = (*fit.warnings, *advice.warn_of_likely_drift(context))
    to_do = advice.advise(warnings, context)
    verdict: Literal["good", "more", "fix"]

    obstacle = advice.GO_ON if advice.is_too_early(context, warnings) else advice.find_obstacle(context)
    if obstacle:
        verdict = "fix" if to_do.faults else "more"
        steps = to_do.faults or [obstacle]
        return Checkup(verdict, trial_count, None, None, target, (*steps, *to_do.notes), warnings, fit)

    cells = _measure_progress(context, target)
    precision = max(cell.precision for cell in cells)
    is_biased = any(notice.code == "no_instrument" for notice in warnings)
    if to_do.faults:
        verdict = "fix"
    elif precision <= target and not is_biased:
        verdict = "good"
    else:
        verdict = "more"

    trials_needed = 0
    for cell in cells:
        if verdict == "good":
            trials_needed += cell.trials + min(cell.extra_trials, 0)
        elif is_biased:  # at least one more round, which gives each push its repeat
            trials_needed += cell.trials + max(cell.extra_trials, cell.trials)
        else:
            trials_needed += cell.trials + max(cell.extra_trials, 0)

    steps = list(to_do.faults)
    if verdict == "more" and not is_biased:
        steps += advice.ask_for_more_trials({cell.name: cell.extra_trials for cell in cells})
    return Checkup(verdict, trial_count, trials_needed, precision, target, (*steps, *to_do.notes), warnings, fit)


def _judge_failure(recording: Recording, target: float, error: ArmidError) -> Checkup:
    """Return the checkup of a recording that could not be fitted.

    An error that more trials could not mend, and that no damage explains, is raised as a fit would raise it.
    """
    faults = advice.advise(recording.warnings, None).faults
    pushed_trials = sum(not trial.unperturbed for trial in recording.trials)
    is_early = pushed_trials < _MIN_TRIALS_TO_JUDGE
    is_inseparable = isinstance(error, InseparableError)
    if isinstance(error, NoInputError) and not is_early:
        faults.append(f"No push shows in the load: check the sensor and its cable. {error}")

    verdict: Literal["more", "fix"] = "fix"
    if faults:
        steps = faults
    elif is_early and (is_inseparable or isinstance(error, TooLittleDataError)):
        verdict = "more"
        steps = [advice.GO_ON]
    elif is_inseparable:
        message = str(error)
        steps = [message[0].upper() + message[1:]]
    else:
        raise error
    return Checkup(verdict, len(recording.trials), None, None, target, tuple(steps), recording.warnings, None)


def _measure_progress(context: FitContext, target: float) -> list[_CellProgress]:
    """Return the progress of each cell that has a free entry of K."""
    layout = context.problem.layout
    stiffness = context.model.stiffness
    assert stiffness
    is_free_stiffness = layout.free_of(stiffness.name) & (context.fit.errors > 0)
    cells = []
    for cell, columns in layout.columns.items():
        stiffness_columns = columns[is_free_stiffness[columns]]
        if len(stiffness_columns):
            cells.append(_measure_cell(context, cell, stiffness_columns, target))
    if not cells:
        raise ArmidError("armid check judges the precision of K, and [model] fixed leaves none of it free.")
    return cells


def _measure_cell(context: FitContext, cell: str, columns: Array, target: float) -> _CellProgress:
    """Return the progress of one cell, whose free entries of K are at `columns` among the fit's parameters."""
    fit = context.typical_fit
    values = fit.values[columns]
    dof = fit.dof[columns]
    scale = scales(fit.parameters, fit.values)[columns]
    precision = float((half_interval(fit.errors[columns], dof) / scale).max())

    trials = sum(len(trial_set.trials) for trial_set in context.problem.trial_sets if trial_set.cell == cell)
    # Model selection, from which the errors are steadied, knows nothing of a covariate's mean.
    errors = fit.errors[columns] if fit.variation.typical else steady_errors(context, columns)
    # Where the scale is the largest of the estimates, their noise inflates it, and further trials would shrink it.
    is_scale_estimated = scale.max() <= np.abs(values).max()
    final_scale = likely_scale(values, errors) if is_scale_estimated else scale
    extra_trials = trials_for(target, errors / final_scale, dof, trials) - trials
    # The forecast must not contradict the precision that has been reached.
    extra_trials = max(extra_trials, 1) if precision > target else min(extra_trials, 0)
    return _CellProgress(cell, trials, extra_trials, precision)
